"""Changes take two steps. The first shows exactly what would be done, and the second does that, once."""

from typing import Any, NamedTuple
from urllib.parse import urlencode

from aiohttp import web

from headrace_core.dotted import INT32_MAX, INT64_MAX
from headrace_core.errors import Refusal
from headrace_core.generated.console_pb2 import PlanResetRequest, ResetOffsetsRequest, Visitor, WriteRecordRequest
from headrace_core.generated.groups_pb2 import FetchOffsets, GroupCall
from headrace_core.rpc.methods import PLAN_RESET, RESET_OFFSETS, WRITE_RECORD
from headrace_core.security.acls import Operation, Resource
from operations.console.console import Change
from operations.console.formats import moment, parse_time
from operations.console.problems import Problem
from operations.console.visit import Visit, parse_number, see_other

_SHOWN_MOVES = 100


class Move(NamedTuple):
    partition: int
    old: int
    new: int


async def show_produce_form(visit: Visit) -> web.Response:
    topic = visit.topic()
    visit.viewer.require(Operation.WRITE, Resource.TOPIC, topic.name)
    return visit.render("produce", topic=topic, problem=None)


async def propose_record(visit: Visit) -> web.Response:
    topic, gateways = visit.topic(), visit.console.gateways
    # A browser sends every line break as CR LF, whatever was typed.
    key, value = visit.raw_text("key"), None if visit.text("is_null") else visit.raw_text("value").replace("\r\n", "\n")
    request = WriteRecordRequest(
        topic=topic.name, key=key.encode() or None, value=None if value is None else value.encode()
    )
    try:
        if (partition := visit.number("partition", most=len(topic.partitions) - 1)) is not None:
            request.partition = partition
        await gateways.ask(
            WRITE_RECORD, _merged(request, WriteRecordRequest(visitor=visit.visitor, validate_only=True))
        )
    except (Problem, Refusal) as error:
        problem = Problem.of(error)
        return visit.render("produce", problem.status, topic=topic, problem=problem)

    async def make(visitor: Visitor) -> str:
        stored = await gateways.change(WRITE_RECORD, _merged(request, WriteRecordRequest(visitor=visitor)))
        query = {"partitions": stored.partition, "from": "offset", "at": stored.offset, "done": "written"}
        return f"/topics/{topic.name}/messages?{urlencode(query)}"

    return _ask(
        visit, "confirm_record", Change(visit.browser_id, make), topic=topic, key=key, value=value, partition=partition
    )


async def propose_reset(visit: Visit) -> web.Response:
    group_id, topic_name, gateways = visit.raw_text("id"), visit.text("topic"), visit.console.gateways
    wish = PlanResetRequest(visitor=visit.visitor, group_id=group_id, topic=topic_name)
    if (partition := visit.number("partition", most=INT32_MAX)) is not None:
        wish.partition = partition
    target = _set_target(visit, wish)
    plan = await gateways.ask(PLAN_RESET, wish)
    call = GroupCall(tenant=visit.viewer.tenant, group_id=group_id, generation=-1, fetch_offsets=FetchOffsets())
    old = {
        each.partition: each.offset
        for each in (await visit.sources.ask_group(call)).offsets
        if each.topic_id == plan.topic_id
    }
    moves = [Move(index, old.get(index, -1), plan.offsets[index]) for index in sorted(plan.offsets)[:_SHOWN_MOVES]]

    async def make(visitor: Visitor) -> str:
        request = ResetOffsetsRequest(visitor=visitor, group_id=group_id, topic=topic_name, plan=plan, target=target)
        await gateways.change(RESET_OFFSETS, request)
        return f"/group?{urlencode({'id': group_id, 'done': 'reset'})}"

    values = {"group_id": group_id, "topic_name": topic_name, "target": target, "moves": moves}
    return _ask(visit, "confirm_reset", Change(visit.browser_id, make), total=len(plan.offsets), **values)


async def confirm(visit: Visit) -> web.Response:
    changes, key = visit.console.changes, visit.text("change")
    if (change := changes.get(key)) is None or change.browser_id != visit.browser_id:
        raise Problem(409, "That change has been confirmed already, or has expired. Nothing more was done.")
    changes.remove(key)
    return see_other(await change.make(visit.visitor))


def _ask(visit: Visit, template: str, change: Change, **values: Any) -> web.Response:
    return visit.render(template, change_key=visit.console.changes.put(visit.viewer.owner, change), **values)


def _merged(request: WriteRecordRequest, into: WriteRecordRequest) -> WriteRecordRequest:
    into.MergeFrom(request)
    return into


def _set_target(visit: Visit, wish: PlanResetRequest) -> str:
    """Returns it in words."""
    match target := visit.text("to"):
        case "earliest" | "latest":
            wish.offset = 0 if target == "earliest" else INT64_MAX
            return f"the {target}"
        case "offset":
            wish.offset = parse_number("offset", visit.text("at"))
            return f"offset {wish.offset}"
        case "time":
            wish.timestamp_ms = parse_time(visit.text("at"), visit.console.now_ms())
            return f"{moment(wish.timestamp_ms)} UTC"
    raise Problem(400, f"A reset is to the earliest, the latest, an offset or a time, not to {target[:50]!r}.")
