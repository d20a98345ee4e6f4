"""The cluster secret, which every internal connection proves."""

import hmac

from headrace_core.errors import Unavailable
from headrace_core.security.certificates import Certificates


class WrongSecret(Unavailable):
    def __init__(self, address: str) -> None:
        super().__init__(f"{address} has another cluster secret")


class ClusterSecret:
    """The token keeps out whoever can reach a port. Without `certificates`, whoever can read the network learns it."""

    def __init__(self, secret: str, reader_secret: str = "", certificates: Certificates | None = None) -> None:
        self.certificates = certificates
        self.token = _token_of(secret)
        self._reader_token = _token_of(reader_secret or secret)

    def admits(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(), self.token.encode())

    def admits_reader(self, token: str) -> bool:
        """One who may read the metadata log, and do nothing else."""
        return hmac.compare_digest(token.encode(), self._reader_token.encode())


def _token_of(secret: str) -> str:
    return hmac.new(secret.encode(), b"headrace internal connection", "sha256").hexdigest()
