"""Group consumers of both protocols, as small as they can be, and what judges them."""

import asyncio
import struct
import uuid
from collections import defaultdict

from tests.history import Anomaly
from tests.members import assignment, subscription
from tests.simulation.clients import Client
from tests.wire import error_of, request_of

SESSION_MS = 4000
_BEAT_S = 0.3
_PASSING = ("DISCONNECTED", "COORDINATOR_NOT_AVAILABLE", "NOT_COORDINATOR")


class Group:
    """Each member commits rising numbers as its partitions' offsets."""

    def __init__(self, cluster, name, topic):
        self.cluster, self.name, self.topic = cluster, name, topic
        self.members = []
        self._doubted = defaultdict(set)
        self.acknowledged, self.attempted = defaultdict(lambda: -1), defaultdict(lambda: -1)

    @property
    def partitions(self):
        return list(range(len(self.cluster.topic(self.topic).partitions)))

    @property
    def is_settled(self):
        return sorted(index for each in self.members for index in each.held) == self.partitions and all(
            each.is_current for each in self.members
        )

    def note_commit(self, index, offset):
        self.acknowledged[index] = offset
        self._doubted[index].remove(offset)

    def note_doubt(self, index, offset):
        """A commit that got no answer may still arrive, after later ones."""
        self._doubted[index].add(offset)

    def check_offset(self, index, found, known):
        if found < known and found not in self._doubted[index]:
            raise Anomaly("lost commit", f"{self.name} has {found} for partition {index}, after {known} was committed")

    def check_owners(self):
        held = [index for each in self.members for index in each.held]
        if len(held) != len(set(held)):
            raise Anomaly("two owners", f"in {self.name}: { {each.name: each.held for each in self.members} }")


class Member(Client):
    """It holds its partitions for one session from when it sent its last good heartbeat, as a real one must."""

    def __init__(self, group, name, instance_id=None):
        super().__init__(group.cluster, name, group.topic, 0)
        self.group, self.instance_id = group, instance_id
        self.member_id, self.generation, self.is_current = "", -1, False
        self._partitions, self._lease_ends, self._task = [], 0, None
        self._loop = asyncio.get_running_loop()

    @property
    def held(self):
        return self._partitions if self._loop.time() < self._lease_ends else []

    def start(self):
        self.group.members.append(self)
        self._task = asyncio.create_task(self._run())
        self._task.add_done_callback(lambda task: task.cancelled() or self._cluster.fail(task.exception()))
        return self

    def crash(self):
        self._task.cancel()
        self.group.members.remove(self)

    async def call(self, api, **fields):
        """Returns the error and the response."""
        request = request_of(api, group_id=self.group.name, **fields)
        for response in await self.exchange(
            self._cluster.any_gateway(), api, [request], timeout_s=self.patience_s(api)
        ):
            return error_of(response) if hasattr(response, "error_code") else "NONE", response
        return "DISCONNECTED", None

    def patience_s(self, api):
        return 3 * SESSION_MS / 1000 if api in ("join_group", "sync_group") else 1.5

    async def _run(self):
        while True:
            await self.step()
            if self.held:
                await self._commit_one(self._cluster.random.choice(self.held))
            await asyncio.sleep(_BEAT_S)

    def take(self, partitions, sent_at):
        self._partitions, self._lease_ends = partitions, sent_at + SESSION_MS / 1000 - 0.01
        self.group.check_owners()

    async def _commit_one(self, index):
        group, known = self.group, self.group.acknowledged[index]
        wanted = [{"group_id": group.name, "topics": [{"name": group.topic, "partition_indexes": [index]}]}]
        _, fetched = await self.call("offset_fetch", groups=wanted)
        if fetched is None or error_of(fetched.groups[0]) != "NONE":
            return
        group.check_offset(index, fetched.groups[0].topics[0].partitions[0].committed_offset, known)
        offset = group.attempted[index] = group.attempted[index] + 1
        group.note_doubt(index, offset)
        topics = [{"name": group.topic, "partitions": [{"partition_index": index, "committed_offset": offset}]}]
        identity = {"member_id": self.member_id, "group_instance_id": self.instance_id}
        _, answer = await self.call(
            "offset_commit", generation_id_or_member_epoch=self.generation, topics=topics, **identity
        )
        if answer is not None and error_of(answer.topics[0].partitions[0]) == "NONE":
            group.note_commit(index, offset)


class ClassicMember(Member):
    async def step(self):
        sent_at = self._loop.time()
        error = (await self.call("heartbeat", **self._identity()))[0] if self.is_current else "REBALANCE_IN_PROGRESS"
        if error == "NONE":
            self.take(self._partitions, sent_at)
        elif error not in _PASSING:
            self.is_current, self._partitions = False, []
            await self._join()

    def _identity(self):
        return {"member_id": self.member_id, "group_instance_id": self.instance_id, "generation_id": self.generation}

    async def _join(self):
        fields = {"protocol_type": "consumer", "session_timeout": SESSION_MS, "rebalance_timeout": 2 * SESSION_MS}
        protocols = [{"name": "range", "metadata": subscription(self._topic)}]
        error, joined = await self.call("join_group", protocols=protocols, **fields, **self._identity())
        if error in ("NONE", "MEMBER_ID_REQUIRED", "UNKNOWN_MEMBER_ID"):
            self.member_id = "" if error == "UNKNOWN_MEMBER_ID" else joined.member_id
        if error != "NONE":
            return
        self.generation, ids = joined.generation_id, sorted(each.member_id for each in joined.members)
        shares = [
            {"member_id": each, "assignment": assignment(self._topic, self.group.partitions[rank :: len(ids)])}
            for rank, each in enumerate([] if joined.skip_assignment else ids)
        ]
        chosen = {"protocol_type": "consumer", "protocol_name": joined.protocol_name}
        error, synced = await self.call("sync_group", assignments=shares, **chosen, **self._identity())
        if error == "NONE":  # Its next heartbeat starts the lease.
            indexes = synced.assignment[12 + len(self._topic) : -4]
            self.is_current, self._partitions, self._lease_ends = (
                True,
                [n for (n,) in struct.iter_unpack(">i", indexes)],
                0,
            )


class ConsumerMember(Member):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.member_id, self.generation = self.name, 0

    async def step(self):
        sent_at, topic_id = self._loop.time(), self._topic_id()
        error, answer = await self.call(
            "consumer_group_heartbeat",
            member_id=self.member_id,
            member_epoch=self.generation,
            instance_id=self.instance_id,
            rebalance_timeout=4 * SESSION_MS,
            subscribed_topic_names=[self._topic],
            topic_partitions=[{"topic_id": topic_id, "partitions": self._partitions}] if self._partitions else [],
        )
        self.is_current = error == "NONE"
        if error == "NONE":
            self.generation = answer.member_epoch
            self.take([n for each in answer.assignment.topic_partitions for n in each.partitions], sent_at)
        elif error not in _PASSING:
            self.generation, self._partitions = 0, []

    def _topic_id(self):
        return uuid.UUID(bytes=self._cluster.topic(self._topic).id)
