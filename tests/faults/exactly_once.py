"""Judges what came out of a pipeline."""

from collections import Counter
from itertools import pairwise, zip_longest
from typing import NamedTuple

from tests.history import Anomaly


class Output(NamedTuple):
    offset: int
    input: int
    transaction: str
    size: int
    """How many records its transaction wrote."""

    @classmethod
    def of(cls, message):
        number, transaction, size = message.value().decode().split()
        return cls(message.offset(), int(number), transaction, int(size))


def anomalies(inputs, final, live, committed, aborted):
    """The inputs are `range(inputs)`, dealt to the partitions in turn.

    `final` and `live` have a list of outputs for each partition, as `read_committed` consumers saw them after the run
    and during it. `committed` and `aborted` are the transactions whose outcome their workers knew.
    """
    outputs = [each for partition in final for each in partition]
    for reader, partitions in ("the final read", final), ("the live consumer", live):
        for each in (each for partition in partitions for each in partition if each.transaction in aborted):
            yield Anomaly("aborted read", f"{reader} has {each}")
    yield from _check_transactions(outputs, committed)
    yield from _check_inputs(inputs, outputs)
    for index, (stored, seen) in enumerate(zip(final, live, strict=True)):
        for each in stored:
            if not 0 <= each.input < inputs or each.input % len(final) != index:
                yield Anomaly("phantom", f"{each} was never sent to partition {index}")
        for earlier, later in pairwise(stored):
            if later.input < earlier.input:
                yield Anomaly("reversal", f"partition {index} has {later} after {earlier}")
        yield from _check_live_read(index, stored, seen)


def _check_transactions(outputs, committed):
    counts = Counter((each.transaction, each.size) for each in outputs)
    for (transaction, size), count in counts.items():
        if count < size:
            yield Anomaly("torn transaction", f"{count} of the {size} records of {transaction} are visible")
    for transaction in committed - {transaction for transaction, _ in counts}:
        yield Anomaly("lost write", f"{transaction} was committed, and none of it is visible")


def _check_inputs(inputs, outputs):
    counts = Counter(each.input for each in outputs)
    for number in range(inputs):
        if counts[number] == 0:
            yield Anomaly("lost write", f"input {number} has no output")
        elif counts[number] > 1:
            yield Anomaly("duplicate", f"input {number} became {[each for each in outputs if each.input == number]}")


def _check_live_read(index, stored, seen):
    for due, read in zip_longest(stored, seen):
        if due == read:
            continue
        if read is None:
            kind = "stuck"
        elif read in stored:
            kind = "skip" if due and read.offset > due.offset else "reversal"
        else:
            kind = "inconsistent offsets" if any(each.offset == read.offset for each in stored) else "precommitted read"
        yield Anomaly(kind, f"in partition {index} the live consumer read {read}, where the final read has {due}")
        return
