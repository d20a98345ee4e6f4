"""The verbs that ask the monitor."""

from collections import Counter
from contextlib import contextmanager

import pytest

from benchmarks.testbed import Headrace, Topics, wait_until
from benchmarks.testbed.operator import image_of, slowed
from tests.commands import at_terminal, failure_of, in_process, json_of, misuse_of
from tests.members import ClassicMember, assignment
from tests.wire import BROKER, PartitionWire, Wire

WATCHED = {"monitor.enable": True, "monitor.interval.ms": 100, "monitor.window.ms": 1000}
WATCHED |= {"group.initial.rebalance.delay.ms": 0, "monitor.demotion.enable": False}  # The machine may be busy.


@pytest.fixture(scope="module")
def north(tmp_path_factory):
    settings = WATCHED | {"cluster.region": "north"}
    with Headrace(tmp_path_factory.mktemp("north") / "data", brokers=2, settings=settings) as cluster:
        yield cluster
    assert "Traceback" not in cluster.log_text()


@pytest.fixture
def ask(north):
    return lambda *words, run=json_of: run(*words, "--dir", north.directory)


def crowd(north, ask, name):
    Topics(north.bootstrap).create(name, 8, 1)
    ask("cluster", "reassign", name, "--replicas", 1)


def replicas_by_broker(north):
    own = [each for topic, _, each in image_of(north).all_partitions() if topic.tenant == "default"]
    return Counter(broker for each in own for broker in each.replicas)


@contextmanager
def switched_on(north, setting):
    with Wire(north.bootstrap) as wire:
        wire.alter("", {setting: "true"}, BROKER)
        yield
        wire.alter("", {setting: None}, BROKER)


def test_a_dry_run_lists_the_moves_and_a_run_waits_until_they_are_made(north, ask, name):
    crowd(north, ask, name)
    before = replicas_by_broker(north)

    moves = ask("cluster", "balance", "--dry-run")["moves"]

    assert {(each["topic"], *each["from"], *each["to"]) for each in moves} == {(name, 1, 2)}
    assert replicas_by_broker(north) == before
    status, output, shown = ask("cluster", "balance", run=at_terminal)
    assert (status, moves[0]["reason"] in output, "Balancing" in shown) == (0, True, True)
    assert output.endswith(f"Moves made: {len(moves)}. None is left.\n")
    assert not any(each.is_moving for _, _, each in image_of(north).all_partitions())
    assert replicas_by_broker(north)[2] == before[2] + len(moves)
    assert ask("cluster", "balance", run=in_process) == (0, "No move would make the brokers more even.\n", [])


def test_a_run_goes_on_without_the_command(north, ask, name):
    crowd(north, ask, name)
    before = replicas_by_broker(north)

    moves = ask("cluster", "balance", "--no-wait")["moves"]

    assert moves
    wait_until(lambda: replicas_by_broker(north)[1] == before[1] - len(moves), "the moves")


def test_a_run_ends_even_though_the_balancer_is_always_on(north, ask, name):
    crowd(north, ask, name)

    with switched_on(north, "balancer.enable"):
        ask("cluster", "balance")

        assert not any(each.is_moving for _, _, each in image_of(north).all_partitions())
        assert ask("cluster", "balance", "--dry-run")["moves"] == []


def test_the_monitor_shows_the_canary_and_what_nobody_consumes(north, ask, name):
    with PartitionWire.created(north.bootstrap, name) as partition:

        def is_flagged():
            partition.write(b"unread")
            return {"topic": name, "partitions": [0]} in ask("cluster", "monitor")["unconsumed"]

        wait_until(is_flagged, "the partition to be flagged")
    report = ask("cluster", "monitor")

    paths = {(each["role"], each["node"]): (each["availability"] > 0, each["lost"]) for each in report["canary"]}
    assert paths == {(role, node): (True, 0) for role in ("gateway", "data-plane") for node in (1, 2)}
    assert [(each["broker"], each["in_bytes_per_s"] > 0) for each in report["brokers"]] == [(1, True), (2, True)]
    assert [name, "0"] in map(str.split, ask("cluster", "monitor", run=in_process)[1].splitlines())


def test_capacity_says_what_runs_and_what_is_needed(ask):
    capacity = ask("cluster", "capacity")

    assert (capacity["region"], 0 < capacity["headroom"] <= 1) == ("north", True)
    assert capacity["roles"][0] == {"role": "data-plane", "nodes": 2, "needed": 2}
    assert ask("cluster", "capacity", run=in_process)[1].startswith("Region: north; headroom: ")


def test_a_stalled_group_is_shown_with_its_lag(north, ask, name):
    with (
        PartitionWire.created(north.bootstrap, name) as partition,
        ClassicMember(north.bootstrap, name, "a") as member,
    ):
        partition.write(b"a", b"b", b"c")
        member.join()
        member.sync({member: assignment(name, [0])})
        member.commit(name, 1)

        wait_until(lambda: [each["status"] for each in ask("group", "status")["groups"]] == ["stalled"], "the stall")

        (position,) = ask("group", "status", name)["partitions"]
        assert (position["topic"], position["committed"], position["lag"], position["lag_s"] > 0) == (name, 1, 2, True)
        assert ask("group", "status", name, run=in_process)[1].splitlines()[1].split()[:3] == [name, "stalled", "2"]
    assert ask("group", "status", "absent", run=failure_of) == "The monitor has seen no group 'absent'."


def test_a_tenant_goes_to_the_region_and_to_the_most_headroom(north, ask, tmp_path, profiles_file):
    def create(*words, run=json_of):
        return run("tenant", "create", *words)

    def tenants_on(profile):
        return {each["tenant"] for each in json_of("tenant", "list", "--profile", profile)["tenants"]} - {"default"}

    assert create("shop", "--anywhere", run=failure_of).startswith("There are no clusters to pick from")
    full = WATCHED | {"cluster.region": "south", "quota.broker.write.bytes.per.second": 1}
    with Headrace(tmp_path / "south", settings=full) as south:
        json_of("profile", "create", "full", "--dir", south.directory)
        ask("profile", "create", "roomy")
        wait_until(lambda: json_of("cluster", "capacity", "--profile", "full")["headroom"] == 0, "the canary's writes")

        assert "Picked roomy, because it has the most headroom.\n" in create("shop", "--anywhere", run=in_process)[1]
        assert create("bank", "--region", "south")["picked"] == "full"
        assert "roomy already has a tenant 'shop'" in create("shop", "--region", "south", run=failure_of)
        assert (
            create("mill", "--region", "west", run=failure_of) == "No cluster in the region west can take the tenant."
        )
        assert ask("tenant", "create", "mill", "--anywhere", run=misuse_of).startswith("Give only one of")
        assert (tenants_on("roomy"), tenants_on("full")) == ({"shop"}, {"bank"})

    placed = create("mill", "--anywhere")

    assert (placed["picked"], placed["created"]) == ("roomy", "mill")
    assert placed["clusters"][0]["passed_over"].startswith("No leading controller answers")


def test_health_names_a_demoted_broker(north, ask):
    sentence = "Broker 2 is demoted, because it is slower than its peers."

    with switched_on(north, "monitor.demotion.enable"), slowed(north, "node-2"):
        wait_until(lambda: image_of(north).nodes[2].demoted, "the demotion")

        assert sentence in json_of("cluster", "health", "--dir", north.directory, status=1)["problems"]
        assert [each["demoted"] for each in ask("cluster", "monitor")["brokers"]] == [False, True]
