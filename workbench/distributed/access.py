"""Who can reach a server: this machine, or those with a certificate, or by request, anybody."""

import ipaddress
import os
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import grpc

from workbench.errors import InvalidArgumentError, PermissionDeniedError

LOOPBACK = "127.0.0.1"
_VARIABLES = ("WORKBENCH_TLS_CA", "WORKBENCH_TLS_CERT", "WORKBENCH_TLS_KEY")


@dataclass(frozen=True)
class Tls:
    """The PEM files of mutual TLS: each end shows `cert`, and trusts only what `ca` has signed."""

    ca: str | os.PathLike[str]
    cert: str | os.PathLike[str]
    key: str | os.PathLike[str]

    @classmethod
    def from_environment(cls) -> Self | None:
        paths = [os.environ.get(name, "") for name in _VARIABLES]
        if any(paths) and not all(paths):
            raise InvalidArgumentError(f"Set all of {', '.join(_VARIABLES)}, or none of them.")
        return cls(*paths) if any(paths) else None

    def server_credentials(self) -> Any:
        ca, cert, key = self._read()
        return grpc.ssl_server_credentials([(key, cert)], ca, require_client_auth=True)

    def channel_credentials(self) -> Any:
        ca, cert, key = self._read()
        return grpc.ssl_channel_credentials(ca, key, cert)

    def _read(self) -> list[bytes]:
        """The files' contents. `ssl` tries them first, since gRPC would only log a fault."""
        try:
            contents = [Path(path).read_bytes() for path in (self.ca, self.cert, self.key)]
            ssl.create_default_context(cafile=self.ca).load_cert_chain(self.cert, self.key, "")
        except ssl.SSLError as error:
            raise InvalidArgumentError(
                f"TLS cannot use {self.ca}, {self.cert} and {self.key} ({error.reason or error}). "
                "Give PEM files: an authority's certificate, your own, and its unencrypted key."
            ) from None
        except OSError as error:
            raise InvalidArgumentError(
                f"The TLS file {error.filename} cannot be read: {error.strerror}."
            ) from None
        return contents


def listening_address(host: str, port: int, tls: Tls | None, insecure: bool) -> str:
    """What to bind, if that is allowed. No name is looked up: only `localhost` is trusted.

    >>> listening_address("localhost", 2222, None, False), listening_address("::1", 0, None, False)
    ('127.0.0.1:2222', '[::1]:0')
    """
    if not 0 <= port <= 65535:
        raise InvalidArgumentError(f"A port is from 1 to 65535, or 0 for any free one, not {port}.")
    if tls and insecure:
        raise InvalidArgumentError("A server has TLS or is insecure, not both. Leave one out.")
    host = LOOPBACK if host == "localhost" else host.removeprefix("[").removesuffix("]")
    if not host or host.count(":") == 1 or "/" in host:
        raise InvalidArgumentError(
            f"{host!r} is not a host. Give a name or an IP address alone, and the port by --port."
        )
    if not (tls or insecure or _is_loopback(host)):
        raise PermissionDeniedError(
            f"On {host!r}, anybody who reaches this machine could run graphs and read variables. "
            "Use mutual TLS (--tls-ca, --tls-cert and --tls-key), or an SSH tunnel to "
            f"{LOOPBACK}, or on a network that you trust, --insecure."
        )
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def target_of(address: str, port: int, tls: Tls | None) -> str:
    """What a client should be given. `port` is the one that was bound, where `address` may say 0.

    >>> target_of("[::1]:0", 4000, None)
    'grpc://[::1]:4000'
    """
    host = address.rpartition(":")[0]
    if host in ("0.0.0.0", "[::]"):  # these can be listened on, but not called
        host = socket.gethostname()
    return f"{'grpcs' if tls else 'grpc'}://{host}:{port}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
