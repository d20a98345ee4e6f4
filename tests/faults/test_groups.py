from benchmarks.testbed import Headrace, wait_until
from tests.commands import output_of
from tests.conftest import SETTINGS, SHAPES
from tests.interop.group_members import Confluent
from tests.interop.test_groups import Team
from tests.wire import Wire


def test_killing_each_coordinator_and_gateway_loses_no_commit_and_starts_no_rebalance(tmp_path):
    with Headrace(tmp_path / "data", **SHAPES["separate"]) as cluster:
        team = Team(cluster, "orders")
        try:
            team.add(Confluent), team.add(Confluent)
            team.settle()
            team.flows()
            before = output_of("group", "history", "orders", "--dir", cluster.directory)

            for earlier, name in enumerate(("group-coordinator-1", "group-coordinator-2", "gateway-2", "gateway-1")):
                cluster.kill(name)
                wait_until(lambda n=earlier: cluster.log_text().count("its process is gone") > n, "the fence")
                team.flows()
                cluster.restart(name)
                cluster.wait_until_healthy()

            assert output_of("group", "history", "orders", "--dir", cluster.directory) == before
        finally:
            for member in team.members:
                member.stop()
    assert "Traceback" not in cluster.log_text()


def test_members_carry_on_after_a_time_without_any_broker(tmp_path):
    with Headrace(tmp_path / "data", separate=True, settings=SETTINGS) as cluster:
        team = Team(cluster, "orders")
        try:
            team.add(Confluent)
            team.settle()
            team.flows()

            cluster.kill("data-plane-1")
            with Wire(cluster.bootstrap) as wire:
                wait_until(lambda: wire.describe("orders").partitions[0].leader_id == -1, "the fence")
                assert list(wire.addresses()) == [1]
            cluster.restart("data-plane-1")
            cluster.wait_until_healthy()

            team.flows()
        finally:
            for member in team.members:
                member.stop()
