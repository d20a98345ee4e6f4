import contextlib
import json
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import AdminClient

from benchmarks.testbed import Headrace, Topics, wait_until
from examples.pipeline.run import prepare
from headrace.events import EventProducer
from headrace.testing.processes import end
from headrace_core.pipeline.declaration import Route
from spark_jobs.router import events
from spark_jobs.session import JobFailed
from tests.commands import output_of
from tests.http.client import LINES, Http
from tests.pipeline.files import applied, events_in, in_background
from tests.spark_jobs.running import QUICK_OPTIONS, VARIABLES, rows, run, standalone_cluster

EXAMPLE = Path(__file__).parents[2] / "examples/pipeline/run.py"
RECORDS = "key binary, value binary, topic string, partition int, offset long, timestamp timestamp"
ROUTES = """
[routes.copy]
from = "in"
fields = "number INT"
where = "number % 2 = 0"
select = ["number"]
to_topic = "out"
order_by_time = true

[routes.archive]
from = "in"
fields = "number INT"
to_parquet = "archive"
drop_repeats_within = "1 hour"
"""


def route_of(**keys):
    return Route.model_validate({"from": "in", "fields": "n INT, `größe` STRING", "to_topic": "out"} | keys)


def parsed(spark, route, *values):
    records = spark.createDataFrame([(None, each, "in", 0, n, None) for n, each in enumerate(values)], RECORDS)
    return events.parse(records, route, "id")


def test_whatever_is_not_an_event_of_the_declared_fields_is_a_dead_letter(spark):
    bad = [b"", b"{", b"7", b"[1]", b"null", None, b'{"n": "one"}', b'{"event_time": "noon"}', b'{"gr\xf6\xdfe": "x"}']
    good = ['{"n": 1, "größe": "é", "other": []}'.encode(), b"{}"]
    records = parsed(spark, route_of(), *bad, *good)

    letters = events.dead_letters(records, "r", "front").collect()

    assert [each.value for each in letters] == bad
    assert {each.key: each.value for each in letters[1].headers} == {
        "route": b"r",
        "cluster": b"front",
        "topic": b"in",
        "partition": b"0",
        "offset": b"1",
    }
    kept = [tuple(each.row) for each in events.select(records, route_of(select=["event_id", "n", "`größe`"])).collect()]
    assert kept == [("id-0-9", 1, "é"), ("id-0-10", None, None)]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"where": "m > 1"}, "`m` cannot be resolved"),
        ({"select": ["n +"]}, "Syntax error"),
        ({"fields": "n INTT"}, "INTT"),
        ({"fields": "int"}, "names and types"),
        ({"drop_repeats_within": "a while"}, "a while"),
        ({"select": ["n", "n"]}, "twice"),
    ],
)
def test_a_route_that_spark_cannot_run_is_named_at_the_start(spark, keys, cause):
    with pytest.raises(JobFailed, match="^The route r cannot work: .*" + cause):
        events.check(spark, "r", route_of(**keys))


@pytest.mark.timeout(600)
def test_the_example_routes_what_curl_and_the_library_send_through_the_primary_and_the_standby(tmp_path):
    output = run([sys.executable, EXAMPLE, tmp_path, *QUICK_OPTIONS]).stdout

    errors, _, rest = output.partition("In errors:\n")[2].partition("\nIn dead-letters:\n")
    assert sorted(json.loads(each)["path"] for each in errors.splitlines()) == ["/pay", "/search", "/standby"]
    assert '{"path":"/pay","status":"unknown"}' in rest
    assert sorted(each["path"] for each in rows(tmp_path / "archive")) == ["/cart", "/pay", "/search", "/standby"]


@contextlib.contextmanager
def routing(file, *options):
    with pytest.MonkeyPatch.context() as patch:
        for each in VARIABLES.items():
            patch.setenv(*each)
        with in_background(
            file.with_name("router.log"), "pipeline", "route", "-f", file, *QUICK_OPTIONS, *options
        ) as router:
            yield psutil.Process(router.pid)


def is_caught_up(file):
    behind = [
        line.split()[-1]
        for line in output_of("pipeline", "status", "-f", file).partition("Behind by\n")[2].splitlines()
    ]
    return set(behind) == {"0"}


def small_pipeline(cluster, directory):
    topics = {"in": {"cluster": "c", "partitions": 3}, "out": {"cluster": "c"}, "dead": {"cluster": "c"}}
    return applied(directory, {"c": cluster.bootstrap}, topics, ROUTES, 'dead_letters = "dead"\nbatch_seconds = 0.5')


