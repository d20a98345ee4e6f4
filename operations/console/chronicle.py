"""The latest part of the metadata history, in words, and who may read which line."""

import asyncio
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.history_pb2 import ReadHistoryRequest
from headrace_core.history.events import Decision, Event, Narrator
from headrace_core.history.reader import parse
from headrace_core.metadata.image import INTERNAL_TENANT, Topic
from headrace_core.metadata.tenants import DEFAULT_TENANT
from headrace_core.rpc.methods import READ_HISTORY
from headrace_core.security.acls import Operation, Resource
from headrace_core.services import Services
from headrace_core.tasks import in_turns
from operations.console.viewer import Viewer

MAX_LINES = 50_000
_MAX_CHARACTERS = 1000
_EVENTS_PER_TURN = 100
_CALL_TIMEOUT_MS = 2000
_PAUSE_S = 0.2
_NEAR_ENTRIES = 100
_WAIT_IF_NEAR_S = 2.0
_WAIT_IF_FAR_S = 0.2
_NEED_DESCRIBE_CONFIGS = ("topic_configured", "broker_configured", "quota_set", "quota_removed")
# As a gateway words it, with the id's `repr`. A failure's message may precede that, and can quote the id as well.
_RESET = re.compile(r"""offsets of the group ('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*") reset to [^'"]*\Z""")


@dataclass(frozen=True, slots=True)
class Line:
    offset: int
    decision: Decision
    kind: str
    text: str
    settings: str
    """Of a topic that it creates. They are apart from the text, which tables are sorted and searched by."""
    group: str | None
    """Whose offsets it resets."""
    tenant: str | None
    topic: str
    """Without its tenant. Empty if it is about none."""
    partition: int | None
    is_imposed: bool
    cause: str
    words: str
    """What anybody who may read the line can search for, in lower case."""


class Chronicle:
    """It reads the log from its start, once, since a line says what a record changed and not only what it set."""

    def __init__(self, services: Services) -> None:
        self.lines = deque[Line](maxlen=MAX_LINES)
        self._services = services
        self._narrator = Narrator()
        self._next_offset = 0
        self._has_advanced = asyncio.Event()
        self._changes: dict[tuple[str | None, str], dict[int, Line]] = {}  # By tenant and topic, then by partition.
        self._decision: Decision | None = None
        self._cause = ""

    def last_change(self, topic: Topic, index: int) -> Line | None:
        return self._changes.get((topic.tenant, topic.name), {}).get(index)

    async def catch_up(self, offset: int) -> bool:
        """Waits a moment, and returns whether it has read that far."""
        with suppress(TimeoutError):
            async with asyncio.timeout(
                _WAIT_IF_NEAR_S if offset - self._next_offset < _NEAR_ENTRIES else _WAIT_IF_FAR_S
            ):
                while self._next_offset <= offset:
                    self._has_advanced.clear()
                    await self._has_advanced.wait()
        return self._next_offset > offset

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await self._services.view.until(lambda image: image.offset >= self._next_offset)
            for address in self._services.controller.voters:
                if await self._read_on(address):
                    break
            else:
                await asyncio.sleep(_PAUSE_S)

    async def _read_on(self, address: str) -> bool:
        request, transport = ReadHistoryRequest(offset=self._next_offset), self._services.controller.transport
        try:
            response = await transport.call(address, READ_HISTORY, request, _CALL_TIMEOUT_MS)
        except (Refusal, Unavailable):
            return False
        if not (entries := [each for each in map(parse, response.entries) if each.offset >= self._next_offset]):
            return False
        async for event in in_turns(self._narrator.narrate(entries), _EVENTS_PER_TURN):
            self._add(event)
        self._next_offset = entries[-1].offset + 1
        self._has_advanced.set()
        await asyncio.sleep(0)
        return True

    def _add(self, event: Event) -> None:
        if (decision := event.decision) is not self._decision:
            node = "" if decision.node_id is None else f", node {decision.node_id}"
            self._decision, self._cause = decision, decision.cause.replace("_", " ") + node
        topic, text, settings = (event.topic or "").rpartition("/")[2], event.text, ""
        reset = _RESET.search(text) if event.kind == "action_noted" else None
        if len(text) > _MAX_CHARACTERS:
            text = text[:_MAX_CHARACTERS] + "\N{HORIZONTAL ELLIPSIS}"
        if event.kind == "topic_created":
            text, _, settings = text.partition("; ")
        subject = topic if event.partition is None else f"{topic}/{event.partition}"
        line = Line(
            *(event.offset, decision, event.kind, text, settings, _unescaped(reset[1][1:-1]) if reset else None),
            *(event.tenant, topic, event.partition, event.is_imposed),
            cause=self._cause,
            words=f"{subject} {text} {self._cause}".lower(),
        )
        self.lines.append(line)
        if event.partition is not None:
            self._changes.setdefault((event.tenant, topic), {})[event.partition] = line
        elif event.kind == "topic_deleted":
            self._changes.pop((event.tenant, topic), None)


def _unescaped(text: str) -> str:
    return text.encode("ascii", "backslashreplace").decode("unicode_escape", "replace")


def may_read(viewer: Viewer, line: Line) -> bool:
    """For a viewer who may describe the cluster. Even an operator is not told what goes on inside another tenant."""
    needs = Operation.DESCRIBE_CONFIGS if line.kind in _NEED_DESCRIBE_CONFIGS else Operation.DESCRIBE
    if line.is_imposed or line.tenant in (None, INTERNAL_TENANT):
        return viewer.is_operator and viewer.may(needs, Resource.CLUSTER)
    if line.tenant != viewer.tenant:
        return False
    if line.group is not None and not viewer.may(Operation.DESCRIBE, Resource.GROUP, line.group):
        return False
    return viewer.may(needs, Resource.TOPIC, line.topic) if line.topic else viewer.may(needs, Resource.CLUSTER)


def text_for(viewer: Viewer, line: Line) -> str:
    shows_settings = line.settings and viewer.may(Operation.DESCRIBE_CONFIGS, Resource.TOPIC, line.topic)
    return f"{line.text}; {line.settings}" if shows_settings else line.text


def actor_for(viewer: Viewer, decision: Decision) -> str:
    """The user whose first request made an internal topic may be of any tenant."""
    caller = decision.envelope.caller
    if not caller.principal.startswith("User:"):
        return caller.principal if viewer.is_operator else "the cluster"
    if caller.tenant == viewer.tenant:
        return caller.principal
    return "an operator" if caller.tenant == DEFAULT_TENANT else "a client"
