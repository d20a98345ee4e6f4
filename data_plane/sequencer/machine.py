"""One shard's sequencer: it takes calls, parks the reads that find nothing, and keeps time."""

from collections.abc import Hashable, Iterable, Mapping

from data_plane.sequencer.catalog import Catalog
from data_plane.sequencer.commits import commit_marker, commit_object
from data_plane.sequencer.lookups import Search, find_lead
from data_plane.sequencer.upkeep import Upkeep
from data_plane.transactions.descriptions import describe
from headrace_core.configs import Configs
from headrace_core.coordinator.machine import Call, Effects
from headrace_core.diskless.objects import store_checksum
from headrace_core.diskless.store import ObjectStore
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import (
    PartitionToTrim,
    ProducersQuery,
    ProducersResult,
    ReadRequest,
    TrimResult,
)
from headrace_core.generated.diskless_pb2 import SequencerCall, SequencerReply
from headrace_core.metadata.image import Delta, PartitionKey

_RETENTION = "retention"
_UPKEEP = "upkeep"
_END = -1


class Sequencer:
    def __init__(self, configs: Configs, store: ObjectStore, effects: Effects, stored: Mapping[bytes, bytes]) -> None:
        self.catalog = Catalog(effects, stored)
        self._configs = configs
        self._settings = configs.own
        self._effects = effects
        self._upkeep = Upkeep(self.catalog, effects, store, configs)
        self._parked: dict[Hashable, tuple[Call, ReadRequest]] = {}
        self._parked_at: dict[PartitionKey, dict[Call, None]] = {}
        self._wake_in(0, _RETENTION)
        self._wake_in(self._settings.diskless_merge_interval_ms, _UPKEEP)

    def handle(self, call: Call) -> None:
        asked, effects = SequencerCall.FromString(call.body), self._effects
        keys = _partitions_in(asked)
        if call.metadata_offset > effects.image.offset and not all(self.catalog.find(*key) for key in keys):
            raise Refusal(ErrorCode.NOT_COORDINATOR)  # The caller asks again in a moment.
        reply = SequencerReply(horizon_ms=self.catalog.horizon_ms)
        match asked.WhichOneof("kind"):
            case "locate":
                self._locate(call, asked.locate, may_wait=asked.locate.max_wait_ms > 0)
                return
            case "commit":
                checksum = store_checksum(self._settings)
                reply.appended.extend(commit_object(self.catalog, asked.commit, checksum, effects.now_ms()))
            case "marker":
                reply.appended.append(commit_marker(self.catalog, asked.marker, effects.now_ms()))
            case "list_offsets":
                queries = asked.list_offsets.queries
                reply.offsets.extend(find_lead(self.catalog.find(q.topic_id, q.partition), q) for q in queries)
            case "describe_producers":
                reply.producers.extend(map(self._describe, asked.describe_producers.queries))
            case "trim":
                reply.trimmed.extend(map(self._trim, asked.trim.partitions))
        effects.confirm_ownership()  # A deposed owner would name an old end, or see a gap where there is none.
        effects.reply(call, reply)
        if reply.appended:
            self._revisit(keys)

    def wake(self, key: Hashable) -> None:
        if key == _RETENTION:
            self._expire()
            self._wake_in(self._settings.log_retention_check_interval_ms, key)
        elif key == _UPKEEP:
            self._upkeep.start_round()
            self._wake_in(self._settings.diskless_merge_interval_ms, key)
        elif key in self._parked:
            self._locate(*self._parked[key], may_wait=False)

    def note_metadata(self, delta: Delta) -> None:
        if delta.deleted_topics:
            self.catalog.forget_deleted_topics()
            self._revisit([key for key in self._parked_at if key[0] in delta.deleted_topics])
        if delta.configured_topics or delta.has_configured_brokers:
            self._wake_in(0, _RETENTION)

    def _locate(self, call: Call, request: ReadRequest, may_wait: bool) -> None:
        search = Search(self.catalog, request)
        if may_wait and not search.is_worth_answering:
            self._park(call, request)
            return
        self._unpark(call, request)
        if any(each.result.error_code == ErrorCode.OFFSET_OUT_OF_RANGE for each in search.locations):
            self._effects.confirm_ownership()
        self._effects.reply(call, SequencerReply(locations=search.locations, is_short=not search.is_worth_answering))

    def _park(self, call: Call, request: ReadRequest) -> None:
        if call not in self._parked:
            self._parked[call] = call, request
            self._wake_in(request.max_wait_ms, call)
            for each in request.partitions:
                self._parked_at.setdefault((each.topic_id, each.partition), {})[call] = None

    def _unpark(self, call: Call, request: ReadRequest) -> None:
        if self._parked.pop(call, None) is not None:
            for key in {(each.topic_id, each.partition) for each in request.partitions}:
                del self._parked_at[key][call]
                if not self._parked_at[key]:
                    del self._parked_at[key]

    def _revisit(self, keys: Iterable[PartitionKey]) -> None:
        for call in {call: None for key in keys for call in self._parked_at.get(key, ())}:
            self._locate(*self._parked[call], may_wait=True)

    def _describe(self, query: ProducersQuery) -> ProducersResult:
        if (partition := self.catalog.find(query.topic_id, query.partition)) is None:
            return ProducersResult(error_code=ErrorCode.NOT_LEADER_OR_FOLLOWER)
        return describe(partition, partition.end_offset, partition.stable_offset)

    def _trim(self, wanted: PartitionToTrim) -> TrimResult:
        if (partition := self.catalog.find(wanted.topic_id, wanted.partition)) is None:
            return TrimResult(error_code=ErrorCode.NOT_LEADER_OR_FOLLOWER, start_offset=-1)
        if not _END <= wanted.offset <= partition.end_offset:
            return TrimResult(error_code=ErrorCode.OFFSET_OUT_OF_RANGE, start_offset=-1)
        partition.trim(partition.end_offset if wanted.offset == _END else wanted.offset)
        return TrimResult(start_offset=partition.start_offset)

    def _expire(self) -> None:
        image, now_ms = self._effects.image, self._effects.now_ms()
        for (topic_id, _), partition in self.catalog.partitions.items():
            partition.apply_retention(self._configs.of_topic(image, image.topics[topic_id].overrides), now_ms)
            partition.expire_producers(now_ms - self._settings.producer_id_expiration_ms)

    def _wake_in(self, delay_ms: int, key: Hashable) -> None:
        self._effects.wake_at(self._effects.clock_ms() + min(delay_ms, 10**12), key)


def _partitions_in(asked: SequencerCall) -> list[PartitionKey]:
    named = [
        *asked.commit.batches,
        *([asked.marker] if asked.HasField("marker") else []),
        *asked.locate.partitions,
        *asked.list_offsets.queries,
        *asked.describe_producers.queries,
        *asked.trim.partitions,
    ]
    return [(each.topic_id, each.partition) for each in named]  # type: ignore[attr-defined]
