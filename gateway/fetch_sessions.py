"""Fetch sessions (KIP-227): a consumer names its partitions once, and then only what has changed. No I/O here."""

from random import Random
from typing import Final

from gateway.protocol.generated.fetch import FetchRequest
from headrace_core.errors import ErrorCode, Refusal

_NO_SESSION: Final = 0
FIRST_EPOCH: Final = 0
LAST_EPOCH: Final = -1
_MAX_INT32: Final = 2**31 - 1
BY_TOPIC_ID_FROM: Final = 13
_EVICTABLE_AFTER_S: Final = 120.0
_NOTHING_TOLD: Final = (-2, -2)
MAX_SESSION_PARTITIONS: Final = 100_000

_Key = tuple[str, bytes, int]


class Position:
    """A partition as the consumer last described it, and the watermarks that it was last told."""

    def __init__(self, topic: str, topic_id: bytes, partition: int) -> None:
        self.topic: Final = topic
        self.topic_id: Final = topic_id
        self.partition: Final = partition
        self.leader_epoch = -1
        self.offset = 0
        self.max_bytes = 0
        self._told: tuple[int, int] = _NOTHING_TOLD

    @property
    def has_been_told(self) -> bool:
        return self._told != _NOTHING_TOLD

    def tell(self, high_watermark: int, log_start_offset: int, is_unserved: bool) -> bool:
        """Whether the consumer must be told of these. It always is of an error or a redirect, and of what follows."""
        is_news = is_unserved or high_watermark != self._told[0] or log_start_offset != self._told[1]
        self._told = _NOTHING_TOLD if is_unserved else (high_watermark, log_start_offset)
        return is_news


class FetchSession:
    def __init__(self, owner: str, by_topic_id: bool) -> None:
        self.id: int = _NO_SESSION
        self.owner: Final = owner
        self.by_topic_id: Final = by_topic_id
        self.next_epoch = 1
        self.used_at = 0.0
        self.positions: Final[dict[_Key, Position]] = {}

    def update(self, request: FetchRequest) -> None:
        for topic in request.topics:
            for wanted in topic.partitions:
                key = (topic.topic, topic.topic_id, wanted.partition)
                position = self.positions.get(key)
                if position is None:
                    position = self.positions[key] = Position(topic.topic, topic.topic_id, wanted.partition)
                position.leader_epoch = max(wanted.current_leader_epoch, -1)
                position.offset = wanted.fetch_offset
                position.max_bytes = wanted.partition_max_bytes

    def forget(self, request: FetchRequest) -> None:
        for topic in request.forgotten_topics_data:
            for partition in topic.partitions:
                self.positions.pop((topic.topic, topic.topic_id, partition), None)

    def send_to_back(self, position: Position) -> None:
        """A partition that got records is read last next time, so that none is starved by `max_bytes`."""
        key = (position.topic, position.topic_id, position.partition)
        if self.positions.pop(key, None) is not None:
            self.positions[key] = position


class FetchSessions:
    """They are disposable: a consumer whose session is gone starts another."""

    def __init__(self, capacity: int, random: Random) -> None:
        self._capacity: Final = capacity
        self._random: Final = random
        self._by_id: Final[dict[int, FetchSession]] = {}  # The least recently used comes first.

    def resolve(self, request: FetchRequest, version: int, owner: str, now: float) -> FetchSession:
        """The session with the request applied. Its id is 0 if it is not kept. Raises a `Refusal`."""
        session = self._by_id.get(request.session_id)
        if session is not None and session.owner != owner:
            session = None
        by_topic_id = version >= BY_TOPIC_ID_FROM
        if request.session_epoch == FIRST_EPOCH or request.session_epoch == LAST_EPOCH:
            if session is not None:
                del self._by_id[session.id]
            session = FetchSession(owner, by_topic_id)
            session.update(request)
            if request.session_epoch == FIRST_EPOCH and self._make_room(now):
                session.id = self._unused_id()
        elif session is None:
            raise Refusal(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        else:
            self._advance(session, request, by_topic_id)
        self._keep(session, now)
        return session

    def _advance(self, session: FetchSession, request: FetchRequest, by_topic_id: bool) -> None:
        if request.session_epoch != session.next_epoch:
            raise Refusal(ErrorCode.INVALID_FETCH_SESSION_EPOCH)
        if by_topic_id != session.by_topic_id:
            raise Refusal(ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR)
        del self._by_id[session.id]
        session.next_epoch = session.next_epoch % _MAX_INT32 + 1
        session.update(request)
        session.forget(request)

    def _keep(self, session: FetchSession, now: float) -> None:
        is_emptied = not session.positions and session.next_epoch > 1
        if session.id != _NO_SESSION and not is_emptied and len(session.positions) <= MAX_SESSION_PARTITIONS:
            session.used_at = now
            self._by_id[session.id] = session
        else:
            session.id = _NO_SESSION

    def _make_room(self, now: float) -> bool:
        if len(self._by_id) < self._capacity:
            return True
        oldest = next(iter(self._by_id.values()), None)
        if oldest is None or now - oldest.used_at < _EVICTABLE_AFTER_S:
            return False
        del self._by_id[oldest.id]
        return True

    def _unused_id(self) -> int:
        while (session_id := self._random.randint(1, _MAX_INT32)) in self._by_id:
            pass
        return session_id
