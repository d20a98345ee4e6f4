"""The steps of scripted runs with transactions.

Brokers 1 and 2 lead `FIRST` and `SECOND`, and broker 3 both coordinators' only shards. So a marker can be held on its
way without holding the coordinator's own writes.
"""

import asyncio
from contextlib import closing

from headrace_core.coordinator.kinds import GROUPS, STATE_TOPIC_CONFIGS, TRANSACTIONS
from headrace_core.coordinator.transactions import state_name
from headrace_core.generated.coordinator_pb2 import CoordinateRequest, ShardCall
from headrace_core.generated.data_plane_pb2 import AppendRequest, ReplicateResponse
from headrace_core.generated.groups_pb2 import Plain
from headrace_core.generated.transactions_pb2 import TransactionCall, TransactionReply
from tests.simulation.clients import CommittedConsumer
from tests.simulation.registry import require
from tests.simulation.stage import Stage, perform
from tests.simulation.transactors import StableFetcher, Transactor

FIRST, SECOND = ("orders", 0), ("orders", 1)
GATEWAY = 201


def perform_transactional(script, settings=None):
    perform(script, settings=settings, coordinators=2, txn_coordinators=2, stage_kind=TransactionStage)


class TransactionStage(Stage):
    consumer_kind = CommittedConsumer

    async def set_up(self, assignments=((1, 2, 3), (2, 1, 3)), configs=None):
        await self.cluster.create("orders", assignments, configs)
        for kind in GROUPS, TRANSACTIONS:
            await self.cluster.create(kind.topic_name, [(3, 2, 1)], STATE_TOPIC_CONFIGS)
        await self.until(lambda: self.owner(GROUPS) and self.owner(TRANSACTIONS))

    async def transactor(self, flow, transactional_id="copier", **options):
        if TRANSACTIONS.topic(self.cluster.image) is None:
            await self.set_up()
        producer = Transactor(self.cluster, transactional_id, flow, **options)
        assert await self.cluster.expect(producer.init(), "a producer id") == "NONE"
        return producer

    async def replace(self, zombie):
        successor = await self.transactor(zombie.flow, zombie.transactional_id, instance=1)
        zombie.is_replaced = True
        return successor

    async def open(self, producer, *places, with_offset=False):
        """Begins a transaction, and writes to each."""
        producer.begin()
        for place in places:
            assert await self.cluster.expect(producer.write(place), "a write") == "NONE"
        if with_offset:
            assert await self.cluster.expect(producer.commit_offset(), "an offset commit") == "NONE"

    async def finish(self, producer, commits):
        """Ends the transaction, and waits for its markers."""
        assert await self.cluster.expect(producer.end(commits), "the end of a transaction") == "NONE"
        await self.await_state(producer, "CompleteCommit" if commits else "CompleteAbort")

    def owner(self, kind=TRANSACTIONS):
        """The node's id."""
        node = self.cluster.image.live_owner((kind.topic(self.cluster.image).id, 0))
        return node and node.id

    async def kill_owner(self, kind=TRANSACTIONS):
        await self.kill(victim := self.owner(kind))
        await self.until(lambda: self.owner(kind) not in (None, victim))

    async def ask(self, kind, node_id, *calls):
        """Straight to that node. Returns the last reply."""
        link = await self.cluster.transport.open(self.cluster.image.nodes[node_id].address, kind.method)
        with closing(link):
            link.send(CoordinateRequest(calls=[ShardCall(body=each.SerializeToString()) for each in calls]))
            replies = []
            while len(replies) < len(calls):
                replies += (await link.receive())[0].replies
            return replies[-1]

    async def state(self, producer):
        """By Kafka's name, or None if the coordinator tells of none."""
        call = TransactionCall(tenant="default", transactional_id=producer.transactional_id, describe=Plain())
        found = TransactionReply.FromString((await self.ask(TRANSACTIONS, self.owner(), call)).body).transactions
        return next(map(state_name, found.values()), None)

    async def await_state(self, producer, wanted):
        async def poll():
            while await self.state(producer) != wanted:  # noqa: ASYNC110 - time is virtual.
                await asyncio.sleep(0.05)

        await self.cluster.expect(poll(), f"the state {wanted}")

    async def stable_offset_of(self, producer):
        """Of its group, or else the error."""
        return await StableFetcher(self.cluster, producer.group).ask()

    def hold_appends(self, *brokers):
        """Those of the transaction coordinator: markers to brokers 1 and 2, and its own state to broker 3."""
        return self.hold_and_note(AppendRequest, [self.owner()], brokers)

    def hold_group_marker(self):
        return self.hold_and_note(CoordinateRequest, [self.owner()], [self.owner(GROUPS)])

    def hold_replication_from(self, leader):
        return self.hold(ReplicateResponse, sources=[leader])

    def leader_replica(self, place=FIRST):
        return self.cluster.replica(self.cluster.partition(*place).leader, *place)

    def is_stable(self, place=FIRST):
        return self.leader_replica(place).stable_offset == self.leader_replica(place).log.end_offset

    async def require_stable(self):
        await asyncio.sleep(1)
        require(self.is_stable(), "stuck", "a transaction that has ended still holds the last stable offset")
