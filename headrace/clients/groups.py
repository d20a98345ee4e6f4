"""Works on consumer groups as any Kafka client would."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from confluent_kafka import Consumer, ConsumerGroupState, ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from headrace.clients.kafka import TIMEOUT_S, KafkaClient, explained
from headrace.errors import CommandFailed

_READ_TIMEOUT_S = 5

Place = tuple[str, int]
"""A topic's name and a partition."""


@dataclass(frozen=True)
class Position:
    """None stands for what is not known, or has not been committed."""

    place: Place
    member: str | None
    committed: int | None
    end: int | None
    lag_records: int | None
    lag_s: float | None
    """The age of the oldest record that the group has yet to read."""


class GroupClient(KafkaClient):
    def groups(self) -> list[tuple[str, str, str]]:
        """Each one's id, protocol and state."""
        with explained("Cannot list the groups"):
            listing = self._admin.list_consumer_groups(request_timeout=TIMEOUT_S).result()
        if listing.errors:
            raise CommandFailed(f"Cannot list all groups: {listing.errors[0].str()}.")
        return sorted((each.group_id, words(each.type), words(each.state)) for each in listing.valid)

    def describe(self, group_id: str) -> Any:
        """librdkafka's description."""
        if (group := self._find(group_id)).state == ConsumerGroupState.DEAD:
            raise CommandFailed(f"There is no group {group_id!r}.")
        return group

    def positions(self, group: Any) -> list[Position]:
        members = {
            (each.topic, each.partition): member.group_instance_id or member.member_id
            for member in group.members
            for each in member.assignment.topic_partitions
        }
        committed = self._committed(group.group_id)
        places = sorted({*members, *committed})
        with explained(f"Cannot describe {group.group_id}"):
            starts = self._find_offsets(places, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
            ends = self._find_offsets(places, OffsetSpec.latest())  # type: ignore[no-untyped-call]
            unread = {key: max(offset, starts.get(key, 0)) for key, offset in committed.items() if key in ends}
            lags = {key: max(0, ends[key] - offset) for key, offset in unread.items()}
            ages = dict.fromkeys(lags, 0.0) | self._ages_s({key: unread[key] for key, lag in lags.items() if lag})
        return [
            Position(key, members.get(key), committed.get(key), ends.get(key), lags.get(key), ages.get(key))
            for key in places
        ]

    def plan_seek(
        self, group_id: str, topics: Sequence[str], partitions: Sequence[int], to: int | str
    ) -> dict[Place, int]:
        """`to` is an offset, `earliest`, `latest`, or `@` and a time in milliseconds."""
        if self._find(group_id).members:
            raise CommandFailed(f"{group_id} has members, so stop them first.")
        names = topics or sorted({name for name, _ in self._committed(group_id)})
        places = [(name, index) for name in names for index in sorted(partitions or self._topic(name).partitions)]
        if not places:
            raise CommandFailed(f"{group_id} has no offsets, so name a --topic.")
        with explained(f"Cannot seek {group_id}"):
            starts = self._find_offsets(places, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
            ends = self._find_offsets(places, OffsetSpec.latest())  # type: ignore[no-untyped-call]
            if absent := [key for key in places if key not in starts or key not in ends]:
                raise CommandFailed(f"{absent[0][0]} has no partition {absent[0][1]} with a leader.")
            if isinstance(to, int):
                return {key: min(max(to, starts[key]), ends[key]) for key in places}
            if to.startswith("@"):
                found = self._find_offsets(places, OffsetSpec.for_timestamp(int(to[1:])))
                return ends | {key: offset for key, offset in found.items() if offset >= 0}
        return starts if to == "earliest" else ends

    def seek(self, group_id: str, offsets: Mapping[Place, int]) -> None:
        wanted = ConsumerGroupTopicPartitions(group_id, [TopicPartition(*key, to) for key, to in offsets.items()])
        with explained(f"Cannot seek {group_id}"):
            outcome = self._admin.alter_consumer_group_offsets([wanted], request_timeout=TIMEOUT_S)[group_id].result()
        if failed := [each.error for each in outcome.topic_partitions if each.error]:
            raise CommandFailed(f"Cannot seek {group_id}: {failed[0].str()}.")

    def delete(self, group_id: str) -> None:
        with explained(f"Cannot delete {group_id}"):
            self._admin.delete_consumer_groups([group_id], request_timeout=TIMEOUT_S)[group_id].result()

    def _find(self, group_id: str) -> Any:
        with explained(f"Cannot describe {group_id}"):
            return self._admin.describe_consumer_groups([group_id], request_timeout=TIMEOUT_S)[group_id].result()

    def _committed(self, group_id: str) -> dict[Place, int]:
        with explained(f"Cannot read the offsets of {group_id}"):
            wanted = [ConsumerGroupTopicPartitions(group_id)]
            found = self._admin.list_consumer_group_offsets(wanted, request_timeout=TIMEOUT_S)[group_id].result()
        return {(each.topic, each.partition): each.offset for each in found.topic_partitions if each.offset >= 0}

    def _find_offsets(self, places: Iterable[Place], spec: OffsetSpec) -> dict[Place, int]:
        """Of the partitions that have a leader."""
        led = defaultdict(list)
        for name, index in places:
            partitions = self._listing.topics[name].partitions if name in self._listing.topics else {}
            if index in partitions and partitions[index].leader >= 0:
                led[name].append(index)
        return {
            (name, index): at for name, each in led.items() for index, at in self._offsets(name, each, spec).items()
        }

    def _ages_s(self, offsets: Mapping[Place, int]) -> dict[Place, float | None]:
        """Of the first record at or after each."""
        ages: dict[Place, float | None] = dict.fromkeys(offsets)
        config = {"group.id": "headrace", "enable.auto.commit": False, "enable.partition.eof": True}
        with closing(Consumer(self._config | config | {"max.partition.fetch.bytes": 1000})) as consumer:
            consumer.assign([TopicPartition(*key, offset) for key, offset in offsets.items()])
            waiting = set(offsets)
            while waiting and (message := consumer.poll(_READ_TIMEOUT_S)) is not None:
                if (key := (message.topic() or "", message.partition() or 0)) in waiting:
                    waiting.remove(key)
                    consumer.pause([TopicPartition(*key)])
                    if message.error() is None and (stamped_ms := message.timestamp()[1]) >= 0:
                        ages[key] = max(0.0, time.time() - stamped_ms / 1000)
        return ages


def words(value: Any) -> str:
    """Of one of librdkafka's enums."""
    return str(value.name).lower().replace("_", " ")
