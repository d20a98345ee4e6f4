"""Calls to whichever controller leads the quorum."""

import asyncio
from collections.abc import Mapping, Sequence

from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.controller_pb2 import DescribeVersionsRequest
from headrace_core.metadata.versions import decode_range
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.methods import DESCRIBE_VERSIONS
from headrace_core.rpc.transport import Request, Response, Transport, Unary

PAUSE_BETWEEN_ROUNDS_S = 0.05
_ATTEMPT_TIMEOUT_MS = 2000
_PROPAGATION_TIMEOUT_MS = 5000
_SURVEY_TIMEOUT_MS = 1000  # A leader asks its voters within one attempt of its own caller.


class ControllerClient:
    """It tries the voters in turn, and repeats a call freely: every method of the controller allows that."""

    def __init__(self, transport: Transport, voters: Sequence[str]) -> None:
        self.transport = transport
        self._voters = list(voters)

    @property
    def voters(self) -> list[str]:
        """Their addresses, the likeliest leader first."""
        return list(self._voters)

    def prefer(self, address: str) -> None:
        self._voters.sort(key=lambda voter: voter != address)

    def avoid(self, address: str) -> None:
        self._voters.sort(key=lambda voter: voter == address)

    async def call(self, method: Unary[Request, Response], request: Request, timeout_ms: int) -> Response:
        """Waits out an election. Raises the leader's `Refusal`, or `Unavailable` with the outcome unknown."""
        try:
            async with asyncio.timeout(timeout_ms / 1000):
                while True:
                    try:
                        return await self.call_once(method, request, _ATTEMPT_TIMEOUT_MS)
                    except Unavailable:
                        await asyncio.sleep(PAUSE_BETWEEN_ROUNDS_S)
        except TimeoutError:
            raise Unavailable(f"no controller answered within {timeout_ms} ms") from None

    async def decide(
        self, method: Unary[Request, Response], request: Request, timeout_ms: int, view: MetadataView
    ) -> Response:
        """Like `call`, but it returns only once `view` shows what was decided."""
        response = await self.call(method, request, timeout_ms)
        if not await view.reach(getattr(response, "metadata_offset", -1), _PROPAGATION_TIMEOUT_MS):
            raise Unavailable("the metadata has not reached this process")
        return response

    async def has_lost_quorum(self) -> bool:
        """Whether the processes of most voters are gone."""
        gone = await asyncio.gather(*map(self.transport.refuses_connections, self._voters))
        return 2 * sum(gone) > len(gone)

    async def call_once(self, method: Unary[Request, Response], request: Request, timeout_ms: int) -> Response:
        """Asks each voter at most once, for at most `timeout_ms`."""
        for address in self.voters:
            try:
                response = await self.transport.call(address, method, request, timeout_ms)
            except Unavailable:
                self.avoid(address)
            except Refusal as refusal:
                if refusal.code != ErrorCode.NOT_CONTROLLER:
                    raise
            else:
                self.prefer(address)
                return response
        raise Unavailable("the quorum has no leader within reach")


async def ask_for_versions(transport: Transport, voters: Mapping[int, str]) -> dict[int, range | None]:
    """What each voter supports. None if it is down, or of the first release, which does not know the call."""

    async def ask(address: str) -> range | None:
        try:
            response = await transport.call(address, DESCRIBE_VERSIONS, DescribeVersionsRequest(), _SURVEY_TIMEOUT_MS)
        except Unavailable:
            return None
        return decode_range(response.supported)

    return dict(zip(voters, await asyncio.gather(*map(ask, voters.values())), strict=True))
