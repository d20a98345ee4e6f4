"""Every client's records and transactions in the agent view. `test_kills.py` has their groups."""

import subprocess
from functools import partial

import pytest

from benchmarks.testbed import Topics, kcat_path, wait_until
from tests.agents.balancer import Balancer
from tests.agents.fleet import STORAGES, Fleet
from tests.agents.flows import AT_HAND, FETCHED
from tests.interop.samples import assert_same_records, now_ms, records_for
from tests.members import GroupWire
from tests.transactions import ABORT, COMMIT
from tests.wire import PartitionWire

pytestmark = pytest.mark.interop

KINDS = AT_HAND + FETCHED


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("clients"), ["zone-a", "zone-b"]) as running, Balancer(running):
        yield running


@pytest.fixture(scope="module")
def topics(fleet):
    return Topics(fleet.bootstrap)


@pytest.fixture(params=["direct", "HAProxy"])
def bootstrap(request, fleet):
    return fleet.direct if request.param == "direct" else f"localhost:{fleet.balancer_port}"


@pytest.fixture(params=STORAGES)
def topic(request, topics, name):
    topics.create(name, config=STORAGES[request.param])
    return name


@pytest.mark.parametrize("kind", KINDS)
def test_a_client_reads_its_records_back_unchanged(bootstrap, topic, clients, kind):
    since_ms, sent = now_ms(), records_for(clients(kind))

    clients(kind).produce(bootstrap, topic, sent, "gzip")

    assert_same_records(clients(kind).consume(bootstrap, topic, len(sent)), sent, since_ms)


@pytest.mark.parametrize("kind", [each for each in KINDS if each != "kcat"])
def test_a_client_commits_aborts_and_reads_only_what_is_committed(bootstrap, topic, clients, kind):
    clients(kind).transact(bootstrap, topic, [([b"a", b"b"], COMMIT), ([b"c", b"d"], ABORT), ([b"e"], COMMIT)])

    received = clients(kind).consume(bootstrap, topic, 3, isolation_level="read_committed")

    assert [each.value for each in received] == [b"a", b"b", b"e"]


def test_kcat_commits_a_transaction(bootstrap, topics, topic):
    command = [kcat_path(), "-b", bootstrap, "-P", "-t", topic, "-m", "30", "-X", f"transactional.id={topic}"]

    subprocess.run(command, input=b"a\nb\n", timeout=60, check=True)

    wait_until(lambda: topics.end_offsets(topic, 1) == [3], "the marker")
    assert [each.value() for each in topics.read_committed(topic, 1)[0]] == [b"a", b"b"]


@pytest.mark.parametrize("kind", FETCHED)
def test_a_groups_offset_moves_with_its_transaction_and_the_group_is_listed(
    fleet, bootstrap, topics, name, clients, kind
):
    target = f"{name}-copy"
    topics.create(target, config=STORAGES["diskless"])
    relay = partial(clients(kind).relay, bootstrap, name, target)
    with PartitionWire.created(fleet.bootstrap, name) as partition:
        partition.write(b"a", b"b")

    relay(2, ABORT)
    relay(2, COMMIT)

    wait_until(lambda: topics.is_stable(target, 1), "the last marker")
    assert [each.value() for each in topics.read_committed(target, 1)[0]] == [b"a", b"b"]
    with GroupWire(fleet.bootstrap, name) as group:
        wait_until(lambda: group.offsets() == {(name, 0): 2}, "the group's offset")
    listings = clients(kind).driver.call("list_groups", bootstrap=bootstrap)["groups"].count(name)
    assert listings == 1 if bootstrap == fleet.direct else listings >= 1


def test_kafkas_tools_describe_the_cluster_as_it_is_shown(fleet, bootstrap, topics, name, clients):
    topics.create(name, 2)
    tool = clients("java").tool

    described = tool("TopicCommand", "--bootstrap-server", bootstrap, "--describe", "--topic", name)

    assert len([line for line in described.splitlines() if "Leader: 21" in line]) == 2
