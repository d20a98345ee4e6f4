"""The canary's record, on the paths to the brokers that this gateway's clients use."""

import asyncio
import time
from contextlib import suppress

from gateway.cluster import Cluster
from headrace_core.broker.interface import Broker, Read
from headrace_core.broker.writes import Write
from headrace_core.buffers import Slice, join_chunks
from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.gateway_pb2 import CanaryRecord, ProbeRequest, ProbeResponse
from headrace_core.records.batch import Batch, split_batches
from headrace_core.records.walk import Records, encode_record

_TIMEOUT_S = 2


async def probe(cluster: Cluster, request: ProbeRequest) -> ProbeResponse:
    response, key = ProbeResponse(), (request.topic_id, request.partition)
    partition = cluster.view.image.partition(*key)
    if partition is None or (broker := cluster.brokers.get(partition.leader)) is None:
        return response
    batch = Batch.plain([encode_record(0, None, request.value)], cluster.now_ms())
    write, began_s = Write(key, partition.leader_epoch, batch), time.monotonic()
    with suppress(TimeoutError, Unavailable):
        async with asyncio.timeout(_TIMEOUT_S):
            broker.append(write)
            if isinstance(offset := await write.outcome, Refusal):
                return response
            response.written.CopyFrom(CanaryRecord(offset=offset, value=request.value))
            if await _value_at(broker, write, offset) == request.value:
                response.duration_s = time.monotonic() - began_s
            if request.HasField("earlier"):
                found = await _value_at(broker, write, min(request.earlier.offset, offset))
                response.has_lost_earlier = found not in (None, request.earlier.value)
    return response


async def _value_at(broker: Broker, beside: Write, offset: int) -> bytes | None:
    """None if it cannot be read. Each of the canary's batches has one record."""
    read = Read(beside.topic_id, beside.partition, beside.leader_epoch, offset, 1)
    await broker.read([read], 0, 0, 1)
    batches = split_batches(Slice.copy_of(join_chunks([read.records])))
    return records.value() if batches and (records := Records(batches[0])).advance() else None
