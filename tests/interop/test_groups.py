"""Unmodified clients share a topic in a group."""

import contextlib
import itertools
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from benchmarks.testbed import Topics, kafka_tool, wait_until
from tests.commands import output_of
from tests.interop import group_members
from tests.interop.group_members import AioKafka, Confluent, KafkaPython
from tests.members import GroupWire
from tests.wire import PartitionWire

PARTITIONS = 6
CONSUMER = {"group.protocol": "consumer"}


class Team:
    def __init__(self, cluster, topic):
        self.cluster, self.topic, self.members, self.written, self._read_by_leavers = cluster, topic, [], [], []
        self._numbers = itertools.count()
        Topics(cluster.bootstrap).create(topic, PARTITIONS)

    def add(self, kind, **config):
        self.members.append(kind(self.cluster.bootstrap, self.topic, **config))
        return self.members[-1]

    def remove(self, member):
        self.members.remove(member)
        self._read_by_leavers += member.stop()[1]

    def shares(self):
        return [sorted(each.state()[0]) for each in self.members]

    def settle(self):
        wait_until(
            lambda: all(shares := self.shares()) and sorted(itertools.chain(*shares)) == list(range(PARTITIONS)),
            "shares",
        )

    def flows(self):
        """Writes to each partition, and waits until all is read once and committed."""
        for index in range(PARTITIONS):
            self.written.append(f"value-{next(self._numbers)}")
            with PartitionWire(self.cluster.bootstrap, self.topic, index) as partition:
                partition.write(self.written[-1].encode())
        with GroupWire(self.cluster.bootstrap, self.topic) as group:
            wait_until(lambda: self.shares() and sum(group.offsets().values()) == len(self.written), "the commits")
        read = [*self._read_by_leavers, *(value for each in self.members for value in each.state()[1])]
        assert Counter(read) == Counter(self.written)


@pytest.fixture
def team(shared_clusters, name):
    team = Team(shared_clusters("separate"), name)
    yield team
    with contextlib.ExitStack() as stack:
        for member in team.members:
            stack.callback(member.stop)


@pytest.fixture
def java(clients):
    return partial(group_members.Java, clients["java"].driver)


@pytest.mark.parametrize("style", ["eager", "cooperative", "consumer protocol"])
def test_clients_share_a_topic_commit_leave_and_resume(team, java, style):
    sticky = "org.apache.kafka.clients.consumer.CooperativeStickyAssignor"
    kinds = {
        "eager": [Confluent, KafkaPython, AioKafka, java],
        "cooperative": [
            partial(Confluent, **{"partition.assignment.strategy": "cooperative-sticky"}),
            partial(java, **{"partition.assignment.strategy": sticky}),
        ],
        "consumer protocol": [partial(Confluent, **CONSUMER), partial(java, **CONSUMER)],
    }[style]
    for kind in kinds:
        team.add(kind)
    team.settle()
    team.flows()

    for kind in kinds:
        team.remove(team.members[0])
        team.settle()
        team.add(kind)
        team.settle()
        team.flows()


@pytest.mark.parametrize("config", [{}, CONSUMER], ids=["classic", "consumer protocol"])
def test_the_partitions_of_a_member_that_is_killed_go_to_the_survivor(team, java, config):
    team.add(java, **config)
    team.settle()
    team.flows()
    arguments = f"{team.cluster.bootstrap!r}, {team.topic!r}, **{config!r}"
    program = f"from {group_members.__name__} import Confluent; Confluent({arguments})"
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[2]) as victim:
        try:
            wait_until(lambda: len(team.shares()[0]) == PARTITIONS // 2, "the victim to take its share")
        finally:
            victim.kill()

    team.flows()


@pytest.mark.parametrize("config", [{}, CONSUMER], ids=["classic", "consumer protocol"])
def test_a_rolling_restart_of_static_members_changes_nothing(team, java, config):
    def start(number):
        team.add((java, Confluent, java)[number], **config | {"group.instance.id": f"instance-{number}"})
        team.settle()

    def history():
        return output_of("group", "history", team.topic, "--dir", team.cluster.directory)

    for number in range(3):
        start(number)
    team.flows()
    shares, before = team.shares(), history()

    for number in range(3):
        team.remove(team.members[0])
        start(number)

    team.flows()
    assert (team.shares(), history()) == (shares, before)
    assert "instance-2" in before.splitlines()[-1]


def test_kafkas_tool_describes_a_group(team):
    team.add(Confluent)
    team.flows()

    command = ("consumer.group.ConsumerGroupCommand", "--bootstrap-server", team.cluster.bootstrap)
    _, *rows = kafka_tool(*command, "--describe", "--group", team.topic).strip().splitlines()

    assert [row.split()[3:6] for row in rows] == [["1", "1", "0"]] * PARTITIONS
