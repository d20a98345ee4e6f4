"""What a user of the console can change. The history has each change before it is made, so none goes unrecorded."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from gateway import admin, groups
from gateway.console.offsets import find_held
from gateway.exchange import InnerExchange
from gateway.http import writes
from gateway.http.bodies import Body, Record
from gateway.http.callers import keeping_access, wait_for_quota
from gateway.http.problems import Problem
from gateway.http.topics import find_topic
from gateway.protocol.generated.api_keys import ApiKey
from gateway.protocol.header import RequestHeader
from gateway.quotas.ledger import PRODUCE
from gateway.session import Session
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import console_pb2 as calls
from headrace_core.generated.controller_pb2 import NoteActionRequest
from headrace_core.generated.groups_pb2 import GroupCall, Plain
from headrace_core.generated.metadata_pb2 import ActionNoted
from headrace_core.metadata.image import Topic
from headrace_core.rpc.methods import NOTE_ACTION
from headrace_core.security.acls import Operation

_NOTE_TIMEOUT_MS = 5000
_MAX_NOTED_CHARACTERS = 255


async def write_record(session: Session, request: calls.WriteRecordRequest) -> calls.WriteRecordResponse:
    """Raises a `Problem` or a `Refusal`, as everything here does."""
    record = Record(
        key=request.key if request.HasField("key") else None,
        value=request.value if request.HasField("value") else None,
        partition=request.partition if request.HasField("partition") else None,
    )
    body = Body([record], lambda _: "The record is refused")
    topic = await find_topic(session, request.topic, Operation.WRITE)
    writes.check(session, topic, body)
    if request.validate_only:
        return calls.WriteRecordResponse()
    with keeping_access(session, Operation.WRITE, topic.name):
        await wait_for_quota(session, PRODUCE)
    what = "a tombstone" if record.value is None else f"a record with a value of {len(record.value)} byte(s)"
    async with _noted(session, topic, f"{what} sent from the console"):
        (outcome,) = await writes.write(session, topic, body, acks=-1)
        if outcome.partition is None or outcome.offset is None:
            raise Refusal(ErrorCode.NOT_ENOUGH_REPLICAS, f"The record was not acknowledged: {outcome.error}")
    return calls.WriteRecordResponse(partition=outcome.partition, offset=outcome.offset)


async def plan_reset(session: Session, request: calls.PlanResetRequest) -> calls.PlanResetResponse:
    topic = await _check_reset(session, request.group_id, request.topic)
    indexes = [request.partition] if request.HasField("partition") else range(len(topic.partitions))
    held = await find_held(session, topic, indexes, request.timestamp_ms if request.HasField("timestamp_ms") else None)
    if silent := [index for index in indexes if index not in held]:
        raise Refusal(ErrorCode.LEADER_NOT_AVAILABLE, f"Partition {silent[0]} has no leader that answers.")
    offsets = {index: min(max(request.offset, each.start), each.stop) for index, each in held.items()}
    return calls.PlanResetResponse(topic_id=topic.id, offsets=offsets)


async def reset_offsets(session: Session, request: calls.ResetOffsetsRequest) -> calls.ResetOffsetsResponse:
    topic, offsets = await _check_reset(session, request.group_id, request.topic), request.plan.offsets
    if topic.id != request.plan.topic_id:
        raise Refusal(ErrorCode.INVALID_REQUEST, "The topic has been deleted and created again meanwhile.")
    call = GroupCall(group_id=request.group_id, generation=-1)
    for index, offset in offsets.items():
        call.commit.offsets.add(topic_id=topic.id, partition=index, offset=offset, leader_epoch=-1)
    group = request.group_id[:_MAX_NOTED_CHARACTERS]
    where = f"partition {min(offsets)}" if len(offsets) == 1 else f"{len(offsets)} partitions"
    async with _noted(session, topic, f"offsets of the group {group!r} reset to {request.target} in {where}"):
        if code := next(filter(None, (await groups.ask(_exchange(session), call)).error_codes), None):
            raise Refusal(ErrorCode(code), f"Not all offsets were reset: {ErrorCode(code).name}.")
    return calls.ResetOffsetsResponse()


async def _check_reset(session: Session, group_id: str, topic_name: str) -> Topic:
    (group,) = (await groups.ask(_exchange(session), GroupCall(group_id=group_id, describe=Plain()))).groups
    topic = await find_topic(session, topic_name, Operation.READ)
    if group.members:
        raise Refusal(ErrorCode.NON_EMPTY_GROUP, "The group has members, who would undo a reset. Stop them first.")
    return topic


@asynccontextmanager
async def _noted(session: Session, topic: Topic, action: str) -> AsyncIterator[None]:
    try:
        await _note(session, topic, action)
    except Refusal:
        message = "Nothing was changed, because the quorum cannot record it just now."
        raise Refusal(ErrorCode.NOT_CONTROLLER, message) from None
    try:
        yield
    except (Problem, Refusal) as refusal:
        with suppress(Refusal):
            await _note(session, topic, f"failed ({str(refusal)[:_MAX_NOTED_CHARACTERS]}): {action}")
        raise


async def _note(session: Session, topic: Topic, action: str) -> None:
    exchange, noted = _exchange(session), ActionNoted(tenant=session.tenant, topic_id=topic.id, action=action)
    await admin.ask(exchange, NOTE_ACTION, NoteActionRequest(caller=exchange.caller(), action=noted), _NOTE_TIMEOUT_MS)


def _exchange(session: Session) -> InnerExchange:
    return InnerExchange(session, RequestHeader(ApiKey.METADATA, 0, 0, session.client_id), 0)
