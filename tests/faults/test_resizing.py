"""Real clusters that are balanced, grow and shrink."""

import contextlib
import json
import os
import shlex
import signal
import sys
from statistics import fmean

import pytest

from benchmarks.testbed import Headrace, Topics, wait_until
from benchmarks.testbed.metrics import total
from benchmarks.testbed.operator import image_of
from headrace_core.metadata.image import INTERNAL_TENANT
from tests.commands import output_of, refusal_of
from tests.faults.traffic import Traffic
from tests.faults.watching import STEADY, Writer, await_image, await_report, shares_of
from tests.wire import Wire

PRODUCE = "producer_byte_rate"


def with_room(tmp_path, brokers, room, settings, *options, separate=False):
    cluster = Headrace(tmp_path / "data", brokers, separate, STEADY | settings)
    cluster.options = ["--max-brokers", str(room), *options]
    return cluster


def names_listed(cluster):
    return [each["name"] for each in json.loads((cluster.directory / "cluster.json").read_text())["processes"]]


def await_surveys(cluster, count):
    def times(report):
        return {flow.time_ms for each in report.brokers for flow in each.flows}

    known = times(await_report(cluster, times, "a survey", charts_brokers=True))
    return await_report(cluster, lambda report: len(times(report) - known) >= count, "surveys", charts_brokers=True)


def test_a_fourth_broker_gets_an_even_share_under_load_and_then_nothing_moves(tmp_path):
    with with_room(tmp_path, 3, 4, {"balancer.enable": True}) as cluster:
        place = "--dir", cluster.directory
        Topics(cluster.bootstrap).create("orders", 24, 2)

        def is_even(image):
            replicas, leaders = shares_of(image, "orders")
            return all(11 <= replicas[each] <= 13 and leaders[each] == 6 for each in (1, 2, 3, 4))

        with Traffic(cluster, "orders", 24):
            output_of("cluster", "scale", "--brokers", 4, *place)
            await_image(cluster, is_even, "an even share")

            moves = await_surveys(cluster, 2).balancer.moves_made
            assert await_surveys(cluster, 6).balancer.moves_made == moves
        image = image_of(cluster)
        assert is_even(image)
        assert all(not {1, 4} <= set(each.replicas) for _, _, each in image.all_partitions()), "they share a zone"
        assert {each.leader for each in image.topics_by_name[INTERNAL_TENANT, "__canary"].partitions} == {1, 2, 3, 4}
        assert "had 16 replicas, and broker 4 had 0)" in output_of("history", "--topic", "orders", *place)
        assert refusal_of("cluster", "scale", "--brokers", 3, *place).startswith("Broker 4 has replicas")
        assert refusal_of("cluster", "scale", "--brokers", 5, *place).startswith("It can have 3 to 4 brokers")
    assert "Traceback" not in cluster.log_text()


def test_the_balancer_keeps_a_tenant_confined_and_ends_a_drain_and_the_canary_lets_a_dead_broker_go(tmp_path):
    with with_room(tmp_path, 1, 3, {"balancer.enable": True}) as cluster:
        place = "--dir", cluster.directory
        output_of("cluster", "scale", "--brokers", 3, *place)
        output_of("tenant", "confine", "default", 1, 2, *place)
        output_of("cluster", "drain", 2, *place)
        Topics(cluster.bootstrap).create("orders", 6)
        output_of("cluster", "drain", 2, "--undo", *place)
        await_image(cluster, lambda image: shares_of(image, "orders")[0] == {1: 3, 2: 3}, "an even share of two")

        with Writer(cluster, "orders", 6, 600_000):
            await_report(cluster, lambda report: any(each.log_bytes > 500_000 for each in report.brokers), "records")
            output_of("cluster", "drain", 2, "--throttle", 1, "--no-wait", *place)
            output_of("cluster", "reassign", "orders", "--cancel", *place)
            await_image(cluster, lambda image: shares_of(image, "orders")[0] == {1: 6}, "the balancer to empty it")
        assert "broker 2 was draining" in output_of("history", "--topic", "orders", *place)

        canary = INTERNAL_TENANT, "__canary"
        await_image(cluster, lambda image: (3,) in [p.replicas for p in image.topics_by_name[canary].partitions], "it")
        listed = json.loads((cluster.directory / "cluster.json").read_text())["processes"]
        os.kill(listed[2]["pid"], signal.SIGKILL)
        await_image(cluster, lambda image: image.nodes[3].fenced, "broker 3 to be fenced")
        output_of("cluster", "drain", 3, *place)
        assert output_of("cluster", "drain", 3, "--forget", *place) == "Node 3 is forgotten.\n"
    assert "Traceback" not in cluster.log_text()


