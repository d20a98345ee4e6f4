"""The metadata log on one voter: entries committed through Raft, and the image that they add up to."""

import asyncio
import logging
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from pathlib import Path

from headrace_core.environment import Environment
from headrace_core.generated.metadata_pb2 import Envelope, MetadataRecord, SealedEntry
from headrace_core.generated.raft_pb2 import RaftMessage
from headrace_core.metadata.entries import apply_entry, seal, unseal
from headrace_core.metadata.snapshots import group_by_size, take_snapshot
from headrace_core.settings import Settings
from metadata_quorum.checkpoint import load_checkpoint, save_checkpoint
from metadata_quorum.raft import RaftNode

_ENTRY_BYTES = 256 * 1024
_CHECKPOINT_EVERY_BYTES = 1024 * 1024
_ENTRY_OVERHEAD_BYTES = 1024  # Replaying an entry takes about as long as replaying this much content.

log = logging.getLogger(__name__)


class MetadataLog:
    def __init__(
        self,
        settings: Settings,
        directory: Path,
        environment: Environment,
        send: Callable[[int, RaftMessage], None],
    ) -> None:
        self._disk = environment.disk
        self._checkpoint_path = directory / "checkpoint"
        self._versions = settings.cluster_versions
        self.image, self.raft_index = load_checkpoint(self._disk, self._checkpoint_path, self._versions[-1])
        self._bytes_since_checkpoint = 0
        self._changed = asyncio.Event()
        self.raft = RaftNode(
            voter_id=settings.node_id,
            voter_ids=list(settings.voters),
            directory=directory,
            environment=environment,
            applied_index=self.raft_index,
            send=send,
            apply=self._apply,
            on_leadership=self._changed.set,
        )

    async def run(self) -> None:
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.raft.run())
            while True:
                await self.until(lambda: self._bytes_since_checkpoint >= _CHECKPOINT_EVERY_BYTES)
                await self._checkpoint()

    async def until(self, holds: Callable[[], bool]) -> None:
        """Waits for a condition on the image or on who leads."""
        while not holds():
            self._changed.clear()
            await self._changed.wait()

    async def commit(self, term: int, envelope: Envelope, records: list[MetadataRecord]) -> None:
        """Returns once the records are in the image. Only one commit may be under way. Raises `NotLeader`."""
        for group in group_by_size(records, _ENTRY_BYTES):
            await self.raft.propose(term, seal(self.image, envelope, group).SerializeToString())

    def read(self, raft_index: int, max_bytes: int) -> tuple[list[SealedEntry], int]:
        """Applied entries from `raft_index` on, and the Raft index to read from next."""
        commands = self.raft.read(raft_index, max_bytes)
        next_index = commands[-1][0] + 1 if commands else raft_index
        return [SealedEntry.FromString(command) for _, command in commands], next_index

    def raft_index_of(self, offset: int) -> int:
        """Where to read the entry at `offset` from. It must be applied, or be the next one."""

        def offset_at(raft_index: int) -> int:
            entries, _ = self.read(raft_index, 0)
            return unseal(entries[0]).offset

        return bisect_left(range(self.raft_index + 1), offset, lo=1, key=offset_at)

    def hash_before(self, offset: int) -> bytes:
        """That of the entry before `offset`, which must be applied or be the next one."""
        if offset > self.image.offset:
            return self.image.entry_hash
        entries, _ = self.read(self.raft_index_of(offset), 0)
        return unseal(entries[0]).previous_hash

    def _apply(self, raft_index: int, command: bytes) -> None:
        self.image, _ = apply_entry(self.image, SealedEntry.FromString(command), self._versions)
        self.raft_index = raft_index
        self._bytes_since_checkpoint += len(command) + _ENTRY_OVERHEAD_BYTES
        self._changed.set()

    async def _checkpoint(self) -> None:
        image, raft_index, self._bytes_since_checkpoint = self.image, self.raft_index, 0
        snapshot = await take_snapshot(image)
        save = partial(save_checkpoint, self._disk, self._checkpoint_path, self._versions[-1], snapshot, raft_index)
        try:
            await asyncio.get_running_loop().run_in_executor(None, save)
        except OSError as error:  # The previous one still holds.
            log.error("Cannot save %s: %s.", self._checkpoint_path, error.strerror)
