"""Certificates for mutual TLS on loopback, made on the spot."""

import datetime
import ipaddress
from types import SimpleNamespace

import pytest

from workbench.distributed.access import Tls


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A `Tls` for the `server`, one for a `client`, and one for a `stranger`.

    The stranger trusts the server, but was signed by another authority.
    """
    folder = tmp_path_factory.mktemp("tls")
    ours, theirs = _issue(folder, "ca"), _issue(folder, "other ca")
    signers = {"server": ours, "client": ours, "stranger": theirs}
    for name, signer in signers.items():
        _issue(folder, name, signer)
    return SimpleNamespace(
        **{n: Tls(folder / "ca.pem", folder / f"{n}.pem", folder / f"{n}.key") for n in signers}
    )


def _issue(folder, name, signer=None):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, subject = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string(f"CN={name}"),
    )
    signing_key, issuer = signer or (key, subject)
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    loopback = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder()
        .issuer_name(issuer)
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - day)
        .not_valid_after(now + day)
        .add_extension(x509.BasicConstraints(signer is None, None), critical=True)
        .add_extension(x509.SubjectAlternativeName([loopback]), critical=False)
        .sign(signing_key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
    (folder / f"{name}.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    return key, subject
