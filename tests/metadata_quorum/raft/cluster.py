"""Whole voters on one event loop, with simulated disks and a network that misbehaves. It checks safety as it goes."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from random import Random

from headrace_core.environment import Environment
from headrace_core.generated.raft_pb2 import RaftMessage
from metadata_quorum.raft import NotLeader, RaftNode
from tests.simulation import loop
from tests.simulation.disk import SimulatedDisk

DIRECTORY = Path("/data/quorum")


@dataclass
class Weather:
    loss: float = 0.0
    repetition: float = 0.0
    lateness: float = 0.0
    """The share of messages that take up to two seconds."""
    delay_s: float = 0.0
    """What every message takes longer, as between processes that are short of CPU."""


class Forgetful:
    """In place of a `Random`, it makes a power cut lose all that was not synced."""

    def random(self):
        return 0.0

    def choice(self, options):
        return options[0]


class Voter:
    def __init__(self, cluster, voter_id):
        self.id = voter_id
        self.disk = SimulatedDisk()
        self.node = None
        self.applied = []
        self.views = []
        """The leader's id and the term led, at each call of `on_leadership`."""
        self._cluster = cluster
        self._task = None

    @property
    def commands(self):
        return [command for _, command in self.applied]

    @property
    def leads(self):
        return self.node is not None and self.node.leading_term is not None

    def start(self, checkpointed=0):
        """Starts as if a checkpoint held the first `checkpointed` commands that it had applied."""
        del self.applied[checkpointed:]
        self.node = node = RaftNode(
            voter_id=self.id,
            voter_ids=range(len(self._cluster.voters)),
            directory=DIRECTORY,
            environment=Environment(random=Random(self._cluster.random.random()), disk=self.disk),
            applied_index=self.applied[-1][0] if self.applied else 0,
            send=self._cluster.carry,
            apply=self._apply,
            on_leadership=lambda: self._note_leadership(node),
        )
        self._task = self._cluster.tasks.create_task(node.run())

    def kill(self):
        self._task.cancel()
        self.node = None

    def cut_power(self, random=None):
        self.kill()
        self.disk = self.disk.after_power_cut(random or self._cluster.random)

    def wipe(self):
        self.kill()
        self.disk = SimulatedDisk()
        self.applied = []

    def propose(self, command):
        return self.node.propose(self.node.leading_term, command)

    def _apply(self, index, command):
        history = self._cluster.history
        if len(self.applied) == len(history):
            history.append((index, command))
        assert history[len(self.applied)] == (index, command), "voters diverged"
        self.applied.append((index, command))

    def _note_leadership(self, node):
        self.views.append((node.leader_id, node.leading_term))
        if node.leading_term is not None and node.leading_term >= max(self._cluster.leaders, default=0):
            assert self.applied == self._cluster.history, "the newest leader lacks committed commands"


class Cluster:
    def __init__(self, size, tasks, random):
        self.random = random
        self.tasks = tasks
        self.voters = [Voter(self, voter_id) for voter_id in range(size)]
        self.weather = Weather()
        self.cut_links = set()
        self.history = []
        """Every command that any voter has applied, with its index."""
        self.leaders = {}
        """For each term, who has sent appends in it."""
        self.drops = lambda receiver_id, message: False
        self.sent = []
        """Every message so far, delivered or not, with its receiver's id."""

    def carry(self, receiver_id, message):
        if message.HasField("append"):
            assert self.leaders.setdefault(message.term, message.sender_id) == message.sender_id, "two leaders"
        self.sent.append((receiver_id, message))
        blocked = (message.sender_id, receiver_id) in self.cut_links or self.drops(receiver_id, message)
        if blocked or self.random.random() < self.weather.loss:
            return
        for _ in range(2 if self.random.random() < self.weather.repetition else 1):
            late = self.random.random() < self.weather.lateness
            delay_s = self.random.uniform(0, 2) if late else self.random.uniform(0.0005, 0.001)
            delay_s += self.weather.delay_s
            asyncio.get_running_loop().call_later(delay_s, self._deliver, receiver_id, message.SerializeToString())

    def _deliver(self, receiver_id, encoded):
        if node := self.voters[receiver_id].node:
            node.receive(RaftMessage.FromString(encoded))

    def isolate(self, *voters):
        inside = {voter.id for voter in voters}
        ids = range(len(self.voters))
        self.cut_links |= {(a, b) for a in ids for b in ids if (a in inside) != (b in inside)}

    def heal(self):
        self.cut_links = set()
        self.weather = Weather()
        self.drops = lambda receiver_id, message: False

    def messages(self, kind, sender=None, receiver=None):
        return [
            message
            for receiver_id, message in self.sent
            if message.HasField(kind)
            and (sender is None or message.sender_id == sender.id)
            and (receiver is None or receiver_id == receiver.id)
        ]

    def others(self, *voters):
        return [voter for voter in self.voters if voter not in voters]

    async def until(self, condition, timeout_s=10):
        deadline = now() + timeout_s
        while not condition():
            assert now() < deadline, "the condition never came true"
            await asyncio.sleep(0.005)

    async def leader(self, among=None):
        voters = among or self.voters
        await self.until(lambda: any(voter.leads for voter in voters))
        return max((voter for voter in voters if voter.leads), key=lambda voter: voter.node.leading_term)

    async def commit(self, command):
        """Proposes until some leader acknowledges, and returns that leader."""
        async with asyncio.timeout(20):
            while True:
                leader = await self.leader()
                try:
                    await leader.propose(command)
                except NotLeader:
                    continue
                return leader

    async def elect(self, voter):
        """Makes an up-to-date follower the leader."""
        deposed = await self.leader()
        self.drops = lambda receiver_id, message: (
            message.sender_id != voter.id and message.WhichOneof("body") in ("append", "pre_vote_request")
        )
        await self.until(lambda: voter.leads and not deposed.leads)
        self.heal()

    async def converge(self):
        await self.until(lambda: all(voter.applied == self.history for voter in self.voters if voter.node))


async def is_acknowledged(*outcomes):
    """Waits for all the proposals, and tells whether any of them was acknowledged."""
    return None in await asyncio.gather(*outcomes, return_exceptions=True)


def now():
    return asyncio.get_running_loop().time()


def simulate(story, size=3, seed=0, sync_s=lambda: 0.0005, started=True):
    """Runs `story(cluster)` on virtual time. A failure in any voter's pump fails it too."""

    async def main():
        async with asyncio.TaskGroup() as tasks:
            cluster = Cluster(size, tasks, Random(seed))
            for voter in cluster.voters if started else []:
                voter.start()
            result = await story(cluster)
            for voter in cluster.voters:
                if voter.node:
                    voter.kill()
            return result

    try:
        return loop.run(main(), thread_delay=sync_s)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
