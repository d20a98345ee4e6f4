"""A certificate, its key and the authorities that are trusted, which follow their files without a restart."""

import logging
import ssl
from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path

from headrace_core.errors import CannotStart

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    """One state of the files, as contexts for sockets and as PEM for gRPC."""

    server_contexts: dict[ssl.VerifyMode, ssl.SSLContext]
    client_context: ssl.SSLContext
    certificate: bytes
    key: bytes
    authorities: bytes


class Certificates:
    def __init__(self, certificate: str, key: str, authorities: str) -> None:
        """The paths of PEM files. The last two may be empty. Raises `CannotStart`."""
        self._certificate, self._key = Path(certificate), Path(key or certificate)
        self._authorities = Path(authorities) if authorities else None
        self._stamps = self._read_stamps()
        self._loaded = self._load()

    def current(self) -> Loaded:
        """For a new connection, from any thread. Files that are half replaced leave the last good state in place."""
        if (stamps := self._read_stamps()) != self._stamps:
            self._stamps = stamps
            try:
                self._loaded = self._load()
                log.info("Loaded %s anew.", self._certificate)
            except CannotStart as error:
                log.warning("%s The certificate from before stays in use.", error)
        return self._loaded

    def _read_stamps(self) -> list[tuple[int, int, int]]:
        try:
            found = [path.stat() for path in (self._certificate, self._key, self._authorities) if path is not None]
        except OSError:
            return []
        return [(each.st_ino, each.st_size, each.st_ctime_ns) for each in found]  # It moves with `chmod` too.

    def _load(self) -> Loaded:
        certificate, key = _read(self._certificate), _read(self._key)
        authorities = b"" if self._authorities is None else _read(self._authorities)
        servers = {mode: self._context(ssl.PROTOCOL_TLS_SERVER, mode) for mode in ssl.VerifyMode}
        return Loaded(servers, self._context(ssl.PROTOCOL_TLS_CLIENT, ssl.CERT_REQUIRED), certificate, key, authorities)

    def _context(self, protocol: "ssl._SSLMethod", verify_mode: ssl.VerifyMode) -> ssl.SSLContext:
        context = ssl.SSLContext(protocol)
        context.verify_mode = verify_mode
        context.options |= ssl.OP_NO_RENEGOTIATION
        try:
            context.load_cert_chain(self._certificate, self._key, password=b"")  # Or OpenSSL would prompt for one.
        except OSError as error:
            if getattr(error, "reason", None) == "KEY_VALUES_MISMATCH":
                raise CannotStart(f"The key in {self._key} is not that of {self._certificate}.") from None
            raise CannotStart(
                f"{self._certificate} must hold a certificate in PEM, and {self._key} its key, without a password."
            ) from None
        try:
            if self._authorities is not None:
                context.load_verify_locations(self._authorities)
        except OSError:
            raise CannotStart(f"{self._authorities} holds no certificate in PEM.") from None
        return context


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().replace(BOM_UTF8, b"")  # OpenSSL skips one before each block, and gRPC does not.
    except OSError as error:
        raise CannotStart(f"Cannot read {path}: {error.strerror}.") from None
