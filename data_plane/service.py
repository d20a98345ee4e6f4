"""The data plane of one process: its logs, and the calls that reach them."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from data_plane.append_stream import AppendStream
from data_plane.assignments import Assignments, Holdings
from data_plane.broker import LocalBroker
from data_plane.cleaner.service import Cleaner
from data_plane.disk_health import DiskHealth
from data_plane.image_copy import ImageCopies
from data_plane.leader.feed import Feeds
from data_plane.leader.leadership import Shared
from data_plane.leader.oversight import keep_time, propose_changes
from data_plane.leader.throttle import Throttle
from data_plane.log import LogStore
from data_plane.read_stream import ReadStream
from data_plane.replicas import Replicas
from data_plane.restore import report_logs, set_strays_aside
from data_plane.retention import Retention
from data_plane.transactions.overdue import Overdue
from data_plane.watermarks import Watermarks
from headrace_core.configs import Configs
from headrace_core.controller_client import ControllerClient
from headrace_core.directory import DataDirectory
from headrace_core.environment import Environment
from headrace_core.generated import data_plane_pb2 as calls
from headrace_core.metadata.image import Delta, MetadataImage, PartitionKey
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc import methods
from headrace_core.rpc.transport import Routes
from headrace_core.services import Services
from headrace_core.settings import Settings
from headrace_core.telemetry import metrics


class DataPlane:
    """Its life is `recover`, then `run`, then `close`. Before `run` it serves nothing."""

    def __init__(
        self,
        settings: Settings,
        environment: Environment,
        view: MetadataView,
        directory: DataDirectory,
        report_disk: Callable[[bool], None],
    ) -> None:
        self._settings = settings
        self._disk = environment.disk
        self._directory = directory
        self._view = view
        health = DiskHealth(environment.disk, directory.probe, report_disk)
        expiration_ms = settings.producer_id_expiration_ms
        configs = Configs(settings)
        self.replicas = Replicas()
        self._holdings = Holdings(
            settings.node_id,
            LogStore(directory.logs, environment, producer_expiration_ms=expiration_ms, on_disk_error=health.fail),
            self.replicas,
            Watermarks(environment.disk, directory.watermarks),
            configs,
            Shared(view, health),
        )
        self._feeds = Feeds(self.replicas, view, Throttle(configs, view))
        self._retention = Retention(
            self.replicas, self._holdings.shared, environment.now_ms, settings.log_retention_check_interval_ms
        )
        self.cleaner = Cleaner(
            self.replicas, self._holdings.store, environment, lambda: configs.of_broker(view.image, settings.node_id)
        )
        self._overdue = Overdue(self.replicas, view, environment.now_ms)
        self._copies = ImageCopies(directory.image_copy, environment, view)
        self._assignments: Assignments | None = None
        self._broker_epoch = -1
        self.broker = LocalBroker(self.replicas, view, self._describe)

    def add_routes(self, routes: Routes) -> None:
        routes.add_streaming(methods.APPEND, lambda link: AppendStream(link, self.broker).serve())
        routes.add_streaming(methods.READ, lambda link: ReadStream(link, self.broker).serve())
        routes.add_streaming(methods.REPLICATE, self._feeds.serve)
        routes.add_unary(methods.LIST_OFFSETS, self._list_offsets)
        routes.add_unary(methods.FIND_EPOCH_ENDS, self._find_epoch_ends)
        routes.add_unary(methods.DESCRIBE_PRODUCERS, self._describe_producers)
        routes.add_unary(methods.TRIM, self._trim)
        routes.add_unary(methods.DESCRIBE_REPLICAS, self._describe_replicas)

    async def recover(self) -> int | None:
        """Returns the epoch under which the broker stopped, if it has lost nothing since."""
        await self._holdings.store.recover(self._is_replicated)
        return self._holdings.watermarks.clean_stop_epoch(self._holdings.store)

    async def report_to_restore(self, controller: ControllerClient) -> None:
        """Runs until it is cancelled. Its time is between `recover` and `run`."""
        await report_logs(self._settings, self._holdings.store, self._copies, self._view, controller)

    async def run(self, broker_epoch: int, services: Services) -> None:
        """Runs until it is cancelled. The image must hold this process's registration."""
        holdings, controller = self._holdings, services.controller
        await set_strays_aside(holdings.broker_id, holdings.store, self._copies, self._view.image)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._copies.keep_saved(broker_epoch))
            tasks.create_task(holdings.store.run())
            tasks.create_task(holdings.shared.disk.run())
            tasks.create_task(holdings.watermarks.keep_saved(self.replicas))
            tasks.create_task(keep_time(holdings.shared, self._settings.replica_lag_time_max_ms))
            tasks.create_task(propose_changes(holdings.shared, controller, holdings.broker_id, broker_epoch))
            tasks.create_task(self._retention.run())
            tasks.create_task(self.cleaner.run())
            tasks.create_task(self.broker.admissions.run(services.transactions))
            tasks.create_task(self._overdue.run(services.transactions, self._settings.transaction_overdue_ms))
            self._view.subscribe(self._note_new_settings)
            self._broker_epoch = broker_epoch
            self._assignments = Assignments(holdings, broker_epoch, controller, tasks)
            await self._assignments.run()

    async def close(self) -> None:
        await self._holdings.store.close()
        if self._assignments is not None:
            is_durable = all(replica.log.is_durable for replica in self.replicas.by_key.values())
            is_clean = is_durable and not self._assignments.has_jobs
            await self._holdings.watermarks.save(self.replicas, self._broker_epoch if is_clean else None)
            await self._copies.save(self._broker_epoch)

    def read_metrics(self) -> list[metrics.Reading]:
        readings = [
            metrics.REPLICAS(len(self.replicas.by_key)),
            metrics.LEADERSHIPS(len(self.replicas.led)),
            metrics.UNCLEANABLE(len(self.cleaner.uncleanable)),
            metrics.CLEANED_BYTES(self.cleaner.counts.cleaned_bytes),
            metrics.DISK_FAILED(int(self._holdings.shared.disk.has_failed)),
        ]
        with suppress(OSError):
            total_bytes, free_bytes = self._disk.space(self._settings.directory)
            readings += [metrics.DISK_SIZE(total_bytes), metrics.DISK_FREE(free_bytes)]
        return readings

    def _note_new_settings(self, image: MetadataImage, delta: Delta) -> None:
        if topic_ids := delta.topics_with_new_settings(image):
            self._retention.note_new_settings(topic_ids)
            self.cleaner.note_new_settings()

    def _is_replicated(self, key: PartitionKey) -> bool:
        partition = self._view.image.partition(*key)
        return partition is not None and len(partition.replicas) > 1

    def _describe(self) -> calls.DescribeReplicasResponse:
        response = calls.DescribeReplicasResponse(broker_epoch=self._broker_epoch, directory=str(self._directory.logs))
        response.cleaner.CopyFrom(self.cleaner.counts)
        try:
            response.total_bytes, response.free_bytes = self._disk.space(self._settings.directory)
        except OSError as error:
            response.total_bytes = response.free_bytes = -1
            self._holdings.shared.disk.fail(error)
        for (topic_id, index), replica in self.replicas.by_key.items():
            log = replica.log
            response.replicas.add(
                topic_id=topic_id,
                partition=index,
                size_bytes=log.size_bytes,
                end_offset=log.end_offset,
                last_epoch=log.last_epoch,
                damaged=log.damaged_from is not None,
                uncleanable=(topic_id, index) in self.cleaner.uncleanable,
                appended_bytes=log.appended_bytes,
                read_bytes=replica.read_bytes,
            )
        return response

    async def _describe_replicas(self, request: calls.DescribeReplicasRequest) -> calls.DescribeReplicasResponse:
        await self.broker.catch_up(request.metadata_offset)
        return self._describe()

    async def _list_offsets(self, request: calls.ListOffsetsRequest) -> calls.ListOffsetsResponse:
        await self._catch_up_for(request.queries, request.metadata_offset)
        return calls.ListOffsetsResponse(results=await self.broker.list_offsets(list(request.queries)))

    async def _find_epoch_ends(self, request: calls.FindEpochEndsRequest) -> calls.FindEpochEndsResponse:
        await self._catch_up_for(request.queries, request.metadata_offset)
        return calls.FindEpochEndsResponse(results=await self.broker.find_epoch_ends(list(request.queries)))

    async def _describe_producers(self, request: calls.DescribeProducersRequest) -> calls.DescribeProducersResponse:
        await self.broker.catch_up(request.metadata_offset)
        return calls.DescribeProducersResponse(results=await self.broker.describe_producers(list(request.queries)))

    async def _trim(self, request: calls.TrimRequest) -> calls.TrimResponse:
        await self.broker.catch_up(request.metadata_offset)  # The topic's policy may just have changed.
        return calls.TrimResponse(results=await self.broker.trim(list(request.partitions), request.timeout_ms))

    async def _catch_up_for(self, queries: Sequence[calls.OffsetQuery | calls.EpochQuery], offset: int) -> None:
        if any(self.broker.may_be_behind(each.topic_id, each.partition, each.leader_epoch, offset) for each in queries):
            await self.broker.catch_up(offset)
