import socket

import pytest

from headrace.clients.topics import TopicClient
from headrace.testing import Cluster, ClusterError

RECORDS = [(None, b"placed"), (None, b"paid")]


def in_sync(cluster, topic):
    return [sorted(each.isr) for each in TopicClient(cluster.bootstrap).describe(topic)]


def records_in(cluster, topic):
    return [(each.key(), each.value()) for each in TopicClient(cluster.bootstrap).messages(topic, follow=False)]


def test_records_survive_each_fault_and_a_returned_broker_is_in_sync():
    with Cluster(brokers=3, settings={"broker.session.timeout.ms": 1500}) as cluster:
        topic = cluster.create_topic(partitions=3)
        lonely = cluster.create_topic(replication_factor=1)
        TopicClient(cluster.bootstrap).produce(topic, RECORDS)

        paused = cluster.leader(topic)
        cluster.pause_broker(paused)
        assert cluster.leader(topic) != paused
        assert cluster.leader(cluster.create_topic()) != paused
        cluster.resume_broker(paused)
        assert in_sync(cluster, topic) == [[1, 2, 3]] * 3

        absent = cluster.leader(lonely)
        first, second = sorted({1, 2, 3} - {absent})
        cluster.stop_broker(absent)
        assert f"node {absent}: Stopped." in cluster.log_text()
        with pytest.raises(ClusterError, match=rf"none of its replicas \[{absent}\] runs"):
            cluster.leader(lonely)

        cluster.kill_broker(first)
        with pytest.raises(ClusterError, match=rf"no quorum: .* the running ones are \[{second}\]"):
            cluster.create_topic()
        cluster.kill_broker(second)
        cluster.restart_broker(first)
        cluster.restart_broker(second)
        assert in_sync(cluster, topic) == [[first, second]] * 3
        assert records_in(cluster, topic) in (RECORDS, RECORDS[::-1])
    assert "Traceback" not in cluster.log_text()


def test_one_broker_restarts_and_explains_what_it_cannot_do():
    with Cluster() as cluster:
        cluster.create_topic("orders", config={"retention.ms": 60_000})
        TopicClient(cluster.bootstrap).produce("orders", RECORDS)
        for call, kind, sentence in [
            (cluster.start, ClusterError, "started already"),
            (lambda: cluster.create_topic("orders"), ClusterError, "Cannot create orders: .*exists"),
            (lambda: cluster.create_topic(config={"retention": 1}), ClusterError, "the nearest is 'retention.ms'"),
            (lambda: cluster.create_topic(partitions=0), ValueError, "`partitions` must be from 1"),
            (lambda: cluster.create_topic(replication_factor=3), ValueError, "from 1 to 1, not 3"),
            (lambda: cluster.leader("order"), ValueError, "no topic 'order'"),
            (lambda: cluster.leader("orders", 1), ValueError, "no partition 1; the last is 0"),
            (lambda: cluster.kill_broker(0), ValueError, r"no broker 0; the ids are \[1\]"),
            (lambda: cluster.resume_broker(1), ClusterError, "Broker 1 is not paused"),
        ]:
            with pytest.raises(kind, match=sentence):
                call()

        cluster.pause_broker(1)
        cluster.restart_broker(1)
        assert records_in(cluster, "orders") == RECORDS
        assert TopicClient(cluster.bootstrap).settings("orders")["retention.ms"] == ("60000", True)

        cluster.kill_broker(1)
        with pytest.raises(ClusterError, match="Broker 1 is down"):
            cluster.pause_broker(1)
        host, port = cluster.bootstrap.split(":")
        with socket.create_server((host, int(port))), pytest.raises(ClusterError, match="the port is in use"):
            cluster.restart_broker(1)

    with pytest.raises(ClusterError, match="not running"):
        cluster.create_topic()


@pytest.mark.parametrize(
    ("arguments", "kind", "sentence"),
    [
        ({"brokers": "3"}, TypeError, "`brokers` must be an integer, not '3'"),
        ({"brokers": 33}, ValueError, "`brokers` must be from 1 to 32"),
        ({"settings": ["a=b"]}, TypeError, "`settings` must be a mapping"),
        ({"settings": {"num.partitions": None}}, TypeError, "not 'num.partitions' to None"),
    ],
)
def test_a_bad_shape_is_refused_before_anything_starts(arguments, kind, sentence):
    with pytest.raises(kind, match=sentence):
        Cluster(**arguments)
