"""Between a coordinator's rules, which never wait, and the shard that performs their effects."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from random import Random
from typing import Protocol

from google.protobuf.message import Message

from headrace_core.errors import Refusal
from headrace_core.generated.coordinator_pb2 import ShardReply
from headrace_core.metadata.image import Delta, MetadataImage, PartitionKey

MAX_RECORD_BYTES = 4 << 20
"""A machine refuses a call that would make one record several times as large."""
TRUST_MS = 2000
"""A deposed owner may answer for this long after its successor has begun."""


class Call:
    def __init__(self, call_id: int, metadata_offset: int, body: bytes, send: Callable[[ShardReply], None]) -> None:
        self.id = call_id
        self.metadata_offset = metadata_offset
        self.body = body
        self.send = send
        self.traceparent = ""


class Effects(Protocol):
    """Writes commit in order, and up to 8 MiB of one invocation together. If one fails, the machine is discarded."""

    @property
    def image(self) -> MetadataImage: ...

    @property
    def shard(self) -> PartitionKey: ...

    @property
    def epoch(self) -> int:
        """Of this ownership of the shard."""

    @property
    def random(self) -> Random: ...

    def now_ms(self) -> int:
        """The wall clock."""

    def clock_ms(self) -> int:
        """For timeouts."""

    def write(self, key: bytes, value: bytes | None) -> None:
        """The key's first byte is the machine's format version, from 1. None deletes the key."""

    def confirm_ownership(self) -> None:
        """The replies that follow leave only if the shard has had no newer owner."""

    def reply(self, call: Call, outcome: Message | Refusal) -> None:
        """It leaves once all that has been written so far is committed."""

    def send_errand(self, errand: Callable[[], Awaitable[None]], then: Callable[[], None]) -> None:
        """Starts it once all that has been written so far is committed. It does not outlive the machine."""

    def wake_at(self, clock_ms: int, key: Hashable) -> None:
        """Has `Machine.wake` called. A key has one timer, and keeps the earlier time."""


class Machine(Protocol):
    def handle(self, call: Call) -> None:
        """Replies now or later, or raises a `Refusal`."""

    def wake(self, key: Hashable) -> None: ...

    def note_metadata(self, delta: Delta) -> None: ...


Load = Callable[[Effects, Mapping[bytes, bytes]], Machine]
"""Makes a machine from the last value of each key."""
