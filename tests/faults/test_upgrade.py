"""A rolling upgrade of real processes. `cluster.version.max=1` makes a process one of the older release."""

from benchmarks.testbed import Headrace, Topics, wait_until
from tests.commands import output_of, refusal_of
from tests.faults.traffic import Traffic
from tests.wire import Wire


def reported_versions(cluster):
    """The newest that a gateway supports, and the finalized one."""
    with Wire(cluster.bootstrap) as wire:
        answer = wire.call("api_versions", client_software_name="a", client_software_version="1")
    (supported,) = [each.max_version for each in answer.supported_features if each.name == "cluster.version"]
    (finalized,) = [each.max_version_level for each in answer.finalized_features if each.name == "cluster.version"]
    return supported, finalized


def test_a_roll_through_two_cluster_versions_fails_no_send(tmp_path):
    with Headrace(tmp_path / "data", brokers=3, settings={"cluster.version.max": 1}) as cluster:
        topics, place = Topics(cluster.bootstrap), ("--dir", cluster.directory)
        topics.create("orders", 3, 3)

        def upgrade(name):
            cluster.terminate(name)
            cluster.restart(name, {"cluster.version.max": 3})
            wait_until(lambda: topics.are_in_sync(3), "every replica to be in sync")
            traffic.flows()

        with Traffic(cluster, "orders", 3) as traffic:
            upgrade("node-1")
            upgrade("node-2")
            assert refusal_of("cluster", "finalize", *place) == "Voter 3 supports only version 1, so upgrade it first."
            upgrade("node-3")
            assert reported_versions(cluster) == (3, 1)
            assert "Version 3 can be finalized." in output_of("cluster", "version", *place)
            assert output_of("cluster", "finalize", *place) == "The cluster is at version 3.\n"
            wait_until(lambda: reported_versions(cluster) == (3, 3), "the gateway to report the new version")
            traffic.flows()

        cluster.terminate("node-3")
        old_command = cluster.processes[2].command[3:]
        sentence = refusal_of(*old_command, "--set", "cluster.version.max=1")
        assert sentence == "The cluster is at version 3, and this process supports only version 1."
    assert "Traceback" not in cluster.log_text()
