"""A rolling upgrade of real processes. `cluster.version.max=1` makes a process one of the older release."""

from benchmarks.testbed import Headrace, Topics, wait_until
from benchmarks.testbed.operator import report_of
from headrace_core.metadata.versions import SUPPORTED
from tests.commands import output_of, refusal_of
from tests.faults.traffic import Traffic
from tests.wire import Wire

NEWEST = SUPPORTED[-1]


def reported_versions(cluster):
    """The newest that a gateway supports, and the finalized one."""
    with Wire(cluster.bootstrap) as wire:
        answer = wire.call("api_versions", client_software_name="a", client_software_version="1")
    (supported,) = [each.max_version for each in answer.supported_features if each.name == "cluster.version"]
    (finalized,) = [each.max_version_level for each in answer.finalized_features if each.name == "cluster.version"]
    return supported, finalized


def test_a_roll_through_two_cluster_versions_fails_no_send(tmp_path):
    with Headrace(tmp_path / "data", brokers=3, settings={"cluster.version.max": 1, "monitor.enable": True}) as cluster:
        topics, place = Topics(cluster.bootstrap), ("--dir", cluster.directory)
        topics.create("orders", 3, 3)

        def upgrade(name):
            cluster.terminate(name)
            cluster.restart(name, {"cluster.version.max": NEWEST})
            wait_until(lambda: topics.are_in_sync(3), "every replica to be in sync")
            traffic.flows()

        with Traffic(cluster, "orders", 3) as traffic:
            upgrade("node-1")
            upgrade("node-2")
            assert refusal_of("cluster", "finalize", *place) == "Voter 3 supports only version 1, so upgrade it first."
            upgrade("node-3")
            assert reported_versions(cluster) == (NEWEST, 1)
            assert f"Version {NEWEST} can be finalized." in output_of("cluster", "version", *place)
            assert output_of("cluster", "finalize", *place) == f"The cluster is at version {NEWEST}.\n"
            wait_until(lambda: reported_versions(cluster) == (NEWEST, NEWEST), "the gateway to report the new version")
            wait_until(lambda: report_of(cluster).canary, "the monitor to begin")
            traffic.flows()

        cluster.terminate("node-3")
        old_command = cluster.processes[2].command[3:]
        sentence = refusal_of(*old_command, "--set", "cluster.version.max=1")
        assert sentence == f"The cluster is at version {NEWEST}, and this process supports only version 1."
    assert "Traceback" not in cluster.log_text()
