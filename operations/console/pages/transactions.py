"""The transactions that are open, or decided and not yet marked."""

from typing import NamedTuple

from aiohttp import web

from headrace_core.coordinator.transactions import is_unfinished, state_name
from headrace_core.generated.transactions_pb2 import (
    TransactionCall,
    TransactionFilter,
    TransactionReply,
    TransactionState,
)
from headrace_core.security.acls import Operation, Resource
from headrace_core.tasks import in_turns
from operations.console.census import PER_TURN
from operations.console.tables import Column, tabulate
from operations.console.visit import Visit

_COLUMNS = [
    Column("Transactional id", "id"),
    Column("State", "state"),
    Column("Open for", "age_s", is_number=True),
    Column("Timeout", "timeout_s", is_number=True),
    Column("Producer", "producer_id", is_number=True),
    Column("Partitions", "topics"),
    Column("Groups", "groups"),
]


class TransactionRow(NamedTuple):
    id: str
    state: str
    age_s: float
    timeout_s: float
    producer_id: int
    topics: list[tuple[str, list[int]]]
    groups: list[str]


async def show(visit: Visit) -> web.Response:
    producer_ids = [state.producer.id for state in (await _list_open(visit, [])).values()]
    found = await _list_open(visit, producer_ids) if producer_ids else {}  # Only this listing has participants.
    rows = (_row_of(visit, name, state) for name, state in found.items())
    return visit.render("transactions", transactions=await tabulate(visit, rows, _COLUMNS, _words_of, "-age_s"))


async def _list_open(visit: Visit, producer_ids: list[int]) -> dict[str, TransactionState]:
    viewer, shards = visit.viewer, visit.console.services.transactions
    call = TransactionCall(tenant=viewer.tenant, list=TransactionFilter(producer_ids=producer_ids))
    replies = await visit.sources.ask_shards(shards, call.SerializeToString(), TransactionReply.FromString)
    return {
        name: state
        async for name, state in in_turns((each for reply in replies for each in reply.transactions.items()), PER_TURN)
        if is_unfinished(state) and viewer.may(Operation.DESCRIBE, Resource.TRANSACTIONAL_ID, name)
    }


def _row_of(visit: Visit, name: str, state: TransactionState) -> TransactionRow:
    viewer, participants = visit.viewer, state.participants
    shares = ((visit.image.topics.get(each.topic_id), each.partitions) for each in participants.topics)
    topics = sorted((topic.name, sorted(indexes)) for topic, indexes in shares if topic and viewer.sees(topic))
    groups = [each for each in participants.group_ids if viewer.may(Operation.DESCRIBE, Resource.GROUP, each)]
    age_s = max(0, visit.console.now_ms() - state.started_ms) / 1000
    return TransactionRow(name, state_name(state), age_s, state.timeout_ms / 1000, state.producer.id, topics, groups)


def _words_of(row: TransactionRow) -> str:
    return " ".join([row.id, row.state, str(row.producer_id), *(name for name, _ in row.topics), *row.groups])
