import json

import pytest
from confluent_kafka import Producer

from benchmarks.testbed import Headrace, Topics, wait_until
from tests.commands import refusal_of
from tests.spark_jobs.running import command_of, rows, run
from tests.wire import PartitionWire


@pytest.mark.lengthy
@pytest.mark.timeout(900)
def test_a_rerun_adds_only_what_is_new_and_committed_and_never_hides_a_gap(tmp_path):
    with Headrace(tmp_path / "data") as cluster:
        topics, out = Topics(cluster.bootstrap), tmp_path / "out"
        export = "export", "orders", "--dir", cluster.directory, "--out", out
        topics.create("orders", 3)
        producer = Producer({"bootstrap.servers": cluster.bootstrap, "transactional.id": "till"})
        producer.init_transactions(30)

        def write(numbers, end):
            producer.begin_transaction()
            for number in numbers:
                producer.produce("orders", b"%d" % number, b"key", number % 3, headers={"till": b"7"})
            producer.flush()
            end(30)
            wait_until(lambda: topics.is_stable("orders", 3), "the markers")

        def stored():
            return sorted(int(row["value"]) for row in rows(out / "records"))

        write(range(100), producer.commit_transaction)
        write(range(100, 150), producer.abort_transaction)
        assert "Added 100 records." in run(command_of(*export)).stdout
        first = rows(out / "records")[0]
        assert (first["key"], first["headers"]) == (b"key", [{"key": "till", "value": b"7"}])

        write(range(150, 200), producer.commit_transaction)
        (out / "records/part-left-by-a-crash.parquet").write_bytes(next(out.glob("records/*.parquet")).read_bytes())
        assert "Added 50 records." in run(command_of(*export)).stdout
        assert stored() == [*range(100), *range(150, 200)]

        write(range(200, 230), producer.commit_transaction)
        with PartitionWire(cluster.bootstrap, "orders") as partition:
            partition.trim(-1)
        assert "--allow-gaps" in run(command_of(*export), status=1).stderr.splitlines()[-1]
        assert json.loads(run(command_of("topic", *export, "--allow-gaps", "--json")).stdout)["added"] == 20
        assert stored() == [*range(100), *range(150, 200), *(each for each in range(200, 230) if each % 3)]

        topics.delete("orders")
        assert refusal_of(*export) == "There is no topic 'orders'."
        topics.create("orders", 3)
        assert "an earlier topic of that name" in refusal_of(*export)
