"""Gathers Produce requests into objects. Objects are uploaded side by side, and committed in order."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from gateway.diskless.cache import Cache
from gateway.refused_partitions import GAP_PAUSES_S
from headrace_core.broker.interface import Append, refused_with_its_request
from headrace_core.coordinator.transactions import vouch_for
from headrace_core.diskless import objects
from headrace_core.diskless.client import settle
from headrace_core.diskless.store import ObjectStore, StoreFailed
from headrace_core.environment import Environment
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.data_plane_pb2 import AppendResult, TransactionTag
from headrace_core.generated.diskless_pb2 import BatchToCommit, Commit, ObjectId, SequencerCall
from headrace_core.metadata.image import PartitionKey
from headrace_core.records.batch import HEADER_BYTES
from headrace_core.services import Services
from headrace_core.settings import Settings

MAX_BATCHES = 10_000
"""Of a request, and about of an object, so that its commit is one write of the sequencer."""
_VOUCH_S = 1.0  # Every other request of the object waits for this.

log = logging.getLogger(__name__)


class Request:
    """The diskless batches of one Produce request: each for another partition, and stored all or none."""

    def __init__(
        self, tenant: str, appends: Sequence[Append], connection: object, objection: Callable[[Append], Refusal | None]
    ) -> None:
        self.tenant = tenant
        self.appends = appends
        """Empty once they have their outcomes."""
        self.connection = connection
        self.objection = objection
        """Why a batch may no longer be stored: it would overtake the retry of an earlier one."""
        self.transaction_numbers: dict[Append, int] = {}
        self.gap_pauses_s = iter(GAP_PAUSES_S)

    def refuse(self, reason_of: Callable[[Append], Refusal | None]) -> None:
        """Does nothing unless there is a reason against one of them."""
        reasons = list(map(reason_of, self.appends))
        if any(reasons):
            appends, self.appends = self.appends, []
            for append, reason in zip(appends, reasons, strict=True):
                append.fail(reason or refused_with_its_request())


class _Object:
    def __init__(self, timer: asyncio.TimerHandle) -> None:
        self.timer = timer
        self.requests: list[Request] = []
        self.batch_count = 0
        self.buffered_bytes = 0
        self.preparations: list[asyncio.Future[None]] = []
        """Its upload, and the checks of its transactions."""
        self.id = ObjectId()
        self.size = 0
        self.positions: dict[Append, int] = {}


class Writer:
    def __init__(
        self,
        settings: Settings,
        environment: Environment,
        services: Services,
        store: ObjectStore,
        cache: Cache,
        start: Callable[..., asyncio.Future[None]],
    ) -> None:
        self._settings = settings
        self._environment = environment
        self._services = services
        self._store = store
        self._cache = cache
        self._start = start
        self._loop = asyncio.get_running_loop()
        self._open: dict[PartitionKey, _Object] = {}
        self._uncommitted = defaultdict[PartitionKey, deque[_Object]](deque)  # By shard, with the open one last.
        self._recallable = defaultdict[object, dict[Request, None]](dict)  # By connection, until their commit begins.
        self._horizons_ms = defaultdict[PartitionKey, int](int)
        self._buffered_bytes = 0
        self._may_have_room = asyncio.Event()
        self._is_store_failing = False

    @property
    def has_room(self) -> bool:
        return self._buffered_bytes < self._settings.diskless_buffer_bytes

    async def until_room(self) -> None:
        while not self.has_room:
            self._may_have_room.clear()
            await self._may_have_room.wait()

    def submit(self, request: Request) -> None:
        shard = self._services.sequencers.shard_of_tenant(request.tenant)
        if (target := self._open.get(shard)) is None:
            timer = self._loop.call_later(self._settings.diskless_flush_interval_ms / 1000, self._seal, shard)
            target = self._open[shard] = _Object(timer)
            self._uncommitted[shard].append(target)
        size = sum(len(each.batch.data) for each in request.appends)
        target.requests.append(request)
        self._recallable[request.connection][request] = None
        target.batch_count += len(request.appends)
        target.buffered_bytes += size
        self._buffered_bytes += size
        if any(each.transaction is not None for each in request.appends):
            target.preparations.append(self._start(self._vouch(request)))
        is_full = target.buffered_bytes >= self._settings.diskless_flush_bytes or target.batch_count >= MAX_BATCHES
        if is_full or not self.has_room:
            self._seal(shard)

    def flush(self) -> None:
        for shard in list(self._open):
            self._seal(shard)

    def _seal(self, shard: PartitionKey) -> None:
        sealed = self._open.pop(shard)
        sealed.timer.cancel()
        sealed.preparations.append(self._start(self._upload(shard, sealed)))
        if self._uncommitted[shard][0] is sealed:
            self._start(self._commit_in_order(shard))

    async def _vouch(self, request: Request) -> None:
        """A gateway cannot tell which batch is a transaction's first, so it asks for all. The upload hides the wait."""
        by_producer = defaultdict(list)
        for each in request.appends:
            if each.transaction is not None:
                by_producer[each.batch.producer_id, each.batch.producer_epoch].append(each)
        coordinators, deadline = self._services.transactions, self._loop.time() + _VOUCH_S
        for appends in by_producer.values():
            batch, tag = appends[0].batch, appends[0].transaction or TransactionTag()
            partitions = [(each.topic_id, each.partition) for each in appends]
            try:
                voucher = await vouch_for(coordinators, request.tenant, batch, tag, partitions, deadline)
            except Refusal as refusal:
                request.refuse(dict.fromkeys(appends, refusal).get)
                self._refuse_overtakers([request])
                return
            request.transaction_numbers |= dict.fromkeys(appends, voucher.number)

    async def _upload(self, shard: PartitionKey, sealed: _Object) -> None:
        if not (appends := [each for request in sealed.requests for each in request.appends]):
            return
        appends.sort(key=lambda each: (each.topic_id, each.partition))  # A partition's batches are then one extent.
        sealed.size = len(objects.HEAD)
        for each in appends:
            sealed.positions[each] = sealed.size
            sealed.size += len(each.batch.data)
        content = b"".join([objects.HEAD, *(each.batch.data.view for each in appends)])
        sealed.id = objects.new_id(self._environment.now_ms(), self._horizons_ms[shard], self._environment.random)
        try:
            await self._store.put(path := objects.path_of(shard, sealed.id), content)
        except StoreFailed as failure:
            if not self._is_store_failing:
                log.warning("The object store does not take objects: %s.", failure)
            self._is_store_failing = True
            self._refuse_all(sealed, Refusal(ErrorCode.KAFKA_STORAGE_ERROR, "The object store has failed."))
        else:
            self._is_store_failing = False
            self._cache.keep(path, memoryview(content))

    async def _commit_in_order(self, shard: PartitionKey) -> None:
        line = self._uncommitted[shard]
        while line and line[0] is not self._open.get(shard):
            await asyncio.wait(line[0].preparations)
            await self._commit(shard, line[0])
            self._buffered_bytes -= line.popleft().buffered_bytes
            self._may_have_room.set()

    async def _commit(self, shard: PartitionKey, sealed: _Object) -> None:
        batches = _describe(sealed)
        requests, sealed.requests = sealed.requests, []  # They are beyond recall.
        for request in requests:
            del self._recallable[request.connection][request]
            if not self._recallable[request.connection]:
                del self._recallable[request.connection]
        if not batches:
            return
        checksum = objects.store_checksum(self._settings)
        commit = Commit(object_id=sealed.id, object_size=sealed.size, store_checksum=checksum, batches=batches)
        try:
            reply = await self._services.sequencers.ask(shard, SequencerCall(commit=commit))
        except Unavailable as error:
            for each in (each for request in requests for each in request.appends):
                each.fail(Refusal(ErrorCode.REQUEST_TIMED_OUT, f"The outcome is unknown: {error}"))
            # Each would wait as long in its turn, and meanwhile fill the buffer that the other shards share.
            for waiting in self._uncommitted[shard]:
                self._refuse_all(waiting, Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, "The sequencer does not answer."))
            return
        self._horizons_ms[shard], results = reply.horizon_ms, iter(reply.appended)
        for request in requests:
            self._settle(request, [next(results) for _ in request.appends])
        if any(result.error_code for result in reply.appended):
            self._refuse_overtakers(requests)

    def _settle(self, request: Request, results: list[AppendResult]) -> None:
        has_met_gap = any(each.error_code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER for each in results)
        if has_met_gap and (pause_s := next(request.gap_pauses_s, None)) is not None:
            self._loop.call_later(pause_s, self._submit_again, request)
            return
        for each, result in zip(request.appends, results, strict=True):
            settle(each, result)

    def _submit_again(self, request: Request) -> None:
        request.refuse(request.objection)
        if request.appends:
            self.submit(request)

    def _refuse_all(self, sealed: _Object, refusal: Refusal) -> None:
        for request in sealed.requests:
            request.refuse(lambda _: refusal)
        self._refuse_overtakers(sealed.requests)

    def _refuse_overtakers(self, refused: Iterable[Request]) -> None:
        """At once, since a connection forgets a refusal when the retry arrives."""
        for connection in dict.fromkeys(each.connection for each in refused):
            for request in list(self._recallable.get(connection, ())):
                request.refuse(request.objection)


def _describe(sealed: _Object) -> list[BatchToCommit]:
    connections: dict[object, int] = {}
    batches = []
    for number, request in enumerate(sealed.requests):
        for each in request.appends:
            batch = BatchToCommit(
                request=number,
                connection=connections.setdefault(request.connection, len(connections)),
                topic_id=each.topic_id,
                partition=each.partition,
                position=sealed.positions[each],
                header=bytes(each.batch.data.view[:HEADER_BYTES]),
            )
            if each.transaction is not None:
                batch.transaction.is_version_2 = each.transaction.is_version_2
                batch.transaction.number = request.transaction_numbers[each]
            batches.append(batch)
    return batches
