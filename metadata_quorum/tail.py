"""Streams the committed log to a service, from a snapshot if it is far behind."""

import asyncio
from contextlib import suppress

from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.controller_pb2 import TailRequest, TailResponse
from headrace_core.generated.metadata_pb2 import SealedEntry
from headrace_core.metadata.image import RESTORED
from headrace_core.metadata.snapshots import snapshot_parts
from headrace_core.metadata.versions import decode_range
from headrace_core.metadata.view import TAIL_KEEPALIVE_S
from headrace_core.rpc.transport import Link
from headrace_core.tasks import race
from metadata_quorum.log import MetadataLog

_RESPONSE_BYTES = 256 * 1024
_MAX_ENTRIES_BEHIND = 1000


async def serve_tail(link: Link[TailResponse, TailRequest], log: MetadataLog) -> None:
    """A voter that knows no leader sends no keepalive, so that its readers move to one that does."""
    request, _ = await link.receive()
    with suppress(TimeoutError):
        async with asyncio.timeout(TAIL_KEEPALIVE_S):
            await log.until(lambda: log.image.offset >= max(request.next_offset - 1, 0))
    if not log.image.cluster_id:
        raise Unavailable("this voter has no log yet")
    if request.cluster_id not in ("", log.image.cluster_id):
        raise Refusal(ErrorCode.INCONSISTENT_CLUSTER_ID, f"This is cluster {log.image.cluster_id}.")
    # The caller says nothing more, so `receive` lasts as long as it stays.
    await race(link.receive(), _send_from(link, log, request))


async def _send_from(link: Link[TailResponse, TailRequest], log: MetadataLog, request: TailRequest) -> None:
    if log.image.cluster_version > decode_range(request.versions)[-1]:
        # Every release stops at such an entry and says why. The first would misread a snapshot, and retry a refusal.
        link.send(TailResponse(entries=[SealedEntry(format_version=log.image.cluster_version)]))
        await asyncio.Event().wait()
    if log.image.offset < request.next_offset - 1:
        raise Unavailable("this voter has less of the log than its caller")
    if request.previous_hash and request.previous_hash != log.hash_before(request.next_offset):
        raise Refusal(ErrorCode.STALE_BROKER_EPOCH, RESTORED)
    far_behind = request.next_offset == 0 or log.image.offset - request.next_offset > _MAX_ENTRIES_BEHIND
    if far_behind and not request.whole_history:
        raft_index = log.raft_index + 1
        for part in snapshot_parts(log.image, _RESPONSE_BYTES):
            await _send(link, TailResponse(snapshot_part=part))
        await _send(link, TailResponse(snapshot_complete=True))
    else:
        raft_index = log.raft_index_of(request.next_offset)
    while True:
        if await _has_entry(log, raft_index):
            entries, raft_index = log.read(raft_index, _RESPONSE_BYTES)
            await _send(link, TailResponse(entries=entries))
        elif log.raft.leader_id is not None:
            await _send(link, TailResponse())


async def _has_entry(log: MetadataLog, raft_index: int) -> bool:
    try:
        async with asyncio.timeout(TAIL_KEEPALIVE_S):
            await log.until(lambda: log.raft_index >= raft_index)
    except TimeoutError:
        return False
    return True


async def _send(link: Link[TailResponse, TailRequest], response: TailResponse) -> None:
    link.send(response)
    await link.drain()
    await asyncio.sleep(0)  # A long history must not hold up the loop.
