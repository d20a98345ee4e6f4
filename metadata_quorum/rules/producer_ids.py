"""Hands out blocks of producer ids. No id is ever in two blocks."""

from headrace_core.generated.metadata_pb2 import MetadataRecord, ProducerIdsAllocated
from headrace_core.metadata.image import MetadataImage
from metadata_quorum.rules.decision import Decision

BLOCK_SIZE = 1000


def decide_allocate(image: MetadataImage) -> Decision[range]:
    block = range(image.next_producer_id, image.next_producer_id + BLOCK_SIZE)
    return Decision([MetadataRecord(producer_ids_allocated=ProducerIdsAllocated(next_id=block.stop))], block)