def post(cluster, numbers):
    """Each twice, and the latest first."""
    lines = [
        json.dumps({"event_id": str(n), "event_time": time.strftime("%FT%TZ", time.gmtime(n)), "number": n})
        for n in reversed(numbers)
    ]
    with Http(cluster.http) as http:
        assert http.post("in", "\n".join(lines * 2).encode(), LINES).status == 200


@pytest.mark.lengthy
@pytest.mark.timeout(600)
def test_a_router_that_is_interrupted_in_mid_batch_ends_the_batch_and_stops_quietly(tmp_path):
    with Headrace(tmp_path / "data") as cluster:
        file, archive = small_pipeline(cluster, tmp_path), tmp_path / "archive"
        post(cluster, range(10_000))
        with routing(file) as router:
            while not any(archive.glob("batch=*")):  # As fast as it can look.
                assert router.status() != psutil.STATUS_ZOMBIE
            router.send_signal(signal.SIGINT)
            wait_until(lambda: router.status() == psutil.STATUS_ZOMBIE, "the router to stop")

    said = file.with_name("router.log").read_text()
    assert [each for each in ("Error", "Exception", "waits") if each in said] == [], said[-3000:]
    assert len(rows(archive)) == 10_000
    assert any(tmp_path.rglob("archive/*/commits/0")), "the next start would repeat the batch"


@pytest.mark.lengthy
@pytest.mark.timeout(900)
def test_a_router_that_is_killed_in_mid_batch_loses_nothing_and_repeats_nothing_in_parquet(tmp_path):
    with Headrace(tmp_path / "data") as cluster:
        file, archive = small_pipeline(cluster, tmp_path), tmp_path / "archive"
        moments = {
            "while it writes": lambda known: set(archive.glob("*/_temporary")),
            "once it has written": lambda known: set(archive.glob("*/_SUCCESS")) - known,
        }
        for turn, (moment, has_come) in enumerate(moments.items()):
            known = set(archive.glob("*/_SUCCESS"))
            post(cluster, range(turn * 10_000, (turn + 1) * 10_000))
            with routing(file) as router:
                while not has_come(known):  # As fast as it can look.
                    assert router.status() != psutil.STATUS_ZOMBIE
                router.suspend()  # Or the batch could end while its children are being listed.
                end([*router.children(recursive=True), router], signal.SIGKILL)
            (checkpoint,) = tmp_path.glob("pipeline-checkpoints/archive/*")
            begun, ended = (
                {each.name for each in checkpoint.glob(f"{kind}/[0-9]*")} for kind in ("offsets", "commits")
            )
            assert begun > ended, f"it was not killed {moment}"

        with routing(file):
            wait_until(lambda: is_caught_up(file), "the router to catch up", 300)

        assert "Traceback" not in (tmp_path / "router.log").read_text().rpartition("Setting Spark log level")[2]
        assert sorted(each["number"] for each in rows(archive)) == list(range(20_000))
        copied = [each["number"] for each in events_in(cluster.bootstrap, "out")]
        assert set(copied) == set(range(0, 20_000, 2))
        assert copied[:6] == [0, 0, 2, 2, 4, 4]

        output_of("group", "delete", "headrace-router.archive", "--dir", cluster.directory)
        with routing(file) as router:  # As if it had died just before it published its offsets.
            wait_until(lambda: is_caught_up(file), "an idle router to publish its offsets", 300)

            end(router.children(recursive=True), signal.SIGKILL)

            wait_until(lambda: router.status() == psutil.STATUS_ZOMBIE, "the router to end with its Spark")
        assert "Spark has stopped" in (tmp_path / "router.log").read_text()


