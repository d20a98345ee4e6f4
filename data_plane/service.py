"""The data plane of one process: its logs, and the calls that reach them."""

import logging
from collections.abc import Sequence

from data_plane.append_stream import AppendStream
from data_plane.broker import LocalBroker
from data_plane.log import LogStore
from data_plane.read_stream import ReadStream
from data_plane.replicas import Replicas
from headrace_core.directory import DataDirectory
from headrace_core.environment import Environment
from headrace_core.generated import data_plane_pb2 as calls
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc import methods
from headrace_core.rpc.transport import Routes
from headrace_core.settings import Settings
from headrace_core.topic_config import TopicConfigs

log = logging.getLogger(__name__)


class DataPlane:
    """Its life is `recover`, then `start` and `run`, then `close`. Before `start` it leads nothing."""

    def __init__(
        self, settings: Settings, environment: Environment, view: MetadataView, directory: DataDirectory
    ) -> None:
        self._view = view
        self._store = LogStore(directory.logs, environment, producer_expiration_ms=settings.producer_id_expiration_ms)
        self._replicas = Replicas(settings.node_id, self._store, TopicConfigs(settings.topic_defaults))
        self.broker = LocalBroker(self._replicas, view)

    def add_routes(self, routes: Routes) -> None:
        routes.add_streaming(methods.APPEND, lambda link: AppendStream(link, self.broker).serve())
        routes.add_streaming(methods.READ, lambda link: ReadStream(link, self.broker).serve())
        routes.add_unary(methods.LIST_OFFSETS, self._list_offsets)
        routes.add_unary(methods.FIND_EPOCH_ENDS, self._find_epoch_ends)

    async def recover(self) -> None:
        await self._store.recover()

    def start(self) -> None:
        """The image must hold this process's registration. An older one could show a topic as absent that is not."""
        for topic_id in sorted(self._store.topic_ids):
            if topic_id not in self._view.image.topics:
                log.info("Removing the logs of topic %s, which was deleted meanwhile.", topic_id.hex())
                self._store.delete_topic(topic_id)
        self._view.subscribe(self._replicas.follow)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        await self._store.run()

    async def close(self) -> None:
        """The view must have stopped following the log."""
        self._replicas.resign_all()
        await self._store.close()

    async def _list_offsets(self, request: calls.ListOffsetsRequest) -> calls.ListOffsetsResponse:
        await self._catch_up_for(request.queries, request.metadata_offset)
        return calls.ListOffsetsResponse(results=await self.broker.list_offsets(list(request.queries)))

    async def _find_epoch_ends(self, request: calls.FindEpochEndsRequest) -> calls.FindEpochEndsResponse:
        await self._catch_up_for(request.queries, request.metadata_offset)
        return calls.FindEpochEndsResponse(results=await self.broker.find_epoch_ends(list(request.queries)))

    async def _catch_up_for(self, queries: Sequence[calls.OffsetQuery | calls.EpochQuery], offset: int) -> None:
        if any(self.broker.may_be_behind(each.topic_id, each.partition, each.leader_epoch, offset) for each in queries):
            await self.broker.catch_up(offset)
