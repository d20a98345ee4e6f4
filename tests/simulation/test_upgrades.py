"""Cluster versions. `cluster.version.max=1` makes a process one of the older release."""

import pytest

from headrace_core.errors import CannotStart, Refusal
from headrace_core.generated.controller_pb2 import (
    DRAIN_STEP_FORGET,
    DrainRequest,
    FinalizeVersionRequest,
    ResumeRestoreRequest,
)
from headrace_core.rpc.methods import DRAIN, FINALIZE_VERSION, RESUME_RESTORE
from tests.simulation.clients import Producer
from tests.simulation.cluster import combined, separate, simulate

OLD = {"cluster.version.max": 1}


async def restart(cluster, node_id, version):
    machine = cluster[node_id]
    await machine.stop()
    machine.settings["cluster.version.max"] = version
    machine.start()
    await cluster.until(lambda: machine.is_serving, f"node {node_id} to serve")


async def finalize(cluster, version):
    """Returns the refusal, if any."""
    try:
        await cluster.ask_controller(FINALIZE_VERSION, FinalizeVersionRequest(version=version))
    except Refusal as refusal:
        return refusal.message
    return None


@pytest.mark.parametrize(("settings", "version"), [({}, 5), (OLD, 1)])
def test_a_new_cluster_starts_at_the_newest_version_that_it_supports(settings, version):
    async def story(cluster):
        return {machine.process.node.view.image.cluster_version for machine in cluster.machines.values()}

    assert simulate(story, combined(3), settings=settings) == {version}


def test_a_version_is_finalized_only_once_every_voter_and_node_supports_it():
    async def story(cluster):
        await cluster.create("orders", [(1, 2, 3)])
        producer = Producer(cluster, "producer", "orders", 0)
        for node_id in [101, 102, 103, 1, 2, 3, 201]:
            kind = "Voter" if 100 < node_id < 200 else "Node"
            assert await finalize(cluster, 2) == f"{kind} {node_id} supports only version 1, so upgrade it first."
            await restart(cluster, node_id, 2)
            await cluster.expect(producer.send(1), "a write")
        assert cluster.image.cluster_version == 1

        assert await finalize(cluster, 3) == "Voter 101 supports only versions 1 to 2, so upgrade it first."
        assert [await finalize(cluster, 2), await finalize(cluster, 2)] == [None, None]
        assert await finalize(cluster, 1) == "The cluster is at version 2, and never goes back to an older one."
        assert cluster.image.cluster_version == 2
        await cluster.judge()

    simulate(story, separate(3, gateways=1), settings=OLD)


def test_a_call_waits_for_its_version():
    async def story(cluster):
        for node_id in cluster.machines:
            await restart(cluster, node_id, 2)
        with pytest.raises(Refusal, match="That needs cluster version 2, and this cluster is at 1"):
            await cluster.ask_controller(RESUME_RESTORE, ResumeRestoreRequest())
        await finalize(cluster, 2)
        assert not (await cluster.ask_controller(RESUME_RESTORE, ResumeRestoreRequest())).awaited_ids

    simulate(story, separate(1, controllers=1, gateways=1), settings=OLD)


def test_a_process_that_is_down_holds_a_version_back_until_it_returns_or_is_forgotten():
    async def story(cluster):
        for node_id in [101, 102, 103, 1, 201]:
            await restart(cluster, node_id, 2)
        for node_id in [103, 201, 202]:
            cluster[node_id].kill()
        await cluster.until(lambda: cluster.image.nodes[202].fenced, "the gateway to be fenced")

        assert (await finalize(cluster, 2)).startswith("Voter 103 is down")
        await restart(cluster, 103, 2)
        assert (await finalize(cluster, 2)).endswith("run `headrace cluster drain 202 --forget`.")
        await cluster.ask_controller(DRAIN, DrainRequest(node_id=202, step=DRAIN_STEP_FORGET))
        assert await finalize(cluster, 2) is None  # Node 201 is down too, but was upgraded.

    simulate(story, separate(1), settings=OLD)


def test_a_process_can_go_back_to_the_old_release_until_the_version_is_finalized():
    async def story(cluster):
        for node_id in cluster.machines:
            await restart(cluster, node_id, 2)
        await restart(cluster, 1, 1)
        return await finalize(cluster, 2)

    refusal = simulate(story, separate(1, controllers=1, gateways=1), settings=OLD)

    assert refusal == "Node 1 supports only version 1, so upgrade it first."


@pytest.mark.parametrize("node_id", [1, 101, 201])
def test_a_process_that_lacks_the_finalized_version_stops_and_says_so(node_id):
    with pytest.raises(ExceptionGroup) as failures:
        simulate(lambda cluster: restart(cluster, node_id, 1), separate(1, controllers=1, gateways=1))

    assert failures.group_contains(CannotStart, match="^The cluster is at version 5, and this process supports only v")
