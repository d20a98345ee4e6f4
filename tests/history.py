"""What clients did and saw, and the checker that judges it. The simulator and the fault test share both.

Every value is unique. A partition is any key that can be sorted.
"""

import enum
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise


class Anomaly(Exception):
    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


class Outcome(enum.Enum):
    OK = enum.auto()
    FAILED = enum.auto()
    UNKNOWN = enum.auto()


@dataclass
class Send:
    producer: str
    partition: object
    outcome: Outcome = Outcome.UNKNOWN
    offset: int | None = None

    def succeed(self, offset):
        self.outcome, self.offset = Outcome.OK, offset

    def fail(self):
        self.outcome = Outcome.FAILED


class History:
    def __init__(self):
        self.sends = {}
        """By value, in the order in which they began. Only an idempotent producer sends a value again."""
        self.reads = defaultdict(list)
        """By consumer and partition: offsets and values in the order of arrival. Each consumer starts at 0."""
        self.latest_offsets = defaultdict(list)
        """By partition: the answers to one client that asked again and again."""

    def begin_send(self, producer, partition, value):
        assert value not in self.sends
        send = self.sends[value] = Send(producer, partition)
        return send

    def count(self, outcome):
        return sum(send.outcome == outcome for send in self.sends.values())

    def check(self, final):
        """`final` has each partition's offsets and values, as read after all faults were healed."""
        for anomaly in self.anomalies(final):
            raise anomaly

    def anomalies(self, final):
        yield from self._check_writes(final)
        yield from self._check_reads(final)
        yield from self._check_order()

    def _check_writes(self, final):
        places = {value: (partition, offset) for partition, records in final.items() for offset, value in records}
        for value, send in self.sends.items():
            if send.outcome == Outcome.OK and value not in places:
                yield Anomaly("lost write", f"{value} was acknowledged at {send.partition}@{send.offset}")
        for value, count in Counter(value for records in final.values() for _, value in records).items():
            if count > 1:
                yield Anomaly("duplicate", f"{value} is stored {count} times")
        for value, (partition, offset) in places.items():
            send = self.sends.get(value)
            if send is None or send.partition != partition:
                yield Anomaly("phantom", f"{value} at {partition}@{offset} was never sent there")
            elif send.outcome == Outcome.FAILED:
                yield Anomaly("refused write", f"{value} was refused, and is at {partition}@{offset}")
            elif send.outcome == Outcome.OK and send.offset != offset:
                yield Anomaly("false offset", f"{value} was acknowledged at {send.offset}, and is at {offset}")

    def _check_reads(self, final):
        for (consumer, partition), records in self.reads.items():
            stored = final.get(partition, [])
            positions = {offset: position for position, (offset, _) in enumerate(stored)}
            previous = -1
            for offset, value in records:
                position = positions.get(offset)
                where = f"{consumer} read {value} at {partition}@{offset}"
                if position is None or stored[position][1] != value:
                    yield Anomaly("inconsistent offsets", f"{where}, where it is not in the end")
                    break
                if position != previous + 1:
                    yield Anomaly("skip" if position > previous else "reversal", f"{where} out of turn")
                previous = position
            else:
                if previous + 1 < len(stored):
                    yield Anomaly("stuck", f"{consumer} read {previous + 1} of {len(stored)} records of {partition}")

    def _check_order(self):
        offsets = defaultdict(list)
        for send in self.sends.values():
            if send.outcome == Outcome.OK:
                offsets[send.producer, send.partition].append(send.offset)
        for (producer, partition), acknowledged in offsets.items():
            for earlier, later in pairwise(acknowledged):
                if later <= earlier:
                    yield Anomaly("reversal", f"{producer} wrote {partition}@{later} after {earlier}")
        for partition, answers in self.latest_offsets.items():
            for earlier, later in pairwise(answers):
                if later < earlier:
                    yield Anomaly("reversal", f"the latest offset of {partition} went from {earlier} to {later}")


def check_replicas(copies):
    """`copies` has the bytes of each partition's log, by broker."""
    for partition, by_broker in copies.items():
        if len(set(by_broker.values())) > 1:
            sizes = {broker: len(content) for broker, content in by_broker.items()}
            raise Anomaly("replicas differ", f"{partition} has logs of the sizes {sizes}")
