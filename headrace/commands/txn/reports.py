"""What `headrace txn` says and does. librdkafka has none of these calls, so it asks the services themselves."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress

from headrace.cli.output import say
from headrace.cli.tables import Column, in_seconds, print_table
from headrace.clients.cluster import ClusterClient
from headrace.errors import CommandFailed
from headrace_core.coordinator import transactions
from headrace_core.coordinator.client import ShardClient
from headrace_core.coordinator.kinds import SEQUENCERS, TRANSACTIONS
from headrace_core.diskless.client import Sequencers
from headrace_core.errors import Unavailable
from headrace_core.generated.data_plane_pb2 import DescribeProducersRequest, ProducersResult
from headrace_core.generated.groups_pb2 import Plain
from headrace_core.generated.transactions_pb2 import TransactionCall, TransactionReply, TransactionState
from headrace_core.metadata.image import SEQUENCER, PartitionKey
from headrace_core.rpc.methods import DESCRIBE_PRODUCERS

_BROKER_TIMEOUT_MS = 5000
_NO_ANSWER = None, None, "no answer", None, None
_OPEN_FOR = Column("Open for", "open_for_s", in_seconds)


async def print_transactions(client: ClusterClient, only_open: bool) -> None:
    rows = [
        (name, transactions.state_name(state), state.producer.id, state.producer.epoch, _open_for(state))
        for name, state in sorted((await _list(client)).items())
        if transactions.is_unfinished(state) or not only_open
    ]
    print_table("transactions", ("Transactional id", "State", "Producer id", "Epoch", _OPEN_FOR), rows)


async def print_transaction(client: ClusterClient, name: str) -> None:
    state = (await _ask(client, TransactionCall(transactional_id=name, describe=Plain()))).transactions[name]
    facts = {"state": transactions.state_name(state), "producer_id": state.producer.id, "epoch": state.producer.epoch}
    words = "State: {state}; producer id: {producer_id}; epoch: {epoch}".format_map(facts)
    say(f"{words}; timeout: {state.timeout_ms / 1000:g} s", **facts, timeout_ms=state.timeout_ms)
    say(None, partitions=[], groups=[])
    if transactions.is_unfinished(state):
        say()
        await _print_partitions(client, transactions.partitions_of(state.participants))
        groups = [[each] for each in state.participants.group_ids]
        print_table("groups", [Column("Group with pending offsets", "group")], groups, is_extra=True)


async def print_topic(client: ClusterClient, name: str) -> None:
    topic = client.topic(name)
    await _print_partitions(client, [(topic.id, index) for index in range(len(topic.partitions))])


async def abort_transaction(client: ClusterClient, name: str) -> None:
    await _ask(client, TransactionCall(transactional_id=name, terminate=Plain()))
    say(f"Aborted the transaction of {name}, and fenced its producer.", aborted=name)


async def _print_partitions(client: ClusterClient, keys: Iterable[PartitionKey]) -> None:
    topics = client.image.topics
    names = {key: topics[key[0]].name for key in keys if key[0] in topics}
    described = await _describe_producers(client, names)
    open_ids = {each.id for found in described.values() for each in found.producers if each.open_offset >= 0}
    owners = await _list(client, sorted(open_ids)) if open_ids else {}
    rows = [
        (names[key], key[1], *(_stability(described[key], owners) if key in described else _NO_ANSWER))
        for key in sorted(names, key=lambda key: (names[key], key[1]))
    ]
    print_table("partitions", ("Topic", "Partition", "Last stable", "End", "Held by", "Producer id", _OPEN_FOR), rows)


def _stability(found: ProducersResult, owners: Mapping[str, TransactionState]) -> tuple[object, ...]:
    offsets = found.stable_offset, found.high_watermark
    in_transaction = [each for each in found.producers if each.open_offset >= 0]
    if not in_transaction:
        return *offsets, None, None, None
    holder = min(in_transaction, key=lambda each: each.open_offset)
    for name, state in owners.items():
        if holder.id == transactions.writer_of(state).id:
            return *offsets, name, holder.id, _open_for(state)
    return *offsets, "no known id", holder.id, None


def _open_for(state: TransactionState) -> float | None:
    is_open = transactions.is_unfinished(state) and state.started_ms >= 0
    return max(0, time.time() - state.started_ms / 1000) if is_open else None


async def _describe_producers(
    client: ClusterClient, keys: Iterable[PartitionKey]
) -> dict[PartitionKey, ProducersResult]:
    """Of the partitions whose leader answers."""
    image, requests = client.image, defaultdict[int, DescribeProducersRequest](DescribeProducersRequest)
    for topic_id, index in keys:
        if (partition := image.partition(topic_id, index)) is not None:
            requests[partition.leader].queries.add(
                topic_id=topic_id, partition=index, leader_epoch=partition.leader_epoch
            )
    described = {}
    for leader, request in requests.items():
        request.metadata_offset = image.offset
        with suppress(Unavailable):
            for query, result in zip(request.queries, await _ask_leader(client, leader, request), strict=True):
                if not result.error_code:
                    described[query.topic_id, query.partition] = result
    return described


async def _ask_leader(client: ClusterClient, leader: int, request: DescribeProducersRequest) -> list[ProducersResult]:
    if leader == SEQUENCER:
        async with asyncio.TaskGroup() as tasks:
            with (
                closing(ShardClient(SEQUENCERS, client.view, client.transport, tasks)) as shards,
                suppress(Unavailable),
            ):
                return await Sequencers(shards, client.view, tasks).describe_producers(list(request.queries))
    elif (node := client.image.nodes.get(leader)) is not None:
        return list(
            (await client.transport.call(node.address, DESCRIBE_PRODUCERS, request, _BROKER_TIMEOUT_MS)).results
        )
    raise Unavailable("it has no leader")


async def _list(client: ClusterClient, producer_ids: Iterable[int] = ()) -> dict[str, TransactionState]:
    tenant = client.caller.tenant
    return await client.ask_coordinators(
        TRANSACTIONS, lambda shards: transactions.list_transactions(shards, shards.all_shards(), tenant, producer_ids)
    )


async def _ask(client: ClusterClient, call: TransactionCall) -> TransactionReply:
    if TRANSACTIONS.topic(client.image) is None:
        raise CommandFailed(f"There is no transactional id {call.transactional_id!r}.")
    call.tenant = client.caller.tenant
    return await client.ask_coordinators(TRANSACTIONS, lambda shards: transactions.ask(shards, call))
