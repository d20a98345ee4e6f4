import pytest

from data_plane.producers import Appended, Producers
from headrace_core.buffers import Slice
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.records.batch import MAX_SEQUENCE, Batch
from tests.batches import build_batch

OUT_OF_ORDER = ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER.name


class Partition:
    def __init__(self):
        self.producers = Producers()
        self.end_offset = 0

    def send(self, sequence, *, records=1, producer_id=7, epoch=0, now_ms=0):
        """The batch's base offset, or the name of the refusal."""
        data = build_batch([b"x"] * records, producer_id=producer_id, producer_epoch=epoch, base_sequence=sequence)
        batch = Batch(Slice.copy_of(data))
        try:
            appended = self.producers.check(batch)
        except Refusal as refusal:
            return refusal.code.name
        if appended is None:
            appended = Appended(self.end_offset, self.end_offset + records, -1)
            self.producers.apply(batch, appended, now_ms)
            self.end_offset += records
        return appended.base_offset


@pytest.fixture
def partition():
    return Partition()


def test_each_of_the_last_five_batches_is_answered_with_its_first_offset(partition):
    for sequence in range(0, 12, 2):
        partition.send(sequence, records=2)

    assert [partition.send(sequence, records=2) for sequence in range(0, 12, 2)] == [OUT_OF_ORDER, 2, 4, 6, 8, 10]
    assert partition.end_offset == 12


def test_a_gap_or_an_overlap_is_refused(partition):
    partition.send(0, records=2)

    assert partition.send(3) == partition.send(1) == partition.send(0, records=3) == OUT_OF_ORDER
    assert partition.send(2) == 2


def test_a_new_epoch_starts_at_zero_and_fences_the_old(partition):
    partition.send(0)

    assert partition.send(1, epoch=1) == OUT_OF_ORDER
    assert partition.send(0, epoch=1) == 1
    assert partition.send(0) == partition.send(1) == ErrorCode.INVALID_PRODUCER_EPOCH.name


def test_a_second_batch_cannot_overtake_the_first_of_a_new_producer(partition):
    partition.send(0, producer_id=9)

    assert partition.send(1) == OUT_OF_ORDER
    assert [partition.send(0), partition.send(1)] == [1, 2]


def test_only_a_producer_that_may_have_expired_starts_anywhere(partition):
    partition.send(0, producer_id=7, now_ms=100)
    partition.send(0, producer_id=5, now_ms=100)
    partition.send(1, producer_id=5, now_ms=101)
    partition.producers.expire(100, ())

    assert partition.send(40, producer_id=5) == partition.send(40, producer_id=8) == OUT_OF_ORDER
    assert partition.send(40, producer_id=7) == 3


@pytest.mark.parametrize(("records", "following"), [(2, 0), (5, 3)])
def test_sequences_wrap_around(partition, records, following):
    partition.send(0)
    partition.producers.expire(0, ())
    partition.send(MAX_SEQUENCE - 1, records=records)

    assert partition.send(following) == 1 + records
    assert partition.send(MAX_SEQUENCE - 1, records=records) == 1


def test_batches_without_a_producer_id_are_never_duplicates(partition):
    assert [partition.send(-1, producer_id=-1, epoch=-1) for _ in range(2)] == [0, 1]
    assert partition.producers.by_id == {}
