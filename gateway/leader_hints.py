"""Tells a client that asked the wrong broker where the leader is, which spares it a Metadata request (KIP-951)."""

from typing import Final

from gateway.broker_view import Endpoint
from gateway.lookup import Lookup
from gateway.session import Session
from headrace_core.errors import ErrorCode
from headrace_core.metadata.image import Partition

_HINTED_ERRORS: Final = (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.FENCED_LEADER_EPOCH)


class LeaderHints:
    """For one response."""

    def __init__(self, session: Session) -> None:
        self.endpoints: Final[dict[int, Endpoint]] = {}
        self._session: Final = session
        self._lookup: Final = Lookup(
            session, None
        )  # Only a partition that the client may use gets one of those errors.

    def find(self, topic_name: str, topic_id: bytes, index: int, error_code: int) -> Partition | None:
        """The partition as it is now, if its leader is worth naming. That leader is then among `endpoints`."""
        topic = self._lookup.topic(topic_name, topic_id) if error_code in _HINTED_ERRORS else None
        if topic is None or self._session.is_agent or not 0 <= index < len(topic.partitions):
            return None
        partition = topic.partitions[index]
        endpoint = self._session.cluster.endpoint(self._session.listener_name, partition.leader)
        if endpoint is None:
            return None
        self.endpoints[partition.leader] = endpoint
        return partition
