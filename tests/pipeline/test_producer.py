import itertools
import time
from collections import Counter
from datetime import datetime
from random import Random

import pytest
from kafka.partitioner.default import murmur2
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from benchmarks.testbed import Headrace, Topics, wait_until
from headrace.events import Counts, EventProducer
from headrace.events.steering import Steering
from tests.pipeline.files import applied, events_in


def test_events_are_stamped_and_wait_for_a_route_that_comes_later(cluster, tmp_path, name):
    with EventProducer(tmp_path / "state") as events:
        assert events.send(name, {"name": "Zoë"})
        assert events.send(name, {"event_id": "own", "event_time": "2020-01-01T00:00:00Z"})

        applied(tmp_path, {"c": cluster.bootstrap}, {name: {"cluster": "c"}})

        assert events.flush(30)
    stamped, own = events_in(cluster.bootstrap, name)
    assert (len(stamped["event_id"]), stamped["name"]) == (32, "Zoë")
    assert abs(datetime.fromisoformat(stamped["event_time"]).timestamp() - time.time()) < 600
    assert own == {"event_id": "own", "event_time": "2020-01-01T00:00:00Z"}
    assert events.counts() == Counts(sent=2, acknowledged=2, dropped=0, unknown=0, pending=0)


def test_events_without_a_key_stick_to_a_partition_and_others_go_where_java_sends_them(cluster, tmp_path, name):
    applied(tmp_path, {"c": cluster.bootstrap}, {name: {"cluster": "c", "partitions": 8}})
    topics = Topics(cluster.bootstrap)
    with EventProducer(tmp_path / "state", stick_ms=600_000, linger_ms=0) as events:
        for number in range(20):
            events.send(name, {}, key=f"key-{number}")
        assert events.flush(30)
        for _ in range(40):
            events.send(name, {})
            assert events.flush(30)

    records = [each for own in topics.read_committed(name, 8) for each in own]
    assert all(each.partition() == (murmur2(each.key()) & 0x7FFFFFFF) % 8 for each in records if each.key())
    assert Counter(each.partition() for each in records if each.key() is None).most_common(1)[0][1] == 40


def test_a_sick_cluster_fills_only_its_own_buffer_and_its_topic_can_be_moved(cluster, tmp_path, name):
    reader = InMemoryMetricReader()
    with Headrace(tmp_path / "sick") as sick:
        clusters = {"sick": sick.bootstrap, "well": cluster.bootstrap}
        applied(tmp_path, clusters, {name: {"cluster": "sick"}, f"{name}-b": {"cluster": "well"}})
        with EventProducer(tmp_path / "state", buffer_bytes=50_000, meter_provider=MeterProvider([reader])) as events:
            wait_until(lambda: events.cluster_of(name) == "sick", "the routes")
            sick.kill_all()

            accepted = sum(events.send(name, {"number": number}) for number in range(1000))
            assert events.send(f"{name}-b", {})
            wait_until(lambda: events.counts().acknowledged == 1, "the other cluster's event")
            assert 50 < accepted < 200

            applied(tmp_path, clusters, {name: {"cluster": "well"}, f"{name}-b": {"cluster": "well"}})

            assert events.flush(30)
        assert [each["number"] for each in events_in(cluster.bootstrap, name)] == list(range(accepted))

    assert events.counts() == Counts(1001, acknowledged=accepted + 1, dropped=1000 - accepted, unknown=0, pending=0)
    ((point,),) = (
        each.data.data_points for each in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    )
    assert (point.value, point.attributes) == (1000 - accepted, {"topic": name, "reason": "full"})