@pytest.mark.lengthy
@pytest.mark.timeout(900)
def test_a_route_waits_and_says_so_rather_than_lose_events(tmp_path):
    def await_words(text):
        wait_until(lambda: text in (tmp_path / "router.log").read_text(), f"the router to say {text!r}", 300)

    with Headrace(tmp_path / "data") as cluster:
        file, topics = small_pipeline(cluster, tmp_path), Topics(cluster.bootstrap)
        admin = AdminClient({"bootstrap.servers": cluster.bootstrap})
        topics.configure("out", {"max.message.bytes": "20000"})
        with Http(cluster.http) as http:
            http.post("in", [{"key": "k" * 30_000, "value": {"number": 0}}])
        with routing(file) as router:
            await_words("The route copy on c waits. org.apache.kafka.common.errors.RecordTooLargeException")
            topics.configure("out", {"max.message.bytes": "40000"})
            wait_until(lambda: is_caught_up(file), "the router to catch up", 300)
            end([*router.children(recursive=True), router], signal.SIGKILL)

        post(cluster, [2])
        for deleted in admin.delete_records([TopicPartition("in", index, OFFSET_END) for index in range(3)]).values():
            deleted.result()
        post(cluster, [4])
        with routing(file):
            await_words("The route archive on c waits. Events were deleted before it read them")
        with routing(file, "--allow-gaps"):
            wait_until(lambda: is_caught_up(file), "the router to catch up", 300)

        assert sorted(each["number"] for each in rows(tmp_path / "archive")) == [0, 4]
        assert {each["number"] for each in events_in(cluster.bootstrap, "out")} == {0, 4}


@pytest.mark.lengthy
@pytest.mark.timeout(900)
def test_it_runs_on_a_spark_cluster_and_kafkas_lag_tools_see_it(tmp_path):
    with (
        Headrace(tmp_path / "data", settings={"fronting.enable": True}) as cluster,
        standalone_cluster(tmp_path) as master,
    ):
        file = small_pipeline(cluster, tmp_path)
        post(cluster, range(100))

        with routing(file, "--master", master, "--conf", "spark.executor.memory=600m"):
            wait_until(lambda: is_caught_up(file), "the router to catch up", 600)

        assert sorted(each["number"] for each in rows(tmp_path / "archive")) == list(range(100))
        assert "headrace-router.copy" in output_of("group", "list", "--dir", cluster.directory)


@pytest.mark.lengthy
@pytest.mark.timeout(900)
def test_events_flow_through_the_standby_once_the_primary_is_killed_and_all_arrive_after_the_failback(tmp_path):
    ports, file = prepare(tmp_path), tmp_path / "pipeline.toml"
    front = "up", "--dir", tmp_path / "front", "--brokers", 3, "--port", ports["front"], "--set", "fronting.enable=true"
    consumer = "up", "--dir", tmp_path / "consumer", "--port", ports["consumer"]
    accepted, is_over = [], threading.Event()

    def keep_sending():
        while not is_over.wait(0.005):
            accepted.append(producer.send("requests", {"event_id": str(len(accepted)), "path": "/", "status": 500}))

    def latest_routed():
        return max(
            (int(each["event_id"]) for each in events_in(f"127.0.0.1:{ports['consumer']}", "errors")), default=-1
        )

    def flows():
        mark = len(accepted)
        wait_until(lambda: latest_routed() >= mark, "a new event to be routed", 300)

    with contextlib.ExitStack() as running:
        running.callback(run, ["env", "-C", tmp_path, sys.executable, "capacity.py", "spare", "0"])
        primary, _ = (running.enter_context(in_background(tmp_path / "up.log", *each)) for each in (front, consumer))
        wait_until(lambda: len(list(tmp_path.glob("*/cluster.json"))) == 2, "the clusters")
        output_of("pipeline", "apply", "-f", file)
        running.enter_context(routing(file))
        producer = running.enter_context(EventProducer(tmp_path / "state"))
        (sender := threading.Thread(target=keep_sending)).start()
        running.callback(is_over.set)
        flows()

        end([*psutil.Process(primary.pid).children(recursive=True), psutil.Process(primary.pid)], signal.SIGKILL)
        began_s = time.monotonic()
        output_of("failover", "front", "-f", file)
        switched_s = time.monotonic() - began_s
        flows()
        print(f"Switched after {switched_s:.1f} s, and routed after {time.monotonic() - began_s:.1f} s.")

        running.enter_context(in_background(tmp_path / "up.log", *front))
        run([sys.executable, "-m", "headrace", "failover", "front", "--back", "-f", file])
        flows()
        is_over.set()
        sender.join()
        producer.close(60)
        wait_until(lambda: is_caught_up(file), "the router to catch up", 300)
        copied = {int(each["event_id"]) for each in events_in(f"127.0.0.1:{ports['consumer']}", "errors")}

    counts, archived = producer.counts(), Counter(int(each["event_id"]) for each in rows(tmp_path / "archive"))
    print(counts, f"{archived.total() - len(archived)} came through both clusters.")
    assert (all(accepted), counts.dropped, counts.acknowledged + counts.unknown) == (True, 0, len(accepted))
    assert copied == set(archived)
    assert len(copied) >= counts.acknowledged
