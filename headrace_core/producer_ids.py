"""This process's stock of producer ids."""

import asyncio
from collections import deque
from contextlib import suppress

from headrace_core.controller_client import ControllerClient
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.controller_pb2 import AllocateProducerIdsRequest
from headrace_core.generated.metadata_pb2 import Caller
from headrace_core.rpc.methods import ALLOCATE_PRODUCER_IDS

_RESTOCK_BELOW = 500
_TIMEOUT_MS = 3000


class ProducerIds:
    """It restocks early, so that producers can start while the quorum is down. Ids left at a stop are never used."""

    def __init__(self, controller: ControllerClient, node_id: int) -> None:
        self._controller = controller
        self._request = AllocateProducerIdsRequest(caller=Caller(principal=f"Node:{node_id}"))
        self._stock: deque[int] = deque()
        self._low = asyncio.Event()
        self._restocked = asyncio.Event()

    async def take(self) -> int:
        """Like `take_now`, but it waits a while for the stock."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT_MS / 1000):
                while not self._stock:
                    self._restocked.clear()
                    await self._restocked.wait()
        return self.take_now()

    def take_now(self) -> int:
        if not self._stock:
            raise Refusal(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
        self._low.set()
        return self._stock.popleft()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            while len(self._stock) < _RESTOCK_BELOW:
                with suppress(Unavailable):
                    block = await self._controller.call(ALLOCATE_PRODUCER_IDS, self._request, _TIMEOUT_MS)
                    self._stock.extend(range(block.first_id, block.first_id + block.count))
                    self._restocked.set()
            self._low.clear()
            await self._low.wait()
