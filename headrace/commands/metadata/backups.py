"""What `headrace metadata backup` does."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from headrace.cli.output import say
from headrace.clients.cluster import ClusterClient
from headrace.errors import CommandFailed
from headrace_core.directory import METADATA_DIRECTORY, locked
from headrace_core.disk import LocalDisk
from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.controller_pb2 import TailRequest
from headrace_core.generated.metadata_pb2 import SealedEntry
from headrace_core.metadata.versions import SUPPORTED, encode_range
from headrace_core.rpc.methods import TAIL
from metadata_quorum.raft import committed_commands
from metadata_quorum.restore.backup import Backup, BackupWriter, BadBackup
from metadata_quorum.restore.findings import describe_time

_SILENCE_S = 5


async def save_from_quorum(client: ClusterClient, path: Path) -> None:
    with _writing(path) as writer:
        async for entry in _history(client, client.image.offset + 1):
            writer.add(entry.SerializeToString())


def save_from_directory(directory: Path, path: Path) -> None:
    if not (directory / METADATA_DIRECTORY).is_dir():
        raise CommandFailed(f"{directory} is not the directory of a controller.")
    with locked(directory), _writing(path) as writer:
        for command in committed_commands(LocalDisk(), directory / METADATA_DIRECTORY):
            writer.add(command)


def describe_backup(backup: Backup) -> str:
    image = backup.image
    return f"cluster {image.cluster_id} up to metadata offset {image.offset}, of {describe_time(backup.time_ms)}"


def facts_of(backup: Backup) -> dict[str, object]:
    return {"cluster_id": backup.image.cluster_id, "offset": backup.image.offset, "time_ms": backup.time_ms}


async def _history(client: ClusterClient, count: int) -> AsyncIterator[SealedEntry]:
    """At least so many entries. If a voter fails, the next one goes on from there."""
    request = TailRequest(cluster_id=client.image.cluster_id, whole_history=True, versions=encode_range(SUPPORTED))
    for address in client.voters:
        with suppress(Unavailable, Refusal, TimeoutError), closing(await client.transport.open(address, TAIL)) as link:
            link.send(TailRequest.FromString(request.SerializeToString()))
            while request.next_offset < count:
                async with asyncio.timeout(_SILENCE_S):
                    response, _ = await link.receive()
                for entry in response.entries:
                    yield entry
                request.next_offset += len(response.entries)
            return
    raise CommandFailed(f"No controller sends the metadata from offset {request.next_offset} on.")


@contextmanager
def _writing(path: Path) -> Iterator[BackupWriter]:
    """The file takes its name only once it has been synced, read back and replayed."""
    draft = path.parent / f"{path.name}.{os.getpid()}.tmp"
    try:
        draft.touch(mode=0o600)  # It holds the hashes of passwords.
        with draft.open("w+b") as file:
            yield (writer := BackupWriter(file))
            writer.finish()
            os.fsync(file.fileno())
            backup = Backup(file)
        draft.replace(path)
        LocalDisk().sync_directory(path.parent)
    except OSError as error:
        raise CommandFailed(f"Cannot write {path}: {error.strerror}.") from None
    except BadBackup as reason:
        raise CommandFailed(f"The backup {reason}, so it was not saved.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
    say(f"Saved {describe_backup(backup)}.", saved=path, **facts_of(backup))
