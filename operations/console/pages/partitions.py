"""The table of partitions that several pages have, with each one's last change and its cause."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from headrace_core.metadata.image import Partition, Topic
from operations.console.census import Census, Condition
from operations.console.chronicle import Line
from operations.console.tables import Column, Table, tabulate
from operations.console.visit import Visit

_TOPIC = Column("Topic", "topic.name")
_STANDING = [
    Column("Partition", "number", is_number=True),
    Column("State", "condition"),
    Column("Leader", "partition.leader"),
    Column("Replicas", "partition.replicas"),
]
_OFFSETS = [Column("Offsets", is_number=True)]
_CHANGE = [Column("Last change", "changed_ms"), Column("Cause", "cause")]


class PartitionRow(NamedTuple):
    topic: Topic
    number: int
    partition: Partition
    condition: Condition
    change: Line | None

    @property
    def changed_ms(self) -> int:
        return 0 if self.change is None else self.change.decision.envelope.time_ms

    @property
    def cause(self) -> str:
        return "" if self.change is None else self.change.cause


async def catch_up_on_history(visit: Visit) -> None:
    if not await visit.console.chronicle.catch_up(visit.image.offset):
        visit.sources.note_gap("The console is still reading the history, so the latest changes are missing.")


def rows_of(visit: Visit, census: Census, topics: Iterable[Topic]) -> Iterator[PartitionRow]:
    """The topics are of the census's image."""
    last_change = visit.console.chronicle.last_change
    for topic in topics:
        for index, condition in enumerate(census.conditions[topic.id]):
            yield PartitionRow(topic, index, topic.partitions[index], condition, last_change(topic, index))


async def tabulate_partitions(
    visit: Visit, rows: Iterable[PartitionRow], is_of_one_topic: bool, page_size: int = 50
) -> Table[PartitionRow]:
    columns = [*_STANDING, *_OFFSETS, *_CHANGE] if is_of_one_topic else [_TOPIC, *_STANDING, *_CHANGE]
    return await tabulate(visit, rows, columns, _words_of, "condition", page_size=page_size)


def _words_of(row: PartitionRow) -> str:
    return f"{row.topic.name}/{row.number} {row.condition.words} {row.cause}"
