"""One client's or one shard's backlog must not hold up a gateway. In the simulator."""

import asyncio
from unittest.mock import patch

from gateway.diskless.writer import Request
from headrace_core.generated.coordinator_pb2 import CoordinateRequest
from tests.batches import build_batch
from tests.simulation.clients import Client, Producer
from tests.simulation.diskless_invariants import perform_diskless
from tests.simulation.transaction_stage import GATEWAY
from tests.wire import error_of, request_of


async def produce(client, requests):
    leader_id = await client.find_leader()
    responses = await client.exchange(client._addresses[leader_id], "produce", requests, timeout_s=600)
    return [error_of(each.responses[0].partition_responses[0]) for each in responses]


def test_the_objects_behind_an_unanswered_commit_are_refused_with_it():
    async def script(stage):
        producer, clock = (
            Producer(stage.cluster, "backlog", "orders", 0, idempotent=False),
            asyncio.get_running_loop().time,
        )
        requests = [producer.new_batch(100)[1] for _ in range(20)]  # Each fills an object.
        await producer.find_leader()
        release, began_s = stage.hold(CoordinateRequest, sources=[GATEWAY]), clock()

        errors = await produce(producer, requests)

        assert clock() - began_s < 10
        assert errors == ["REQUEST_TIMED_OUT"] + ["NOT_LEADER_OR_FOLLOWER"] * 19
        release()

    perform_diskless(script, {"diskless.flush.bytes": 1024})


def test_a_refused_transactional_batch_costs_nothing_for_each_other_connection():
    async def script(stage):
        batch = build_batch([b"x"], producer_id=1 << 40, producer_epoch=0, base_sequence=0, transactional=True)
        data = [{"name": "orders", "partition_data": [{"index": 0, "records": batch}]}]
        request = request_of("produce", acks=-1, transactional_id="unknown", topic_data=data)
        clients = [Client(stage.cluster, f"client-{number}", "orders", 0) for number in range(100)]
        for each in clients:
            await each.find_leader()

        with patch.object(Request, "refuse", autospec=True, side_effect=Request.refuse) as refuse:
            errors = await asyncio.gather(*(produce(each, [request]) for each in clients))

        assert all(each not in ([], ["NONE"]) for each in errors)
        assert len(clients) <= refuse.call_count <= 3 * len(clients)

    perform_diskless(script)
