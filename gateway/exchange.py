"""What a handler is given: the exchange through which it answers one request."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any, Final

from opentelemetry.trace import Span

from gateway.protocol.generated.api_keys import ApiKey
from gateway.protocol.header import RequestHeader
from gateway.protocol.message import Response, write_response
from gateway.protocol.reader import Reader
from gateway.session import Session
from headrace_core.buffers import Chunk
from headrace_core.clocks import monotonic_s
from headrace_core.generated.metadata_pb2 import Caller

_DELAY_FIELD: Final = "throttle_time_ms"


class Exchange:
    """One request, and its place in the line of responses. It is settled exactly once."""

    def __init__(
        self, session: Session, number: int, header: RequestHeader, size: int, on_settled: Callable[[], None]
    ) -> None:
        self.session: Final = session
        self.number: Final = number
        self.header: Final = header
        self.version = header.api_version
        self.size: Final = size
        self.response: list[Chunk] | None = None
        self.reason_to_close: str | None = None
        self.opened_s: Final = monotonic_s()
        self._on_settled: Final = on_settled
        self._spans: list[Span] | None = None

    def caller(self) -> Caller:
        session = self.session
        return Caller(
            principal=session.principal,
            tenant=session.tenant,
            client_id=self.header.client_id[:256],  # Enough to tell clients apart in a log that is kept for ever.
            source_address=session.source_address,
        )

    def answer(self, response: Response) -> None:
        throttle = self.session.throttle
        if throttle.is_held and _DELAY_FIELD in response.FIELDS:
            setattr(response, _DELAY_FIELD, math.ceil(throttle.remaining_s() * 1000))
        writer = write_response(self.header.correlation_id, response, self.version)
        if writer.error_codes is not None:
            for code in writer.error_codes:
                self.session.cluster.tallies.note_error(self.header.api_key, code)
        self._settle(writer.frame())

    def answer_bare(self, body: bytes) -> None:
        self._settle([len(body).to_bytes(4) + body])

    def stay_silent(self) -> None:
        self._settle([])

    def hang_up(self, reason: str) -> None:
        self.reason_to_close = reason
        self.stay_silent()

    def end_once_sent(self, span: Span) -> None:
        self._spans = [*(self._spans or []), span]

    def end_spans(self) -> None:
        """The response has left, or never will."""
        while self._spans:
            self._spans.pop().end()

    def _settle(self, response: list[Chunk]) -> None:
        self.response = response
        self.session.cluster.tallies.note_request(self.header.api_key, monotonic_s() - self.opened_s)
        self._on_settled()


class InnerExchange(Exchange):
    """For a request that the gateway has made on a client's behalf. Its response is not encoded."""

    def __init__(self, session: Session, header: RequestHeader, size: int) -> None:
        super().__init__(session, 0, header, size, lambda: None)
        self.outcome: Final[asyncio.Future[Response]] = asyncio.get_running_loop().create_future()

    def answer(self, response: Response) -> None:
        self.end_spans()
        if not self.outcome.done():
            self.outcome.set_result(response)


class Api:
    """One row of the dispatch table.

    `handle` is usually `async` and returns the response. It starts once every earlier request of the connection has
    been answered, and no later one starts until it ends. A `pipelined` handler does not wait for earlier requests,
    settles its exchange whenever it can, and returns a coroutine only if later requests must wait for that.
    """

    def __init__(
        self,
        key: ApiKey,
        versions: range,
        flexible_from: int,
        read: Callable[[Reader, int], Any],
        handle: Callable[[Any, Exchange], Coroutine[Any, Any, Response | None] | None],
        *,
        pipelined: bool = False,
        advertised_from: int | None = None,
    ) -> None:
        self.key: Final = key
        self.min_version: Final = versions.start
        self.max_version: Final = versions.stop - 1
        self.advertised_from: Final = versions.start if advertised_from is None else advertised_from
        self.flexible_from: Final = flexible_from
        self.read: Final = read
        self.handle: Final = handle
        self.pipelined: Final = pipelined
