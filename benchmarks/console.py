"""How long the console's pages take with many partitions: `python -m benchmarks.console`."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from benchmarks.testbed import Headrace, TestbedError, Topics, wait_until

_TOPIC, _GROUP = "many", "reader"
_TOPICS_PER_REQUEST = 500
_REPEATS = 7
_PAUSE_S = 0.2
_TARGET_S = 1.0
_SIGN_OF_A_GAP = 'class="notice idle"'
_OPENER = build_opener(ProxyHandler({}))


def pages(topic: str) -> dict[str, str]:
    return {
        "Overview": "/",
        "Traffic": "/traffic",
        "Brokers": "/brokers",
        "One broker": "/brokers/1",
        "Topics": "/topics",
        "Topics, searched and sorted": "/topics?q=many+sync&sort=-in_rate",
        "One topic": f"/topics/{topic}",
        "One topic, sorted by its last changes": f"/topics/{topic}?sort=-changed_ms&page=100",
        "Messages": f"/topics/{topic}/messages",
        "Groups": "/groups",
        "A group that reads every partition": f"/group?id={_GROUP}",
        "Transactions": "/transactions",
        "Tenants": "/tenants",
        "History": "/history",
        "History, searched": "/history?q=many+gone",
        "Clusters": "/clusters?q=many",
    }


def fill(cluster: Headrace, names: list[str], partitions_each: int) -> None:
    """Every partition gets a record, and an offset of one group."""
    config = {"bootstrap.servers": cluster.bootstrap}
    admin = AdminClient(dict(config))
    for first in range(0, len(names), _TOPICS_PER_REQUEST):
        wishes = [NewTopic(name, partitions_each, 3) for name in names[first : first + _TOPICS_PER_REQUEST]]
        for future in admin.create_topics(wishes, request_timeout=120).values():
            future.result()
    keys, producer = [(name, index) for name in names for index in range(partitions_each)], Producer(dict(config))
    for name, index in keys:
        producer.produce(name, b"record", partition=index)
    if producer.flush(300):
        raise TestbedError("Not every partition has taken its record.")
    consumer = Consumer({**config, "group.id": _GROUP})
    for first in range(0, len(keys), 1000):
        consumer.commit(offsets=[TopicPartition(*key, 0) for key in keys[first : first + 1000]], asynchronous=False)
    consumer.close()


def read(url: str) -> str:
    with _OPENER.open(url, timeout=60) as response:
        return str(response.read().decode())


def time_page(url: str) -> list[float]:
    """A page that has left something out does not count as an answer."""
    times_s = []
    for _ in range(_REPEATS):
        time.sleep(_PAUSE_S)
        start = time.perf_counter()
        if _SIGN_OF_A_GAP in (page := read(url)):
            raise TestbedError(f"{url} is incomplete: {page.partition(_SIGN_OF_A_GAP)[2].partition('<')[0]}")
        times_s.append(time.perf_counter() - start)
    return times_s


def measure(cluster: Headrace, topic: str) -> Iterator[dict[str, list[float]]]:
    """While the cluster is healthy, and then while a broker is down and so every partition ails."""

    def settle(path: str, sign: str) -> None:
        wait_until(lambda: sign in (page := read(cluster.console + path)) and _SIGN_OF_A_GAP not in page, sign)

    settle("/", "The cluster is healthy")
    settle("/", "of 1</strong>")
    yield {name: time_page(cluster.console + path) for name, path in pages(topic).items()}
    victim = cluster.processes[-1]
    cluster.kill(victim.name)
    survivors = [address for address in cluster.bootstrap.split(",") if address not in victim.setting("listeners")]
    topics = Topics(",".join(survivors))
    wait_until(lambda: {-1, victim.broker_id}.isdisjoint(topics.leaders(topic)), "the leaders to move")
    settle("/", "under-replicated")
    settle("/groups", _GROUP)
    yield {name: time_page(cluster.console + path) for name, path in pages(topic).items()}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.console", description="Times the console's pages.")
    parser.add_argument("--partitions", type=int, default=10_000, help="in all; default: 10000")
    parser.add_argument("--topics", type=int, default=1, help="that share them; default: 1")
    options = parser.parse_args()
    if not 0 < options.topics <= options.partitions or options.partitions % options.topics:
        parser.error("the topics must share the partitions evenly")
    names = [f"{_TOPIC}-{number}" for number in range(options.topics)]
    with tempfile.TemporaryDirectory(prefix="headrace-console-") as directory:
        cluster = Headrace(Path(directory, "data"), brokers=3)
        cluster.start()
        try:
            fill(cluster, names, options.partitions // options.topics)
            start = time.perf_counter()
            read(cluster.console)
            first_s = time.perf_counter() - start
            healthy, ailing = measure(cluster, names[0])
        finally:
            cluster.kill_all()  # A clean stop would sync every log.
    print(f"{options.partitions:,} partitions in {options.topics:,} topic(s) at factor 3, {_REPEATS} requests each.\n")
    print("| Page | Healthy: median | Slowest | A broker down: median | Slowest |\n|---|---:|---:|---:|---:|")
    for name in healthy:
        figures = [each for own in (healthy[name], ailing[name]) for each in (statistics.median(own), max(own))]
        print(f"| {name} | {' | '.join(f'{each * 1000:.0f} ms' for each in figures)} |")
    print(f"\nThe very first page, which loads the console: {first_s * 1000:.0f} ms")
    if (slowest_s := max(max(each) for times_s in (healthy, ailing) for each in times_s.values())) > _TARGET_S:
        raise SystemExit(f"A page took {slowest_s:.2f} s, and the target is {_TARGET_S:.0f} s.")


if __name__ == "__main__":
    main()
