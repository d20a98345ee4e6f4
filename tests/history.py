"""What clients did and saw, and the checker that judges it. The simulator and the fault test share both.

Every value is unique. A partition is any key that can be sorted.
"""

import enum
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise


class Anomaly(Exception):
    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


class Outcome(enum.Enum):
    OK = enum.auto()
    FAILED = enum.auto()
    UNKNOWN = enum.auto()


@dataclass(eq=False)
class Transaction:
    number: int
    outcome: Outcome = Outcome.FAILED
    """It can only abort, until its producer asks for a commit."""
    values: list = field(default_factory=list)
    group: object = None
    """Where it commits its number as an offset. The transactions of one group come one after another."""

    def begin_commit(self):
        self.outcome = Outcome.UNKNOWN

    def succeed(self):
        self.outcome = Outcome.OK

    def fail(self):
        self.outcome = Outcome.FAILED


@dataclass
class Send:
    producer: str
    partition: object
    outcome: Outcome = Outcome.UNKNOWN
    offset: int | None = None
    transaction: Transaction | None = None

    def succeed(self, offset):
        """librdkafka gives no offset for a batch of unknown outcome that it confirms by the success of the next."""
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
        self.atomic_requests = []
        """The values of each request for several diskless partitions."""
        self.transactions = []
        """By number. A partition that they write to is read only with `read_committed`."""
        self.final_offsets = {}
        """By group, as fetched after all faults were healed. It is -1 if there is none."""
        self.final_bounds = {}
        """By partition: its last stable offset, and its latest offset as of a while before."""
        self._sightings = {}  # By transaction: who first saw a part of it, and whether a commit had been asked for.
        self._stale_fetches = []

    def begin_send(self, producer, partition, value, transaction=None):
        assert value not in self.sends
        send = self.sends[value] = Send(producer, partition, transaction=transaction)
        if transaction is not None:
            transaction.values.append(value)
        return send

    def begin_transaction(self):
        self.transactions.append(Transaction(len(self.transactions)))
        return self.transactions[-1]

    def note_sighting(self, reader, transaction):
        """To be called as soon as a reader that wants only what is committed gets a part of it."""
        self._sightings.setdefault(transaction, (reader, transaction.outcome != Outcome.FAILED))

    def note_committed_read(self, consumer, partition, records):
        self.reads[consumer, partition] += records
        for _, value in records:
            if value in self.sends and self.sends[value].transaction is not None:
                self.note_sighting(consumer, self.sends[value].transaction)

    def begin_stable_fetch(self, group):
        """Returns what is to be called with the offset."""
        acknowledged = [each.number for each in self.transactions if each.group == group and each.outcome == Outcome.OK]

        def finish(offset):
            if offset >= 0:
                self.note_sighting(f"a fetch from {group}", self.transactions[offset])
            if acknowledged and offset < acknowledged[-1]:
                self._stale_fetches.append(f"{group} gave {offset} after {acknowledged[-1]} was committed")

        return finish

    def committed(self, final):
        """The transactions that were acknowledged, and those of unknown outcome that have left a trace."""
        stored = {value for records in final.values() for _, value in records}
        return {
            each
            for each in self.transactions
            if each.outcome == Outcome.OK or (each.outcome == Outcome.UNKNOWN and self._has_trace(each, stored))
        }

    def count(self, outcome):
        return sum(send.outcome == outcome for send in self.sends.values())

    def check(self, final):
        """`final` has each partition's offsets and values, as read after all faults were healed."""
        for anomaly in self.anomalies(final):
            raise anomaly

    def anomalies(self, final):
        for partition, (stable_offset, end_offset) in self.final_bounds.items():
            if stable_offset < end_offset:
                yield Anomaly("stuck", f"the last stable offset of {partition} stays at {stable_offset}")
        committed = self.committed(final)
        yield from self._check_transactions(final, committed)
        yield from self._check_atomic_requests(final)
        yield from self._check_writes(final)
        yield from self._check_reads(final, {v for t in self.transactions if t not in committed for v in t.values})
        yield from self._check_order(final)

    def _has_trace(self, transaction, stored):
        return (
            not stored.isdisjoint(transaction.values) or self.final_offsets.get(transaction.group) == transaction.number
        )

    def _check_transactions(self, final, committed):
        stored = {value for records in final.values() for _, value in records}
        for each in self.transactions:
            reader, was_ending = self._sightings.get(each, (None, True))
            if each not in committed:
                if reader or self._has_trace(each, stored):
                    yield Anomaly("aborted read", f"{reader or 'the final read'} saw {each}")
                continue
            if not was_ending:
                yield Anomaly("precommitted read", f"{reader} saw {each} while it was open")
            missing = [value for value in each.values if value not in stored]
            if self.final_offsets.get(each.group, each.number) < each.number:
                missing.append("its offset")
            if missing:
                yield Anomaly(
                    "torn transaction" if self._has_trace(each, stored) else "lost write", f"{each} lacks {missing}"
                )
        for detail in self._stale_fetches:
            yield Anomaly("stale offset", detail)

    def _check_atomic_requests(self, final):
        stored = {value for records in final.values() for _, value in records}
        for values in self.atomic_requests:
            if not stored.isdisjoint(values) and not stored.issuperset(values):
                yield Anomaly("torn request", f"of {values}, only {sorted(stored.intersection(values))} are stored")

    def _check_writes(self, final):
        places = {value: (partition, offset) for partition, records in final.items() for offset, value in records}
        for value, send in self.sends.items():
            if send.outcome == Outcome.OK and send.transaction is None and value not in places:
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
            elif send.outcome == Outcome.OK and send.offset not in (offset, None):
                yield Anomaly("false offset", f"{value} was acknowledged at {send.offset}, and is at {offset}")

    def _check_reads(self, final, aborted):
        for (consumer, partition), records in self.reads.items():
            stored = final.get(partition, [])
            positions = {offset: position for position, (offset, _) in enumerate(stored)}
            previous = -1
            for offset, value in records:
                if value in aborted and offset not in positions:
                    continue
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

    def _check_order(self, final):
        offsets = defaultdict(list)
        stored_at = {value: offset for records in final.values() for offset, value in records}
        for value, send in self.sends.items():
            offset = stored_at.get(value) if send.offset is None else send.offset
            if send.outcome == Outcome.OK and offset is not None:
                offsets[send.producer, send.partition].append(offset)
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
