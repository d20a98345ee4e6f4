"""Small rounds of the real workloads against a real cluster."""

from dataclasses import replace

import pytest
from confluent_kafka.admin import AdminClient

from benchmarks.__main__ import main
from benchmarks.load import Load, Server
from benchmarks.testbed import TestbedError
from benchmarks.workloads import PARTITIONS, WORKLOADS, Pattern

RECORDS = 200
TRANSACTIONAL = ["txn1", "txn16"]


def small(name, **changes):
    return replace(WORKLOADS[name], records=RECORDS, **changes)


def topic_names(cluster):
    return set(AdminClient({"bootstrap.servers": cluster.bootstrap}).list_topics(timeout=30).topics)


@pytest.fixture(scope="module")
def load():
    with Load() as load:
        yield load


@pytest.fixture(scope="module")
def server(cluster):
    return Server("Headrace", cluster.bootstrap, cluster.pids, cluster.directory)


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name not in TRANSACTIONAL])
def test_a_round_stores_every_record_and_is_measured(load, server, name):
    workload = small(name)

    with load.prepared_topic(workload, server) as topic:
        sample = load.measure(workload, server, topic)
        assert sum(server.topics.end_offsets(topic, workload.partitions)) == RECORDS

    assert sample.records_per_s > 0
    assert sample.cpu_us_per_record > 0
    assert len(sample.latencies_ms) == (RECORDS - PARTITIONS if workload.pattern is Pattern.PACED else 0)
    assert all(latency_ms > 0 for latency_ms in sample.latencies_ms)


@pytest.mark.parametrize("name", TRANSACTIONAL)
def test_each_transaction_of_a_round_has_ten_records_and_three_markers(load, server, name):
    workload = small(name)

    with load.prepared_topic(workload, server) as topic:
        sample = load.measure(workload, server, topic)
        assert sum(server.topics.end_offsets(topic, PARTITIONS)) == (RECORDS // 10 + workload.producers) * (10 + 3)

    assert sample.records == RECORDS
    assert sample.cpu_us_per_record > 0


def test_a_topic_with_more_committed_records_than_were_sent_fails_the_round(load, server):
    workload = replace(WORKLOADS["txn1"], records=10)

    with load.prepared_topic(workload, server) as topic:
        load.measure(workload, server, topic)
        with pytest.raises(TestbedError, match="holds 40 committed records"):
            load.measure(workload, server, topic)


def test_a_shortened_round_has_whole_transactions():
    assert [WORKLOADS["txn1"].scaled(factor).records for factor in (0.001, 0.264)] == [10, 260]


def test_a_round_leaves_no_topic_and_no_files(cluster, load, server):
    workload = small("backlog")

    with load.prepared_topic(workload, server) as topic:
        assert list(cluster.directory.rglob(f"{topic}-*"))

    assert topic not in topic_names(cluster)
    assert not list(cluster.directory.rglob(f"{topic}-*"))


@pytest.mark.parametrize(
    ("name", "client_limit", "complaint"),
    [("chatty", "max.request.size", "RecordTooLargeException"), ("librdkafka", "message.max.bytes", "too large")],
)
def test_a_send_that_the_server_refuses_fails_the_round(load, server, name, client_limit, complaint):
    oversized = small(name, value_bytes=1_100_000, producers=1, producer_config={client_limit: "2000000"})

    with pytest.raises(TestbedError, match=complaint):
        load.run_round(replace(oversized, records=1), server)


def test_a_topic_with_more_records_than_were_sent_fails_the_round(load, server):
    workload = small("default")

    with load.prepared_topic(workload, server) as topic:
        load.measure(workload, server, topic)
        with pytest.raises(TestbedError, match=f"holds {2 * RECORDS} records"):
            load.measure(workload, server, topic)


def test_profiling_repeats_one_workload_against_a_running_cluster(cluster, capsys, monkeypatch):
    monkeypatch.setitem(WORKLOADS, "backlog", small("backlog"))
    topics_before = topic_names(cluster)

    main(["--profile", cluster.bootstrap, "--workloads", "backlog", "--rounds", "2"])

    lines = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in lines] == ["backlog, round 1", "backlog, round 2"]
    assert topic_names(cluster) <= topics_before
