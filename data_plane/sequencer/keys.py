"""The keys of `__sequencer_state`: `int8 format version | int8 kind | topic id | int32 partition | int64 number`."""

from enum import IntEnum
from struct import Struct

from headrace_core.errors import CannotStart
from headrace_core.metadata.image import PartitionKey

FORMAT_VERSION = 1

_KEY = Struct(">BB16siq")


class Kind(IntEnum):
    HORIZON = 1
    """A `SequencerHorizon`, of no partition."""
    BOUNDS = 2
    """`SequencedBounds`."""
    EXTENT = 3
    """An `Extent`. The number is its base offset."""
    PRODUCER = 4
    """A `SequencedProducer`. The number is its id."""
    ABORTED = 5
    """An entry of an `AbortedIndex`. The number is its marker's offset."""


def key_of(kind: Kind, partition: PartitionKey = (b"", 0), number: int = 0) -> bytes:
    return _KEY.pack(FORMAT_VERSION, kind, *partition, number)


def parse(key: bytes) -> tuple[Kind, PartitionKey, int]:
    if key[0] != FORMAT_VERSION:
        raise CannotStart(f"A sequencer's state has format version {key[0]}, and this Headrace reads {FORMAT_VERSION}.")
    _, kind, topic_id, index, number = _KEY.unpack(key)
    return Kind(kind), (topic_id, index), number
