"""The cluster secret, which every internal connection proves."""

import hmac

from headrace_core.errors import Unavailable


class WrongSecret(Unavailable):
    def __init__(self, address: str) -> None:
        super().__init__(f"{address} has another cluster secret")


class ClusterSecret:
    """The token travels in the clear. It keeps out whoever can reach a port, not whoever can read the network."""

    def __init__(self, secret: str) -> None:
        self.token = hmac.new(secret.encode(), b"headrace internal connection", "sha256").hexdigest()

    def admits(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(), self.token.encode())
