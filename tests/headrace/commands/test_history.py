import re

import pytest

from benchmarks.testbed import Headrace, wait_until
from tests.commands import misuse_of, output_of, refusal_of
from tests.wire import Wire


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Broker 2 led `orders/0` until it was paused."""
    root = tmp_path_factory.mktemp("past")
    (root / "reader").write_text("only reads\n")
    settings = {"metadata.reader.secret.file": root / "reader", "broker.session.timeout.ms": 1500}
    with Headrace(root / "data", 3, settings=settings) as cluster, Wire(cluster.bootstrap) as wire:
        wire.create("orders", -1, -1, assignments=[{"partition_index": 0, "broker_ids": [2, 3, 1]}])
        wire.create("scratch", 1, 3)
        wire.alter("orders", {"retention.ms": "5000"})
        wire.call("delete_topics", topics=[{"name": "scratch"}])
        cluster.pause("node-2")
        wait_until(lambda: wire.describe("orders").partitions[0].leader_id == 3, "the leader to move")
        cluster.kill("node-2")
        yield cluster


def plainly(output):
    """Without times, offsets and ports."""
    output = re.sub(r"\d{4}-\d\d-\d\d [\d:.+-]+", "TIME", output)
    return [" ".join(line.split()) for line in re.sub(r"(?m)^ *\d+ |(?<=offset) \d+|:\d{4,5}", "", output).splitlines()]


def test_the_history_of_a_topic_says_who_did_what(cluster):
    by = "(request, by User:ANONYMOUS with client id 'wire' at 127.0.0.1)"

    *requests, move = plainly(output_of("history", "--topic", "orders", "--dir", cluster.directory))

    assert requests == [
        f"TIME orders: created with 1 new partition(s) {by}",
        f"TIME orders: retention.ms unset → 5000 {by}",
    ]
    assert move.startswith("TIME orders/0: leader moved 2 → 3; ISR 2,3,1 → 3,1 (session expired, by Node:")
    assert output_of("history", "--until", "1d", "--dir", cluster.directory) == "Nothing in the history matches.\n"


def test_the_history_of_a_broker_can_be_read_from_a_stopped_controller(cluster):
    lines = plainly(output_of("history", "--broker", 2, "--since", "1h", "--from", cluster.directory / "node-2"))

    assert [line.split(" (")[0] for line in lines[:2]] == ["TIME node 2 started at 127.0.0.1", "TIME node 2 live"]
    assert not any("node 3" in line or "retention" in line for line in lines)


def test_why_follows_the_causes_back_to_when_all_was_well(cluster):
    assert plainly(output_of("why", "orders/0", "--dir", cluster.directory)) == [
        "orders/0 has the leader 3, the replicas 2,3,1 and the ISR 3,1.",
        "leader moved 2 → 3; ISR 2,3,1 → 3,1 because broker 2's session expired at TIME (offset)",
    ]

    cluster.restart("node-2")
    with Wire(cluster.bootstrap) as wire:
        wait_until(lambda: wire.describe("orders").partitions[0].leader_id == 2, "the leader to return")

    _, *steps = plainly(output_of("why", "orders/0", "--dir", cluster.directory))
    assert [step.split(" because")[0] for step in steps] == [
        "leader moved 3 → 2",
        "ISR 3,1 → 3,1,2",
        "leader moved 2 → 3; ISR 2,3,1 → 3,1",
    ]
    assert plainly(output_of("why", "scratch/0", "--dir", cluster.directory))[0] == "scratch/0 no longer exists."


def test_the_second_secret_reads_the_history_and_nothing_else(cluster):
    voters = f"--set=controller.quorum.voters={cluster.processes[0].setting('controller.quorum.voters')}"

    assert "orders" in output_of("history", voters, "--set=cluster.secret=only reads")
    assert "another cluster secret" in refusal_of("cluster", "elect", voters, "--set=cluster.secret=only reads")
    assert "does not accept the secret" in refusal_of("history", voters, "--set=cluster.secret=guessed")


def test_bad_input_gets_one_sentence(cluster, tmp_path):
    assert "no partition 1 of a topic 'orders'" in refusal_of("why", "orders/1", "--dir", cluster.directory)
    assert "no partition 1 of a topic 'my-orders'" in refusal_of("why", "my-orders-1", "--dir", cluster.directory)
    assert "as TOPIC/PARTITION" in misuse_of("why", "orders")
    assert "Cannot read a controller's journal" in refusal_of("history", "--from", tmp_path)
    assert "neither --until nor --from" in misuse_of("audit", "--follow", "--from", tmp_path)


def test_without_the_extra_an_audit_says_what_to_install(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['pyspark'] = None\n")

    assert "pip install '.[spark]'" in refusal_of("audit", "--from", tmp_path, variables={"PYTHONPATH": str(tmp_path)})
