"""The monitor of a real cluster."""

import contextlib
import shutil

import pytest
from confluent_kafka import Consumer, Producer

from benchmarks.testbed import Headrace, Topics, wait_until
from benchmarks.testbed.metrics import total, total_of_one
from benchmarks.testbed.operator import image_of, slowed
from headrace_core.generated.operations_pb2 import Trend
from tests.commands import output_of
from tests.faults.watching import QUICK, Writer, await_image, await_report, shares_of
from tests.members import GroupWire

NODES = [(role, number) for role in ("data-plane", "gateway") for number in (1, 2, 3)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = QUICK | {"broker.session.timeout.ms": 60_000}  # A slowed broker is to be demoted, and not fenced.
    settings["transaction.state.log.num.partitions"] = 1
    with Headrace(tmp_path_factory.mktemp("watched") / "data", 3, settings=settings) as cluster:
        yield cluster
    assert "Traceback" not in cluster.log_text()


def trends_in(report):
    return {each.group_id: Trend.Name(each.trend).removeprefix("TREND_").lower() for each in report.groups}


def test_the_canary_passes_every_gateway_and_broker_unseen_by_clients(cluster):
    def has_passed_all(report):
        return [(each.role, each.node_id) for each in report.canary if each.probes > each.failures] == NODES

    report = await_report(cluster, has_passed_all, "probes of every node")

    assert all(0 < each.slowest_s < 2 and each.lost == 0 for each in report.canary)
    assert "canary" not in output_of("topic", "list", "--dir", cluster.directory)


def test_groups_get_a_status_and_what_nobody_reads_is_flagged(cluster):
    for topic in "orders", "unread":
        Topics(cluster.bootstrap).create(topic, 1, 3)
    config = {"bootstrap.servers": cluster.bootstrap, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    with contextlib.ExitStack() as running, GroupWire(cluster.bootstrap, "headrace-router.dead") as router:
        consumers = {name: Consumer(config | {"group.id": name}) for name in ("well", "slow", "stuck", "gone")}
        for topic in "orders", "unread":
            running.enter_context(Writer(cluster, topic, 1, 20_000))
        for each in consumers.values():
            running.enter_context(contextlib.closing(each)).subscribe(["orders"])
        for each in consumers.values():
            each.commit(each.poll(60), asynchronous=False)
        consumers["gone"].close()
        router.commit("orders", 0)
        expected = {"well": "ok", "slow": "falling_behind", "stuck": "stalled", "gone": "stopped"}

        def has_judged_all(report):
            for name, count in ("well", 1000), ("slow", 1):
                if messages := consumers[name].consume(count, 0):
                    consumers[name].commit(messages[-1])
            return trends_in(report) == expected | {router.group: "stopped"} and len(report.unconsumed) == 1

        report = await_report(cluster, has_judged_all, "each group's status", detailed_group_id="stuck")

        assert total(cluster, "headrace_group_status", group="stuck", status="stalled") == 1
    (stuck,) = [each for each in report.groups if each.partitions]
    assert (stuck.group_id, stuck.partitions[0].committed_offset) == ("stuck", 1)
    assert stuck.lag_s >= 2 < stuck.lag_records
    assert image_of(cluster).topics[report.unconsumed[0].topic_id].name == "unread"
    assert all(each.flows[0].in_rate > 0 for each in [*report.topics, *report.brokers])
    assert report.tenants[0].rates["producer_byte_rate"] > 0


def test_a_commit_that_only_a_marker_follows_has_no_lag(cluster, name):
    Topics(cluster.bootstrap).create(name, 1, 3)
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "transactional.id": name})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(name, b"paid")
    producer.commit_transaction(60)
    for group, offset in ("before the record", 0), ("before the marker", 1):
        with GroupWire(cluster.bootstrap, group) as member:
            member.commit(name, offset)

    def has_judged_both(report):
        found = {each.group_id: (each.trend, each.lag_records) for each in report.groups}
        expected = {"before the record": (Trend.TREND_STOPPED, 2), "before the marker": (Trend.TREND_OK, 0)}
        return found.items() >= expected.items()

    await_report(cluster, has_judged_both, "the status of both groups")


@pytest.mark.parametrize("victim", ["the monitor's own", "another"])
def test_a_slowed_broker_loses_its_leaderships_until_it_recovers(cluster, name, victim):
    Topics(cluster.bootstrap).create(name, 6, 3)
    acting = image_of(cluster).acting_operator().id
    slow = acting % 3 + 1 if victim == "another" else acting

    def leads(count):
        return lambda image: shares_of(image, name)[1][slow] == count and image.nodes[slow].demoted == (count == 0)

    with Writer(cluster, name, 6, 100_000):
        with slowed(cluster, f"node-{slow}"):
            await_image(cluster, leads(0), "the demotion")
            assert [each.id for each in image_of(cluster).nodes.values() if each.demoted] == [slow]
        await_image(cluster, leads(2), "its leaderships to return")

    history = output_of("history", "--topic", name, "--dir", cluster.directory)
    assert f"(outlier, by Node:{acting}: broker {slow} kept work waiting " in history


def test_another_instance_takes_over_and_the_canary_shows_what_is_unavailable(cluster):
    acting = image_of(cluster).acting_operator().id

    cluster.kill(f"node-{acting}")

    heir = await_report(cluster, lambda report: report.canary, "another monitor").node_id
    assert heir != acting
    cluster.pause(f"node-{6 - acting - heir}")
    (survivor,) = [each for each in cluster.processes if each.broker_id == heir]
    wait_until(lambda: total_of_one(survivor, "headrace_canary_probes_total", outcome="failed") > 0, "a probe to fail")
    cluster.resume(f"node-{6 - acting - heir}")
    cluster.restart(f"node-{acting}")


def test_the_canary_notices_a_record_that_is_lost(tmp_path):
    with Headrace(tmp_path / "data", separate=True, settings=QUICK) as cluster:
        await_report(cluster, lambda report: any(each.probes > each.failures + 2 for each in report.canary), "probes")

        cluster.kill("data-plane-1")
        shutil.rmtree(cluster.directory / "data-plane-1")
        cluster.restart("data-plane-1")

        report = await_report(cluster, lambda report: any(each.lost for each in report.canary), "the loss")
        assert [(each.lost, each.failures > 0) for each in report.canary] == [(1, True)] * 2
