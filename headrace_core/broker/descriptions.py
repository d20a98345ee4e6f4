"""What many brokers hold, with one call to each."""

import asyncio
from collections.abc import Sequence

from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.data_plane_pb2 import DescribeReplicasRequest, DescribeReplicasResponse
from headrace_core.metadata.image import Node
from headrace_core.rpc.methods import DESCRIBE_REPLICAS
from headrace_core.rpc.transport import Transport


async def describe_replicas(
    transport: Transport, brokers: Sequence[Node], timeout_ms: int, *, metadata_offset: int = 0
) -> dict[Node, DescribeReplicasResponse]:
    """Each broker first catches up to `metadata_offset`. One that does not answer is left out."""
    request = DescribeReplicasRequest(metadata_offset=metadata_offset)

    async def ask(broker: Node) -> DescribeReplicasResponse | None:
        try:
            answer = await transport.call(broker.address, DESCRIBE_REPLICAS, request, timeout_ms)
        except (Refusal, Unavailable):
            return None
        return answer if answer.broker_epoch == broker.epoch else None  # Or it is a successor that has yet to register.

    answers = await asyncio.gather(*map(ask, brokers))
    return {broker: answer for broker, answer in zip(brokers, answers, strict=True) if answer is not None}
