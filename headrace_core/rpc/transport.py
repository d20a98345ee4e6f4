"""How one service calls another, whatever carries the call: gRPC, the record lane, a direct call or a simulation."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from google.protobuf.message import Message

from headrace_core.buffers import Chunk, Slice

MAX_MESSAGE_BYTES = 256 * 1024 * 1024
"""With its records. The settings keep every request and every fetch well below this."""
SEND_QUEUE_BYTES = 4 * 1024 * 1024

Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", bound=Message)
Sent = TypeVar("Sent", bound=Message, contravariant=True)
Received = TypeVar("Received", bound=Message, covariant=True)


@dataclass(frozen=True)
class Unary(Generic[Request, Response]):
    """A gRPC method of `proto/` with one request and one response."""

    path: str
    request: type[Request]
    response: type[Response]


@dataclass(frozen=True)
class Streaming(Generic[Request, Response]):
    """A gRPC method of `proto/` that streams both ways."""

    path: str
    request: type[Request]
    response: type[Response]
    carries_records: bool = False
    """Both of its messages have the field `bytes records`, and it may travel on the record lane."""


class Link(Protocol[Sent, Received]):
    """One end of a streaming call. Messages arrive in order and at most once; a broken link loses those in flight."""

    def send(self, message: Sent, records: list[Chunk] | None = None) -> None:
        """Queues a message, which the caller must not change afterwards. On a broken link it does nothing."""

    async def drain(self) -> None:
        """Waits until the send queue has room or the link is broken. A sender that can outrun its peer calls this."""

    async def receive(self) -> tuple[Received, Slice]:
        """The next message and its record bytes. Raises the handler's `Refusal`, or `Unavailable` once broken.

        Cancelling it may break the link.
        """

    async def receive_unhandled(self, handle: Callable[[Received, Slice], bool]) -> tuple[Received, Slice]:
        """Offers each message to `handle`, and returns the first that it declines. It also raises what `handle` does.

        That lets a link with a socket of its own handle a message as it arrives, with no task to wake. Only one task
        may receive at a time, and `handle` must not cancel it.
        """
        while handle(*(received := await self.receive())):
            pass
        return received

    def close(self) -> None:
        """Breaks the link. Messages that are still queued may be lost."""


class Transport(Protocol):
    """Reaches processes by their internal address, `host:port`."""

    async def call(self, address: str, method: Unary[Request, Response], request: Request, timeout_ms: int) -> Response:
        """Raises the handler's `Refusal`, or `Unavailable`."""

    async def open(self, address: str, method: Streaming[Request, Response]) -> Link[Request, Response]:
        """Raises `Unavailable`, though some transports report an absent peer only at the first `receive`."""

    async def refuses_connections(self, address: str) -> bool:
        """Whether the host answers that nothing listens there, which proves that the process is gone."""


class Routes:
    """The methods that one process serves. A link closes when its handler returns."""

    def __init__(self) -> None:
        self.unary: dict[Unary[Any, Any], Callable[[Any], Awaitable[Any]]] = {}
        self.streaming: dict[Streaming[Any, Any], Callable[[Link[Any, Any]], Awaitable[None]]] = {}

    def add_unary(self, method: Unary[Request, Response], handle: Callable[[Request], Awaitable[Response]]) -> None:
        self.unary[method] = handle

    def add_streaming(
        self, method: Streaming[Request, Response], handle: Callable[[Link[Response, Request]], Awaitable[None]]
    ) -> None:
        self.streaming[method] = handle
