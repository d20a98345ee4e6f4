"""An authority and the certificates that it signs. Each file but `ca.pem` holds a key too, and is private."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from headrace.errors import CommandFailed, Misuse

_LOOPBACK = "localhost", "127.0.0.1", "::1"
_LIFETIME = timedelta(days=365)
_CLIENT_NAME = re.compile(r"([a-z0-9-]+/)?[A-Za-z0-9._@-]+")
_HOST_NAME = re.compile(r"(\*\.)?[A-Za-z0-9_.-]{1,253}")
_MAX_COMMON_NAME = 64
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class _Pair:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    def as_pem(self) -> bytes:
        key = self.key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return key + self.certificate.public_bytes(_PEM)


def write_set(directory: Path, hosts: Sequence[str], clients: Sequence[str]) -> list[Path]:
    """Returns the files that it wrote. The servers' is left as it is if only clients are asked for."""
    if odd := [name for name in clients if not _CLIENT_NAME.fullmatch(name) or len(name) > _MAX_COMMON_NAME]:
        rule = f"of at most {_MAX_COMMON_NAME} ASCII letters, digits and '._@-'"
        raise Misuse(f"A client is USER or TENANT/USER, {rule}, not {odd[0]!r}.")
    names = x509.SubjectAlternativeName(map(_general_name, dict.fromkeys([*_LOOPBACK, *hosts])))
    directory.mkdir(parents=True, exist_ok=True)
    files = {}
    if (directory / "ca-with-key.pem").exists():
        authority = _read_authority(directory / "ca-with-key.pem")
    else:
        authority = _issue("Headrace trial authority", None, _SIGNS_CERTIFICATES)
        files = {"ca-with-key.pem": authority.as_pem(), "ca.pem": authority.certificate.public_bytes(_PEM)}
    as_client = ExtendedKeyUsageOID.CLIENT_AUTH
    if files or hosts or not clients:  # Servers are each other's clients.
        purposes = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, as_client])
        files["server.pem"] = _issue("Headrace server", authority, purposes, names).as_pem()
    for name in clients:
        files[f"client-{name.replace('/', '+')}.pem"] = _issue(
            name, authority, x509.ExtendedKeyUsage([as_client])
        ).as_pem()
    for name, content in files.items():
        _replace(directory / name, content, 0o644 if name == "ca.pem" else 0o600)
    return [directory / name for name in files]


def _issue(common_name: str, authority: _Pair | None, *extensions: x509.ExtensionType) -> _Pair:
    """Without an `authority`, it makes one."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
    issuer, signer = (subject, key) if authority is None else (authority.certificate.subject, authority.key)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - timedelta(hours=1), now + _LIFETIME
    ).add_extension(x509.BasicConstraints(ca=authority is None, path_length=None), critical=True)
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(extension, critical=False)
    return _Pair(key, builder.sign(signer, hashes.SHA256()))


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        if not _HOST_NAME.fullmatch(host):
            raise Misuse(f"--host takes a name or an IP address, without a port, not {host!r}.") from None
        return x509.DNSName(host)


def _read_authority(path: Path) -> _Pair:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return _Pair(key, x509.load_pem_x509_certificate(path.read_bytes()))
    except (ValueError, TypeError):
        pass
    raise CommandFailed(f"{path} is not an authority that this command has made.")


def _replace(path: Path, content: bytes, mode: int) -> None:
    """A running server sees the old file or the new one."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
        os.fchmod(draft.fileno(), mode)
    Path(draft.name).replace(path)
