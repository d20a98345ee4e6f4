"""The metadata history: what changed, who changed it, and why."""

from functools import partial

from aiohttp import web

from headrace_core.security.acls import Operation, Resource
from headrace_core.tasks import in_turns
from operations.console.census import PER_TURN
from operations.console.chronicle import MAX_LINES, Line, actor_for, may_read, text_for
from operations.console.pages.partitions import catch_up_on_history
from operations.console.tables import Column, tabulate
from operations.console.visit import Visit

_COLUMNS = [
    Column("Time (UTC)", "offset"),
    Column("Subject", "topic"),
    Column("Change", "text"),
    Column("Cause", "cause"),
    Column("By"),
]


async def show(visit: Visit) -> web.Response:
    viewer, topic = visit.viewer, visit.text("topic")
    viewer.require(Operation.DESCRIBE, Resource.CLUSTER)
    await catch_up_on_history(visit)
    lines, verdicts, shown = list(visit.console.chronicle.lines), dict[tuple[object, ...], bool](), []
    async for line in in_turns(reversed(lines), 4 * PER_TURN):
        if (verdict := verdicts.get(key := (line.kind, line.tenant, line.topic, line.group, line.is_imposed))) is None:
            verdict = verdicts[key] = may_read(viewer, line) and topic in ("", line.topic)
        if verdict:
            shown.append(line)
    extra_words: dict[int, str] = {}  # By offset.

    def words_of(line: Line) -> str:
        if line.offset not in extra_words:
            reason = line.decision.envelope.reason if viewer.is_operator else ""
            extra_words[line.offset] = f" {actor_for(viewer, line.decision)} {reason}"
        return line.words + extra_words[line.offset]

    return visit.render(
        "history",
        lines=await tabulate(visit, shown, _COLUMNS, words_of, "-offset"),
        text_of=partial(text_for, viewer),
        actor_of=partial(actor_for, viewer),
        most=MAX_LINES,
    )
