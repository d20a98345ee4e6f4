"""What is kept of a password (RFC 5802). It suffices to check one, and not to log in."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass, field

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.metadata_pb2 import ScramKeys

HASHES = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}
"""By mechanism."""
ITERATIONS = range(4096, 16_385)
SALT_BYTES = 32
MAX_USER_CHARACTERS = 1000
_MAX_SALT_BYTES = 1024


@dataclass(frozen=True, slots=True)
class Credential:
    mechanism: str
    iterations: int
    secret: bytes = field(repr=False)
    """A `ScramKeys`."""

    @property
    def keys(self) -> ScramKeys:
        return ScramKeys.FromString(self.secret)

    def sign(self, key: bytes, message: bytes) -> bytes:
        return hmac.digest(key, message, HASHES[self.mechanism])

    def accepts_client_key(self, client_key: bytes) -> bool:
        return hmac.compare_digest(hashlib.new(HASHES[self.mechanism], client_key).digest(), self.keys.stored_key)

    def accepts_password(self, password: bytes) -> bool:
        """It takes milliseconds, and belongs in a thread."""
        salted = hashlib.pbkdf2_hmac(HASHES[self.mechanism], password, self.keys.salt, self.iterations)
        return self.accepts_client_key(self.sign(salted, b"Client Key"))


def from_password(mechanism: str, iterations: int, password: bytes) -> Credential:
    salt = secrets.token_bytes(SALT_BYTES)
    return from_salted(mechanism, iterations, salt, hashlib.pbkdf2_hmac(HASHES[mechanism], password, salt, iterations))


def from_salted(mechanism: str, iterations: int, salt: bytes, salted_password: bytes) -> Credential:
    """Raises a `Refusal`."""
    if iterations not in ITERATIONS:
        raise Refusal(
            ErrorCode.UNACCEPTABLE_CREDENTIAL, f"A hash takes {ITERATIONS[0]} to {ITERATIONS[-1]} iterations."
        )
    if len(salt) > _MAX_SALT_BYTES:
        raise Refusal(ErrorCode.UNACCEPTABLE_CREDENTIAL, f"A salt has at most {_MAX_SALT_BYTES} bytes.")
    client_key, server_key = (
        hmac.digest(salted_password, each, HASHES[mechanism]) for each in (b"Client Key", b"Server Key")
    )
    keys = ScramKeys(
        salt=salt,
        stored_key=hashlib.new(HASHES[mechanism], client_key).digest(),
        server_key=server_key,
        digest_salt=secrets.token_bytes(16),
    )
    return Credential(mechanism, iterations, keys.SerializeToString())


def check_user_name(name: str) -> None:
    if not 0 < len(name) <= MAX_USER_CHARACTERS:
        raise Refusal(ErrorCode.UNACCEPTABLE_CREDENTIAL, f"A user's name has 1 to {MAX_USER_CHARACTERS} characters.")
