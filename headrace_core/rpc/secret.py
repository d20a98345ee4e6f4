"""The cluster secret, which every internal connection proves."""

import hmac

from headrace_core.errors import Unavailable


class WrongSecret(Unavailable):
    def __init__(self, address: str) -> None:
        super().__init__(f"{address} has another cluster secret")


class ClusterSecret:
    """The token travels in the clear. It keeps out whoever can reach a port, not whoever can read the network."""

    def __init__(self, secret: str, reader_secret: str = "") -> None:
        self.token = _token_of(secret)
        self._reader_token = _token_of(reader_secret or secret)

    def admits(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(), self.token.encode())

    def admits_reader(self, token: str) -> bool:
        """One who may read the metadata log, and do nothing else."""
        return hmac.compare_digest(token.encode(), self._reader_token.encode())


def _token_of(secret: str) -> str:
    return hmac.new(secret.encode(), b"headrace internal connection", "sha256").hexdigest()
