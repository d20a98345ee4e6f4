"""Serves any stretch of the committed log to those who study it."""

from headrace_core.generated.history_pb2 import ReadHistoryRequest, ReadHistoryResponse
from metadata_quorum.log import MetadataLog

_RESPONSE_BYTES = 128 * 1024  # Of small entries, so many hold up the loop for about 10 ms.


async def read_history(request: ReadHistoryRequest, log: MetadataLog) -> ReadHistoryResponse:
    response = ReadHistoryResponse(end_offset=log.image.offset + 1, is_leader=log.raft.leading_term is not None)
    if request.HasField("offset") and 0 <= request.offset < response.end_offset:
        response.entries.extend(log.read(log.raft_index_of(request.offset), _RESPONSE_BYTES)[0])
    for entry in response.entries:
        entry.ClearField("secrets")
    return response
