"""Audits of a real cluster that has lived through a known history."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from pathlib import Path

import pytest

import headrace
from benchmarks.testbed import Headrace, wait_until
from headrace_core.metadata.entries import apply_entry
from headrace_core.metadata.image import MetadataImage
from tests.commands import output_of, refusal_of
from tests.quorum import sealed_history
from tests.spark_jobs.running import QUICK_OPTIONS, SPARK_HOME, command_of, rows, run, standalone_cluster
from tests.spark_jobs.states import assert_same
from tests.wire import PartitionWire, Wire

pytestmark = pytest.mark.timeout(600)
MARKUP = "<img src=x onerror=alert(1)>"


@dataclass
class Past:
    cluster: Headrace
    quiet_until: datetime
    quiet_image: MetadataImage
    ended: datetime


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    settings = {"auto.leader.rebalance.enable": False, "broker.session.timeout.ms": 60_000}
    with Headrace(tmp_path_factory.mktemp("past") / "data", 3, True, settings) as cluster:
        with Wire(cluster.bootstrap) as wire:
            past = _live_through(cluster, wire)
        yield past


def _live_through(cluster, wire):
    def until(topic, leader, isr):
        def holds():
            state = wire.describe(topic).partitions[0]
            return (state.leader_id, sorted(state.isr_nodes)) == (leader, isr)

        wait_until(holds, f"{topic} to have the leader {leader} and the ISR {isr}")

    wire.create("orders", -1, -1, assignments=[{"partition_index": 0, "broker_ids": [1, 2, 3]}])
    wire.create(
        "risky", -1, -1, {"min.insync.replicas": "1"}, assignments=[{"partition_index": 0, "broker_ids": [2, 3]}]
    )
    with PartitionWire(cluster.bootstrap, "orders") as partition:
        partition.write(b"paid")
    quiet_image = reduce(lambda image, entry: apply_entry(image, entry)[0], sealed_history(cluster), MetadataImage())
    quiet_until = datetime.now(UTC)

    wire.alter("orders", {"retention.ms": "3600000"})
    cluster.kill("data-plane-3")
    until("risky", 2, [2])
    cluster.kill("data-plane-2")
    until("risky", -1, [])
    cluster.restart("data-plane-3")
    until("orders", 1, [1, 3])
    output_of("cluster", "elect", "risky", "--unclean", "--dir", cluster.directory)
    cluster.restart("data-plane-2")
    until("orders", 1, [1, 2, 3])
    until("risky", 3, [2, 3])
    output_of("cluster", "reassign", "risky", "--replicas", "1,3", "--dir", cluster.directory)
    wire.client_id = MARKUP
    wire.call("delete_topics", topics=[{"name": "risky"}])
    return Past(cluster, quiet_until, quiet_image, datetime.now(UTC))


@pytest.fixture(scope="module")
def audited(past, tmp_path_factory):
    out = tmp_path_factory.mktemp("audited") / "with space"
    place = "--dir", past.cluster.directory, "--out", out, "--until", past.ended.isoformat()
    return out, run(command_of("audit", *place, "--fail-on", "critical"), status=3)


def until_ended(past, table):
    return sorted(
        (row for row in rows(table) if row["time"] <= past.ended), key=lambda row: (row["offset"], row.get("index"))
    )


def test_the_findings_are_exactly_what_happened(past, audited):
    out, done = audited
    found = rows(out / "findings")

    assert sorted(
        (row["kind"], row["severity"], row["topic"], row["cause"], row["client_id"] or "") for row in found
    ) == [
        ("offline", "critical", "risky", "process_gone", ""),
        ("retention_cut", "warning", "orders", "request", "wire"),
        ("topic_deleted", "warning", "risky", "request", MARKUP),
        ("unclean_election", "critical", "risky", "unclean_election", "headrace"),
        ("under_min_isr", "warning", "orders", "process_gone", ""),
    ]
    (deletion,) = [row for row in found if row["kind"] == "topic_deleted"]
    assert deletion["source_address"].startswith("127.0.0.1:")
    assert deletion["offsets"] == [row["offset"] for row in rows(out / "changes") if row["kind"] == "topic_deleted"]
    assert "2 critical, 3 warning" in done.stdout
    assert "Writing findings" in done.stderr


def test_the_tables_hold_each_event_with_its_cause(past, audited):
    out, _ = audited

    def of_risky(table, *names):
        return [tuple(row[name] for name in names) for row in until_ended(past, out / table) if row["topic"] == "risky"]

    assert of_risky("leaderships", "leader", "cause") == [(2, "request"), (-1, "process_gone"), (3, "unclean_election")]
    assert of_risky("isr_intervals", "joined", "left", "cause") == [
        (None, None, "request"),
        ([], [3], "process_gone"),
        ([], [2], "process_gone"),
        ([3], [], "unclean_election"),
        ([2], [], "replica_caught_up"),
        ([], [], "reassignment"),
        ([1], [2], "replica_caught_up"),
    ]
    ((deleted_at, by),) = of_risky("topics", "end_offset", "end_client_id")
    assert (of_risky("leaderships", "end_offset")[-1], by) == ((deleted_at,), MARKUP)
    assert [
        (row["topic"], row["name"], row["old_value"], row["new_value"])
        for row in until_ended(past, out / "config_changes")
    ] == [
        ("risky", "min.insync.replicas", None, "1"),
        ("orders", "retention.ms", None, "3600000"),
    ]
    ended = [row for row in rows(out / "sessions") if row["end_time"] and row["end_time"] <= past.ended]
    assert sorted((row["node_id"], row["end_cause"], row["was_announced"]) for row in ended) == [
        (2, "process_gone", False),
        (3, "process_gone", False),
    ]
    assert all(0 < row["availability"] < 1 for row in rows(out / "availability"))


def test_the_report_needs_nothing_else_and_keeps_names_as_text(audited):
    page = (audited[0] / "report.html").read_text()

    assert "&lt;img src=x" in page
    assert not any(each in page for each in (MARKUP, "<script", "<link", "http:", "https:"))
    assert all(each in page for each in ("Live under epoch", "No leader", "In sync: [1] of [1, 2, 3]"))


@pytest.mark.lengthy
def test_a_standalone_cluster_gives_the_same_results(past, audited, tmp_path):
    place = "--dir", past.cluster.directory, "--out", tmp_path / "out", "--until", past.ended.isoformat()
    with standalone_cluster(tmp_path) as master:
        quick = "--conf", "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"
        done = run(command_of("metadata", "audit", *place, "--master", master, *quick, "--json"))

    summary = json.loads(done.stdout)
    assert sum(summary["counts"].values()) == len(rows(tmp_path / "out/findings"))
    assert summary["findings"][0]["severity"] == "critical"
    assert all(any((tmp_path / f"worker-{number}").iterdir()) for number in range(2))
    for table in "findings", "availability":
        assert sorted(map(repr, rows(tmp_path / "out" / table))) == sorted(map(repr, rows(audited[0] / table)))
    for table in "changes", "partition_states", "config_changes":
        assert until_ended(past, tmp_path / "out" / table) == until_ended(past, audited[0] / table)


@pytest.mark.lengthy
def test_a_quiet_time_has_no_findings_under_spark_submit(past, tmp_path):
    submit = SPARK_HOME / "bin/spark-submit", *QUICK_OPTIONS, Path(headrace.__file__).with_name("__main__.py")
    place = "--dir", past.cluster.directory, "--out", tmp_path, "--until", past.quiet_until.isoformat()

    assert ": no findings." in run([*submit, "audit", *place, "--fail-on", "info"]).stdout


@pytest.mark.lengthy
def test_the_state_at_a_past_moment_is_the_image_that_the_controller_had(past, tmp_path):
    stopped = "--from", past.cluster.directory / "controller-1"
    done = run(command_of("audit", *stopped, "--out", tmp_path, "--as-of", past.quiet_until.isoformat()))

    assert_same({each.name: rows(each) for each in (tmp_path / "state").iterdir()}, past.quiet_image)
    assert "risky" in done.stdout


def test_what_is_lacking_or_in_the_way_is_said_in_one_sentence(past, tmp_path):
    audit = "audit", "--dir", past.cluster.directory, "--out", tmp_path
    (tmp_path / "thesis.txt").write_text("precious")

    assert "Spark needs Java" in refusal_of(*audit, variables={"JAVA_HOME": str(tmp_path)})
    assert "is not empty" in refusal_of(*audit)
    assert [each.name for each in tmp_path.iterdir()] == ["thesis.txt"]
