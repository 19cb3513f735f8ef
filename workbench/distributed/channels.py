"""From a target to gRPC channels that notice a dead server, and that survive Ctrl+C."""

import threading
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import grpc

from workbench.distributed.access import Tls
from workbench.errors import InvalidArgumentError
from workbench.formats.wire.master_pb2 import CloseSessionResponse, ExtendSessionResponse
from workbench.formats.wire.workbench_pb2 import Reply

PATIENCE_SECONDS = 5.0
"""How long a server may take to accept a connection, or to answer a ping."""

_STANDARD: dict[str, Any] = {
    "ExtendSession": ExtendSessionResponse,
    "CloseSession": CloseSessionResponse,
}
_interrupted: list["Channel"] = []


class Channel:
    """It connects when it is first used."""

    def __init__(self, address: str, credentials: Any) -> None:
        self._grpc = _dial(address, credentials)
        self._methods: dict[str, Any] = {}

    def call(self, method: str, request: bytes, timeout: float | None) -> Any:
        if method not in self._methods:
            service = "tensorflow.MasterService" if method in _STANDARD else "workbench.Master"
            read = _STANDARD.get(method, Reply).FromString
            self._methods[method] = self._grpc.unary_unary(f"/{service}/{method}", None, read)
        return self._methods[method](request, timeout)

    def close(self) -> None:
        self._grpc.close()


class Channels:
    """One for the main thread, and one for all the others.

    An interrupt that lands inside grpcio can leave a channel's lock with the main thread for ever.
    Any other thread that used that channel would then hang, even one that only collected it. So
    the main thread shares its channel with nobody, and sets it aside for good after an interrupt.
    """

    def __init__(self, target: str) -> None:
        address, secure = parse_target(target)
        self._new = partial(Channel, address, _credentials(target) if secure else None)
        self._main, self._others = self._new(), self._new()

    def call(self, method: str, request: bytes, timeout: float | None) -> Any:
        if threading.current_thread() is not threading.main_thread():
            return self._others.call(method, request, timeout)
        try:
            return self._main.call(method, request, timeout)
        except grpc.RpcError:
            raise
        except BaseException:
            _interrupted.append(self._main)
            self._main = self._new()
            _interrupted[-1].close()
            raise

    def close(self) -> None:
        self._main.close()
        self._others.close()


def parse_target(target: object) -> tuple[str, bool]:
    """The host and port, and whether they are reached over TLS.

    >>> parse_target("grpc://localhost:2222/"), parse_target("grpcs://[::1]:443")
    (('localhost:2222', False), ('[::1]:443', True))
    """
    if isinstance(target, str):
        with suppress(ValueError):
            parts = urlsplit(target.strip())
            extras = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
            if parts.scheme in ("grpc", "grpcs") and parts.hostname and parts.port and not extras:
                return parts.netloc, parts.scheme == "grpcs"
    hint = " Give its `target`." if hasattr(target, "target") else ""
    raise InvalidArgumentError(
        f"A target is 'grpc://HOST:PORT', or with TLS 'grpcs://HOST:PORT', not {target!r}.{hint}"
    )


def _dial(address: str, credentials: Any) -> Any:
    patience = round(PATIENCE_SECONDS * 1000)
    options = {
        "grpc.max_receive_message_length": -1,
        "grpc.enable_retries": 0,  # a step must not run twice
        "grpc.enable_http_proxy": 0,  # a site's web proxy would be asked even for loopback
        "grpc.service_config_disable_resolution": 1,
        "grpc.use_local_subchannel_pool": 1,  # or another session's failure would be remembered
        "grpc.dns_ares_query_timeout": patience,
        "grpc.min_reconnect_backoff_ms": patience,  # which is gRPC's name for the time to connect
        "grpc.max_reconnect_backoff_ms": 1000,
        # A step may take any time, so only pings can tell that a server has frozen or is cut off.
        "grpc.keepalive_time_ms": patience // 2,
        "grpc.keepalive_timeout_ms": patience,
        "grpc.http2.ping_timeout_ms": patience,
        "grpc.http2.max_pings_without_data": 0,
    }
    if credentials is None:
        return grpc.insecure_channel(f"dns:///{address}", list(options.items()))
    return grpc.secure_channel(f"dns:///{address}", credentials, list(options.items()))


def _credentials(target: str) -> Any:
    if (tls := Tls.from_environment()) is None:
        raise InvalidArgumentError(
            f"{target} needs a certificate. Set WORKBENCH_TLS_CA, WORKBENCH_TLS_CERT and "
            "WORKBENCH_TLS_KEY to the PEM files of the authority, your certificate and its key."
        )
    return tls.channel_credentials()