def test_what_is_refused_unanswered_or_unrouted_is_counted_when_it_closes(tmp_path):
    with Headrace(tmp_path / "data") as cluster:
        applied(tmp_path, {"c": cluster.bootstrap}, {"a": {"cluster": "c"}})
        waiting, cut_off = producers = [EventProducer(tmp_path / "state", linger_ms=0) for _ in range(2)]
        for events in producers:
            events.send("a", {})
            events.send("a", {"too large": "x" * (2 << 20)})
            assert events.flush(30)
        cluster.pause("node-1")
        for events in producers:
            events.send("a", {})
            events.send("nowhere", {})

        waiting.close(timeout_s=1)
        cluster.kill_all()  # For all that the other knows, the broker had stored its event.
        cut_off.close(timeout_s=0.2)

    for events in producers:
        assert not events.send("a", {})
        assert events.counts() == Counts(sent=5, acknowledged=1, dropped=3, unknown=1, pending=0)


def test_neither_a_key_of_another_type_nor_a_full_queue_of_librdkafka_stops_it(cluster, tmp_path, name):
    with EventProducer(tmp_path / "state", config={"queue.buffering.max.messages": 1}) as events:
        for key in 0, 7, bytearray(b"k"):
            with pytest.raises(TypeError, match="a key is str or bytes"):
                events.send(name, {}, key)
        for _ in range(100):
            events.send(name, {})

        applied(tmp_path, {"c": cluster.bootstrap}, {name: {"cluster": "c"}})

        assert events.flush(30)
    stored = len(events_in(cluster.bootstrap, name))
    assert 0 < stored < 100
    assert events.counts() == Counts(sent=100, acknowledged=stored, dropped=100 - stored, unknown=0, pending=0)


def test_it_steers_away_from_a_broker_that_stands_still(tmp_path):
    with Headrace(tmp_path / "data", 3, settings={"broker.session.timeout.ms": 600_000}) as cluster:
        applied(tmp_path, {"c": cluster.bootstrap}, {"a": {"cluster": "c", "partitions": 6}})
        with EventProducer(tmp_path / "state", linger_ms=0, stick_ms=0) as events:

            def acknowledges_a_whole_round():
                pending = events.counts().pending
                for _ in range(30):
                    events.send("a", {})
                deadline = time.monotonic() + 1
                while events.counts().pending > pending and time.monotonic() < deadline:
                    time.sleep(0.01)
                return events.counts().pending <= pending

            wait_until(acknowledges_a_whole_round, "the first events")
            cluster.pause("node-3")
            wait_until(lambda: not acknowledges_a_whole_round(), "events to wait for that broker")

            wait_until(acknowledges_a_whole_round, "it to be avoided")  # Otherwise one round in 190,000 would be.

            cluster.resume("node-3")
            assert events.flush(30)


def test_a_slow_broker_rests_is_tried_again_and_is_never_the_last_one_left_out():
    steering, clock = Steering(0, Random(1)), itertools.count()
    steering.leaders = {"a": [1, 2, 3]}

    def use(latencies_s, now_s):
        used = set()
        for _ in range(50):
            sent_s = now_s + next(clock) / 1e6
            _, broker = steering.choose("a", sent_s)
            steering.note_sent(broker, sent_s)
            steering.note_answer(broker, sent_s, sent_s + latencies_s[broker])
            used.add(broker)
        return used

    assert use({1: 0.01, 2: 0.01, 3: 0.09}, 0) == {1, 2, 3}
    use({1: 0.01, 2: 0.01, 3: 0.9}, 1)
    assert use({1: 0.01, 2: 0.01, 3: 0.9}, 2) == {1, 2}
    assert use({1: 0.01, 2: 0.01, 3: 0.01}, 12) == {1, 2, 3}
    use({1: 5, 2: 5, 3: 5}, 13)
    assert steering.outliers(14) < {1, 2, 3}


@pytest.mark.parametrize("arguments", [{"store": "ftp://127.0.0.1/x"}, {"config": {"lingr.ms": 5}}])
def test_an_argument_that_cannot_work_is_refused_at_once(tmp_path, arguments):
    with pytest.raises(ValueError, match=r"s3://|lingr\.ms"):
        EventProducer(**{"store": tmp_path} | arguments)
