"""Seeded runs through every fault at once. `RAFT_SEEDS=500 pytest` runs more of them."""

import asyncio
import itertools
import os
from random import Random

import pytest

from headrace_core.journal.frames import Standing
from tests.metadata_quorum.raft.cluster import Weather, now, simulate

SEEDS = range(int(os.environ.get("RAFT_SEEDS", "6")))
STORM_S = 15


class Storm:
    def __init__(self, cluster):
        self.cluster = cluster
        self.random = cluster.random
        self.acknowledged = []
        self.without_vote = set(cluster.voters)
        self.serials = itertools.count()

    async def rage(self):
        faults = [self.change_weather, self.partition, self.cut_one_link, self.cluster.heal, self.cluster.heal]
        faults += [self.cut_power, self.kill, self.blackout, self.wipe, self.restart, self.restart, self.restart]
        self.change_weather()
        while now() < STORM_S:
            await asyncio.sleep(self.random.choice([0.0003, 0.002, 0.02, 0.1]))
            self.without_vote -= {voter for voter in self.running() if self.votes(voter)}
            if self.random.random() < 0.1:
                self.random.choice(faults)()
            self.propose()

    def running(self):
        return [voter for voter in self.cluster.voters if voter.node]

    def votes(self, voter):
        """Whether the right to vote is on its disk: a voter applies only after the sync of the same turn."""
        journal = voter.node._journal
        return journal.standing is Standing.VOTING and voter.node._applied_index >= journal.commit_index > 1

    def propose(self):
        for voter in self.running():
            for _ in range(self.random.choice([0, 1, 1, 12]) if voter.leads else 0):
                command = b"%d" % next(self.serials)
                voter.propose(command).add_done_callback(lambda outcome, command=command: self.note(outcome, command))

    def note(self, outcome, command):
        if outcome.exception() is None:
            self.acknowledged.append(command)

    def change_weather(self):
        self.cluster.weather = Weather(*(self.random.choice([0, 0.05, 0.3]) for _ in range(3)))

    def partition(self):
        voters = self.cluster.voters
        self.cluster.cut_links = set()
        self.cluster.isolate(*self.random.sample(voters, self.random.randint(1, len(voters) // 2 + 1)))

    def cut_one_link(self):
        self.cluster.cut_links.add(tuple(self.random.choices(range(len(self.cluster.voters)), k=2)))

    def victim(self):
        voters = self.running()
        leaders = [voter for voter in voters if voter.leads]
        return self.random.sample(voters + leaders, min(1, len(voters)))

    def cut_power(self):
        for voter in self.victim():
            voter.cut_power()

    def kill(self):
        for voter in self.victim():
            voter.kill()

    def blackout(self):
        for voter in self.running():
            voter.cut_power()
        self.restart()

    def wipe(self):
        for voter in self.victim():
            if 2 * len(self.without_vote | {voter}) < len(self.cluster.voters):
                self.without_vote.add(voter)
                voter.wipe()
                voter.start()

    def restart(self):
        for voter in self.cluster.others(*self.running()):
            voter.start(checkpointed=self.random.randint(0, len(voter.applied)))


async def storm_then_calm(cluster):
    storm = Storm(cluster)
    await storm.rage()

    cluster.heal()
    storm.restart()
    await cluster.commit(b"calm")
    await cluster.converge()
    await cluster.until(lambda: all(storm.votes(voter) for voter in cluster.voters))

    serials = [int(command) for _, command in cluster.history if command != b"calm"]
    assert len(serials) == len(set(serials))
    assert set(storm.acknowledged) <= {command for _, command in cluster.history}
    for voter in cluster.voters:
        assert voter.node.read(0, 2**30) == voter.applied
    return cluster.history, cluster.leaders


def run_storm(size, seed):
    disk_random = Random(seed)
    return simulate(storm_then_calm, size, seed, sync_s=lambda: disk_random.choice([0.0005] * 20 + [0.01, 0.01, 0.2]))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("size", [1, 3, 5])
def test_quorum_stays_safe_through_faults_and_recovers_after_them(size, seed, monkeypatch):
    if seed % 2:  # Tiny batches make every backlog a large one.
        monkeypatch.setattr("metadata_quorum.raft.limits.BATCH_ENTRIES", 8)
    run_storm(size, seed)


def test_a_seed_decides_the_whole_run():
    history, leaders = run_storm(3, seed=1)

    assert len(history) > 10
    assert len(leaders) > 1
    assert run_storm(3, seed=1) == (history, leaders)
