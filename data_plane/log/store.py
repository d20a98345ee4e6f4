"""All partition logs under one directory: their recovery, upkeep and deletion."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from data_plane.log import layout
from data_plane.log.open_files import OpenFiles
from data_plane.log.partition import PartitionLog
from data_plane.log.pruner import Pruner
from data_plane.log.recovery import recover_log
from data_plane.log.state import LogState
from data_plane.log.truncation import Cut, truncate_log
from data_plane.log.upkeep import Upkeep
from headrace_core.disk import open_file_limit
from headrace_core.environment import Environment
from headrace_core.errors import CannotStart, ErrorCode, Refusal
from headrace_core.generated.log_pb2 import LogOrigin
from headrace_core.metadata.image import PartitionKey
from headrace_core.tasks import finish_in_thread, for_each, in_turns, whenever
from headrace_core.topic_config import TopicConfig

_logger = logging.getLogger(__name__)

UPKEEP_INTERVAL_S = 60
LOGS_PER_TURN = 200  # A round over all logs yields to the loop after this many.
_RECOVERY_THREADS = 4
_CLOSING_THREADS = 16  # They only wait for the device, which commits their syncs together.


@dataclass
class _Topic:
    directory: Path
    logs: dict[int, PartitionLog] = field(default_factory=dict)


class LogStore:
    def __init__(
        self,
        root: Path,
        environment: Environment,
        *,
        producer_expiration_ms: int,
        max_open_files: int | None = None,
        on_disk_error: Callable[[BaseException], None] = lambda _: None,
    ) -> None:
        """`max_open_files` defaults to a quarter of the process's limit."""
        self._root = root
        self._on_disk_error = on_disk_error
        self._environment = environment
        self._disk = environment.disk
        self._producer_expiration_ms = producer_expiration_ms
        self._files = OpenFiles(environment.disk, max_open_files or open_file_limit() // 4)
        self._topics: dict[bytes, _Topic] = {}
        self._deleted: dict[bytes, _Topic] = {}  # Until their files are gone.
        self._has_deleted = asyncio.Event()
        self._upkeep = Upkeep(environment.disk)

    @property
    def topic_ids(self) -> set[bytes]:
        """The topics that were found on disk or asked for since, and are not deleted."""
        return set(self._topics)

    def partitions_of(self, topic_id: bytes) -> list[PartitionKey]:
        return [(topic_id, index) for index in self._topics[topic_id].logs] if topic_id in self._topics else []

    def find(self, key: PartitionKey) -> PartitionLog | None:
        return self._topics[key[0]].logs.get(key[1]) if key[0] in self._topics else None

    def by_key(self) -> dict[PartitionKey, PartitionLog]:
        return {(topic_id, index): log for topic_id, topic in self._topics.items() for index, log in topic.logs.items()}

    async def recover(self, is_replicated: Callable[[PartitionKey], bool] = lambda _: False) -> None:
        loop = asyncio.get_running_loop()
        config = TopicConfig.model_validate({})  # Until `log` brings the topic's own.
        now_ms = self._environment.now_ms()

        async def recover_one(found: tuple[bytes, int, Path]) -> None:
            topic_id, index, directory = found
            arguments = self._disk, directory, config.index_interval_bytes, now_ms, is_replicated((topic_id, index))
            state = await loop.run_in_executor(None, recover_log, *arguments)
            log = self._topics[topic_id].logs[index] = self._open(state, config)
            self._attend_to(log)

        try:
            self._topics, partitions = await loop.run_in_executor(None, self._survey)
            await for_each(partitions, recover_one, _RECOVERY_THREADS)
        except OSError as error:
            raise CannotStart(f"The logs in {self._root} cannot be recovered: {error}.") from None

    def log(self, tenant: str, topic_id: bytes, topic_name: str, partition: int, config: TopicConfig) -> PartitionLog:
        """The partition's log, with `config` in effect. A new one touches no disk until its first append."""
        if topic_id in self._deleted:
            raise Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, "The topic's files are being removed.")
        topic = self._topics.get(topic_id)
        if topic is None:
            topic = self._topics[topic_id] = _Topic(layout.topic_directory(self._root, tenant, topic_id))
        log = topic.logs.get(partition)
        if log is None:
            directory = layout.partition_directory(topic.directory, topic_name, partition)
            log = topic.logs[partition] = self._open(LogState(directory), config)
        log.config = config
        return log

    async def truncate(self, key: PartitionKey, offset: int, *, is_for_damage: bool = False) -> None:
        """Replaces the log with one that ends at or before `offset`. After an `OSError` it must be repeated."""
        await self._cut(key, lambda state: Cut.of(state, offset, is_for_damage))

    async def begin_anew(self, key: PartitionKey, origin: LogOrigin) -> None:
        """Replaces the log with an empty one. After an `OSError` it must be repeated."""
        await self._cut(key, lambda state: Cut.anew(state, origin))

    def new_draft_path(self) -> Path:
        """Outside every log's directory, and never the same twice, since a dead broker's cleaner may still write."""
        return self._root / f"{self._environment.random.randbytes(8).hex()}{layout.DRAFT_SUFFIX}"

    async def remove(self, key: PartitionKey) -> None:
        """After an `OSError` it must be repeated. A crash leaves the log whole or gone."""
        if (log := self.find(key)) is not None:
            topic = self._topics[key[0]]
            renamed = topic.directory.with_name(f"{topic.directory.name}-{key[1]}{layout.DELETED_SUFFIX}")
            await log.dispose(partial(self._remove_directory, log.state.directory, renamed))
            del topic.logs[key[1]]

    async def set_aside(self, key: PartitionKey) -> Path:
        """Moves a recovered log to where no start looks for it, and returns that place."""
        topic = self._topics[key[0]]
        log, shelf = topic.logs[key[1]], f"{topic.directory.name}-{self._environment.now_ms()}{layout.STRAY_SUFFIX}"
        target = topic.directory.with_name(shelf) / log.state.directory.name
        await log.dispose(partial(self._move_directory, log.state.directory, target))
        del topic.logs[key[1]]
        return target

    def delete_topic(self, topic_id: bytes) -> None:
        """Closes the topic's logs now; `run` or `close` removes the files. A crash leaves the topic whole or gone."""
        topic = self._topics.pop(topic_id, None)
        if topic is None:
            return
        for log in topic.logs.values():
            log.retire()
        self._deleted[topic_id] = topic
        self._has_deleted.set()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_up())
            tasks.create_task(self._upkeep.run())
            tasks.create_task(whenever(self._has_deleted, self._remove_deleted))

    async def close(self) -> None:
        """Syncs and checkpoints every log, so that the next start reads no segment. `run` must have ended."""
        logs = self._logs()
        for log in logs:
            log.close()
        await for_each([log.pruner for log in logs], Pruner.save, _CLOSING_THREADS)
        await for_each(logs, PartitionLog.checkpoint, _CLOSING_THREADS)
        await self._remove_deleted()

    def _open(self, state: LogState, config: TopicConfig) -> PartitionLog:
        return PartitionLog(state, config, self._environment, self._files, self._upkeep, self._on_disk_error)

    def _attend_to(self, log: PartitionLog) -> None:
        if log.needs_checkpoint():
            self._upkeep.checkpoint_soon(log)
        if log.pruner.needs_saving:
            self._upkeep.save_soon(log.pruner)

    async def _cut(self, key: PartitionKey, plan: Callable[[LogState], Cut]) -> None:
        if (log := self.find(key)) is not None:
            topic = self._topics[key[0]]
            interval, now_ms = log.config.index_interval_bytes, self._environment.now_ms()
            state = await log.dispose(lambda: truncate_log(self._disk, plan(log.state), interval, now_ms))
            topic.logs[key[1]] = self._open(state, log.config)

    def _logs(self) -> list[PartitionLog]:
        return [log for topic in self._topics.values() for log in topic.logs.values()]

    def _survey(self) -> tuple[dict[bytes, _Topic], list[tuple[bytes, int, Path]]]:
        self._disk.make_directory(self._root)
        self._disk.sync_directory(self._root.parent)
        for draft in layout.with_suffix_in(self._disk, self._root, layout.DRAFT_SUFFIX):
            self._disk.remove(draft)
        topics = {}
        partitions: list[tuple[bytes, int, Path]] = []
        for path in layout.tenant_entries(self._disk, self._root):
            if topic_id := layout.topic_id_of(path):
                topics[topic_id] = _Topic(path)
                partitions.extend((topic_id, *found) for found in layout.partitions_in(self._disk, path).items())
            elif path.suffix == layout.DELETED_SUFFIX:
                self._remove_renamed(path)
        return topics, partitions

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(UPKEEP_INTERVAL_S)
            cutoff_ms = self._environment.now_ms() - self._producer_expiration_ms
            async for log in in_turns(self._logs(), LOGS_PER_TURN):
                log.rest(cutoff_ms)
                self._attend_to(log)

    async def _remove_deleted(self) -> None:
        for topic_id, topic in list(self._deleted.items()):
            for log in list(topic.logs.values()):
                await log.finish_writing()
            renamed = topic.directory.with_suffix(layout.DELETED_SUFFIX)
            try:
                await finish_in_thread(partial(self._remove_directory, topic.directory, renamed))
            except OSError as error:
                _logger.error("Cannot remove %s: %s", topic.directory, error)
            else:
                del self._deleted[topic_id]

    def _move_directory(self, directory: Path, target: Path) -> None:
        self._disk.make_directory(target.parent)
        self._disk.sync_directory(target.parent.parent)
        self._disk.rename(directory, target)
        self._disk.sync_directory(target.parent)
        self._disk.sync_directory(directory.parent)

    def _remove_directory(self, directory: Path, renamed: Path) -> None:
        if self._disk.exists(directory):
            self._disk.rename(directory, renamed)
            if directory.parent != renamed.parent:
                self._disk.sync_directory(directory.parent)
        if self._disk.exists(renamed):
            self._remove_renamed(renamed)

    def _remove_renamed(self, renamed: Path) -> None:
        self._disk.sync_directory(renamed.parent)  # Or a power cut could bring back the old name, with files missing.
        self._disk.remove(renamed)
