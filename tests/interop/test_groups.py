"""Unmodified clients share a topic in a group."""

import contextlib
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from benchmarks.testbed import kafka_tool, wait_until
from tests.commands import output_of
from tests.interop import group_members
from tests.interop.group_members import AioKafka, Confluent, KafkaPython
from tests.interop.team import PARTITIONS, Team

CONSUMER = {"group.protocol": "consumer"}


@pytest.fixture
def team(shared_clusters, name):
    with contextlib.closing(Team(shared_clusters("separate"), name)) as team:
        yield team


@pytest.fixture
def java(clients):
    return partial(group_members.Driven, clients["java"].driver)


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

    team.take_turns(kinds)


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