@pytest.mark.timeout(300)
def test_a_ramp_brings_throttling_then_a_broker_then_the_full_quota_and_its_end_takes_the_broker_away(tmp_path):
    settings = {"quota.broker.write.bytes.per.second": 1_000_000, "capacity.headroom": 0.1}
    settings |= {"capacity.grow.after.ms": 3000, "capacity.shrink.after.ms": 4000}
    with with_room(tmp_path, 1, 2, settings, "--autoscale") as cluster:
        output_of("quota", "set", f"{PRODUCE}=1.5e6", "--dir", cluster.directory)
        Topics(cluster.bootstrap).create("orders", 8)

        def has_its_whole_quota(report):
            return any(1.4e6 < fmean(flow.in_rate for flow in each.flows[-10:]) < 1.6e6 for each in report.topics)

        with Writer(cluster, "orders", 8, 500_000) as writer:
            assert await_surveys(cluster, 8).capacity.brokers_needed == 1

            writer.bytes_per_s = 2_500_000
            held = await_report(cluster, lambda report: any(each.throttled for each in report.tenants), "throttling")
            assert held.capacity.brokers == 1
            await_image(cluster, lambda image: shares_of(image, "orders")[0] == {1: 4, 2: 4}, "a second broker")
            assert total(cluster, "headrace_capacity_needed", role="data-plane") == 2
            await_report(cluster, has_its_whole_quota, "the full quota", charted_topic_ids=[held.topics[0].topic_id])

            writer.bytes_per_s = 100_000
            await_image(cluster, lambda image: list(image.nodes) == [1], "the second broker to go")
        wait_until(lambda: names_listed(cluster) == ["node-1"], "the launcher to say so")
        assert "(capacity, by Node:1: 1 brokers and " in output_of("history", "--dir", cluster.directory)
    assert "Traceback" not in cluster.log_text()


def test_gateways_come_and_go_with_their_connections(tmp_path):
    settings = {"max.connections": 10, "capacity.grow.after.ms": 500, "capacity.shrink.after.ms": 1000}
    with with_room(tmp_path, 1, 2, settings | {"capacity.max.brokers": 1}, "--autoscale", separate=True) as cluster:
        with contextlib.ExitStack() as clients:
            for _ in range(8):
                clients.enter_context(Wire(cluster.bootstrap)).call("metadata", topics=[])
            wait_until(lambda: "gateway-2" in names_listed(cluster), "a second gateway")

        await_image(cluster, lambda image: 202 not in image.nodes, "it to go")
        assert "gateway-2" not in names_listed(cluster)


def test_a_hook_gets_the_counts_and_its_failure_is_logged(tmp_path):
    script = "import sys; open(sys.argv[1], 'w').write(' '.join(sys.argv[2:])); sys.exit(3)"
    hook = shlex.join([sys.executable, "-c", script, str(told := tmp_path / "it was told")])
    with Headrace(tmp_path / "data", settings=STEADY | {"capacity.hook": hook, "capacity.min.brokers": 2}) as cluster:
        wait_until(lambda: "The capacity hook has failed: it exited with status 3." in cluster.log_text(), "the hook")

    assert told.read_text() == "--brokers 2 --gateways 1"


def test_a_cluster_that_has_grown_starts_again_at_that_size(tmp_path):
    with with_room(tmp_path, 1, 2, {}) as cluster:
        output_of("cluster", "scale", "--brokers", 2, "--dir", cluster.directory)

    with Headrace(cluster.directory) as again:
        assert [each.broker_id for each in again.processes] == [1, 2]
    assert refusal_of("up", "--dir", tmp_path / "other", "--autoscale").startswith("--autoscale needs --max-brokers")
