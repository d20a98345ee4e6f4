"""Which batches and markers get offsets. Producers and transactions have the rules of a replicated partition."""

from collections.abc import Sequence
from itertools import groupby

from data_plane.producers import Appended
from data_plane.replicas import not_leader
from data_plane.sequencer.catalog import Catalog
from data_plane.sequencer.extents import StoredObject
from data_plane.sequencer.partition import SequencedPartition
from data_plane.transactions import rules
from headrace_core.broker.interface import PASSING_REFUSALS, refused_with_its_request
from headrace_core.buffers import Slice
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import AppendResult
from headrace_core.generated.diskless_pb2 import BatchToCommit, Commit, MarkerToCommit
from headrace_core.records.batch import Batch


def commit_object(catalog: Catalog, commit: Commit, store_checksum: int, now_ms: int) -> list[AppendResult]:
    if commit.store_checksum != store_checksum:
        reason = "The gateway and the sequencer differ in 'diskless.store.url'."
    elif is_too_late(catalog, commit):
        reason = "The object is older than 'diskless.orphan.age.ms'."
    else:
        stored = catalog.objects.get(commit.object_id, commit.object_size)
        requests = _Requests(catalog, stored, now_ms)
        by_request = groupby(commit.batches, lambda each: each.request)
        results = [result for _, batches in by_request for result in requests.commit(list(batches))]
        catalog.objects.discard_if_unused(stored)
        return results
    return [_refused(Refusal(ErrorCode.KAFKA_STORAGE_ERROR, reason))] * len(commit.batches)


def is_too_late(catalog: Catalog, commit: Commit) -> bool:
    return commit.object_id.time_ms <= catalog.horizon_ms


def commit_marker(catalog: Catalog, wanted: MarkerToCommit, now_ms: int) -> AppendResult:
    marker = Batch(Slice.copy_of(wanted.marker))
    try:
        if (partition := catalog.find(wanted.topic_id, wanted.partition)) is None:
            raise not_leader()
        rules.check_marker(partition, marker, wanted.transaction)
    except Refusal as refusal:
        return _refused(refusal)
    partition.append_marker(marker, wanted.transaction.number, now_ms)
    return AppendResult(base_offset=marker.base_offset, append_time_ms=-1, log_start_offset=partition.start_offset)


class _Requests:
    """Those of one object. No request has two batches for one partition, so its checks need not see each other."""

    def __init__(self, catalog: Catalog, stored: StoredObject, now_ms: int) -> None:
        self._catalog = catalog
        self._stored = stored
        self._now_ms = now_ms
        self._to_be_repeated: dict[tuple[int, bytes, int], Refusal] = {}

    def commit(self, batches: Sequence[BatchToCommit]) -> list[AppendResult]:
        headers = [Batch(Slice.copy_of(each.header)) for each in batches]
        verdicts = list(map(self._judge, batches, headers))
        if any(isinstance(each, Refusal) for each in verdicts):
            verdicts = spread_refusal(verdicts)
        return list(map(self._carry_out, batches, headers, verdicts))

    def _judge(self, batch: BatchToCommit, header: Batch) -> Refusal | Appended | None:
        """None if it is new, or else its first outcome."""
        if (earlier := self._to_be_repeated.get((batch.connection, batch.topic_id, batch.partition))) is not None:
            return earlier
        if (partition := self._catalog.find(batch.topic_id, batch.partition)) is None:
            return not_leader()
        try:
            return _check(partition, batch, header)
        except Refusal as refusal:
            return refusal

    def _carry_out(self, batch: BatchToCommit, header: Batch, verdict: Refusal | Appended | None) -> AppendResult:
        if isinstance(verdict, Refusal):
            if verdict.code in PASSING_REFUSALS:
                self._to_be_repeated[batch.connection, batch.topic_id, batch.partition] = verdict
            return _refused(verdict)
        partition = self._catalog.partitions[batch.topic_id, batch.partition]
        appended = verdict or partition.append(header, self._stored, batch.position, self._now_ms)
        return AppendResult(
            base_offset=appended.base_offset,
            append_time_ms=appended.append_time_ms,
            log_start_offset=partition.start_offset,
        )


def spread_refusal(verdicts: list[Refusal | Appended | None]) -> list[Refusal | Appended | None]:
    """A repeated batch keeps its first outcome: to refuse it would say that it is not stored."""
    return [refused_with_its_request() if each is None else each for each in verdicts]


def _check(partition: SequencedPartition, batch: BatchToCommit, header: Batch) -> Appended | None:
    if (first_outcome := partition.producers.check(header)) is not None:
        return first_outcome
    if header.is_transactional:
        if rules.needs_check(partition, header):
            rules.check_first_batch(partition, header, batch.transaction, batch.transaction.number)
    elif header.producer_id in partition.transactions.open:
        raise Refusal(ErrorCode.INVALID_TXN_STATE, "The batch is not transactional, but a transaction is open.")
    return None


def _refused(refusal: Refusal) -> AppendResult:
    return AppendResult(error_code=refusal.code, error_message=refusal.message)
