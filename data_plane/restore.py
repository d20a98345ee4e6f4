"""A broker's part in the restore of the quorum: it says what it holds, and deletes nothing on the quorum's word."""

import asyncio
import logging
from contextlib import suppress

from data_plane.image_copy import ImageCopies
from data_plane.log import LogStore, PartitionLog, layout
from headrace_core.controller_client import ControllerClient
from headrace_core.errors import CannotStart, Unavailable
from headrace_core.generated.controller_pb2 import FoundLog, ReportLogsRequest
from headrace_core.metadata.image import MetadataImage, PartitionKey
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.methods import REPORT_LOGS
from headrace_core.settings import Settings

_CALL_TIMEOUT_MS = 5000
_REPEAT_AFTER_MS = 1000

log = logging.getLogger(__name__)


async def report_logs(
    settings: Settings, store: LogStore, copies: ImageCopies, view: MetadataView, controller: ControllerClient
) -> None:
    """Runs until it is cancelled, which must be before the broker serves."""
    while True:
        await view.until(lambda image: image.pending_restore is not None)
        log.info("The quorum was restored from a backup, and waits to hear what its brokers hold.")
        request = ReportLogsRequest(
            broker_id=settings.node_id,
            address=settings.address,
            rack=settings.broker_rack,
            copy=await copies.load(),
            logs=[_describe(*each) for each in store.by_key().items()],
        )
        while view.image.pending_restore is not None:
            with suppress(Unavailable):
                await controller.call(REPORT_LOGS, request, _CALL_TIMEOUT_MS)
            await asyncio.sleep(_REPEAT_AFTER_MS / 1000)


async def set_strays_aside(broker_id: int, store: LogStore, copies: ImageCopies, image: MetadataImage) -> None:
    """At the first start since a restore, a log that is not assigned may be one that the quorum has never heard of.

    Otherwise it has been deleted or moved, and `Assignments` removes it. The next copy must be saved only after this.
    """
    strays = [key for key in store.by_key() if not _is_assigned(image, key, broker_id)]
    if not strays or image.epoch_base == 0 or (await copies.load()).epoch_base == image.epoch_base:
        return
    for key in strays:
        try:
            log.warning("The restored quorum has no use for a log, which is now in %s.", await store.set_aside(key))
        except OSError as error:
            raise CannotStart(f"A log that the restored quorum does not know cannot be set aside: {error}.") from None


def _is_assigned(image: MetadataImage, key: PartitionKey, broker_id: int) -> bool:
    partition = image.partition(*key)
    return partition is not None and broker_id in partition.replicas


def _describe(key: PartitionKey, found: PartitionLog) -> FoundLog:
    tenant, topic_name = layout.names_in(found.state.directory)
    producers = found.state.producers
    return FoundLog(
        tenant=tenant,
        topic_id=key[0],
        topic_name=topic_name,
        partition=key[1],
        last_epoch=found.last_epoch,
        end_offset=found.end_offset,
        highest_producer_id=max([producers.highest_forgotten_id, *producers.by_id]),
    )
