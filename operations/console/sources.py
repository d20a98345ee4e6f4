"""What pages ask of other services. None waits long: a page shows what has come, and says what has not."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from headrace_core.broker.ends import find_ends
from headrace_core.coordinator.client import ShardClient
from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.controller_pb2 import DescribeQuorumRequest, DescribeQuorumResponse
from headrace_core.generated.data_plane_pb2 import Landmark
from headrace_core.generated.groups_pb2 import GroupCall, GroupReply
from headrace_core.generated.operations_pb2 import ReportRequest, ReportResponse
from headrace_core.metadata.image import PartitionKey
from headrace_core.operations_client import ask_operations
from headrace_core.rpc.methods import DESCRIBE_QUORUM, REPORT
from headrace_core.services import Services

_PATIENCE_S = 2.0
_QUORUM_ATTEMPT_MS = 1000
_PARTITIONS_PER_CALL = 500

_Answer = TypeVar("_Answer")


class Sources:
    """For one page."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self.gaps: dict[str, None] = {}
        """Sentences about what the page lacks."""
        self.lacks_monitor = False

    def note_gap(self, sentence: str) -> None:
        self.gaps[sentence] = None

    async def report(self, **wishes: Any) -> ReportResponse:
        """An empty one if the monitor is off or away."""
        transport, image = self._services.controller.transport, self._services.view.image
        try:
            async with asyncio.timeout(_PATIENCE_S):
                return await ask_operations(transport, image, REPORT, ReportRequest(**wishes))
        except (Refusal, TimeoutError) as error:
            self.note_gap(f"{str(error) or 'The monitor does not answer.'} Traffic and trends come from it.")
            self.lacks_monitor = True
            return ReportResponse()

    async def quorum(self) -> DescribeQuorumResponse | None:
        controller = self._services.controller
        return await _if_in_time(controller.call_once(DESCRIBE_QUORUM, DescribeQuorumRequest(), _QUORUM_ATTEMPT_MS))

    async def ask_group(self, call: GroupCall) -> GroupReply:
        """Raises a `Refusal`."""
        groups = self._services.groups
        shard = groups.shard_of(call.tenant, call.group_id)
        return GroupReply.FromString(await groups.call(shard, call.SerializeToString()))

    async def ask_shards(self, shards: ShardClient, body: bytes, parse: Callable[[bytes], _Answer]) -> list[_Answer]:
        replies = await asyncio.gather(*(_if_in_time(shards.call(each, body)) for each in shards.all_shards()))
        if None in replies:
            self.note_gap(f"A {shards.kind.role} does not answer, so this page may be incomplete.")
        return [parse(each) for each in replies if each is not None]

    async def offsets(
        self, keys: Sequence[PartitionKey], landmark: "Landmark.ValueType" = Landmark.LANDMARK_LATEST
    ) -> dict[PartitionKey, int]:
        """A partition whose leader does not answer is left out."""
        found: dict[PartitionKey, int] = {}
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_S):
                for first in range(0, len(keys), _PARTITIONS_PER_CALL):
                    share = keys[first : first + _PARTITIONS_PER_CALL]
                    found |= await find_ends(share, self._services.view.image, self._services.brokers, landmark)
                    await asyncio.sleep(0)
        return found


async def _if_in_time(work: Awaitable[_Answer]) -> _Answer | None:
    with suppress(Refusal, Unavailable, TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            return await work
    return None
