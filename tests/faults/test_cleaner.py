"""The cleaner's child process, with real signals."""

import psutil

from benchmarks.testbed import Headrace, wait_until
from benchmarks.testbed.processes import is_alive
from tests.batches import Record
from tests.commands import headrace, output_of
from tests.wire import BROKER, PartitionWire

SETTINGS = {"log.cleaner.backoff.ms": 200, "log.retention.ms": -1}
EAGER = {"cleanup.policy": "compact,delete", "max.compaction.lag.ms": "1"}


def test_cleaning_outlives_its_child_and_its_broker_and_so_do_the_settings(tmp_path):
    with Headrace(tmp_path / "data", settings=SETTINGS) as cluster:
        broker = psutil.Process(cluster.processes[0].pid)

        def child():
            wait_until(lambda: any(map(is_alive, broker.children())), "the cleaner's process")
            return broker.children()[0]

        with PartitionWire.created(cluster.bootstrap, "table") as partition:
            for number in range(20):
                partition.write(Record(bytes(1000), b"%d" % (number % 2)))
            partition.trim(1)
            partition.alter("", {"log.cleaner.io.max.bytes.per.second": "2000"}, BROKER)
            partition.alter("table", EAGER)
        first = child()
        first.kill()
        wait_until(lambda: "Cannot clean" in cluster.log_text(), "the failure to be reported")
        assert headrace("cluster", "health", "--dir", cluster.directory)[1] == "Uncleanable on broker 1: table-0.\n"
        second = child()
        cluster.kill(cluster.processes[0].name)
        wait_until(lambda: not is_alive(second), "the orphan to end")
        cluster.kill_all()

        cluster.start()
        with PartitionWire(cluster.bootstrap, "table") as partition:
            assert partition.configs("", BROKER)["log.cleaner.io.max.bytes.per.second"].value == "2000.0"
            assert partition.records()[0].offset == 1
            partition.alter("", {"log.cleaner.io.max.bytes.per.second": None}, BROKER)
            wait_until(lambda: [each.offset for each in partition.records()] == [18, 19], "the cleaner")
        *_, heading, row = output_of("cluster", "status", "--dir", cluster.directory).splitlines()
        assert (heading.split()[:2], row.split()[:2], row.split()[-1]) == (["Cleaner", "Passes"], ["1", "1"], "0")
    assert "Traceback" not in cluster.log_text()
