import pytest

from benchmarks.testbed import Headrace, wait_until
from tests.conftest import SHAPES
from tests.faults.pipeline import Pipeline
from tests.history import Anomaly


def test_each_input_comes_out_once_while_every_role_is_killed_and_some_are_paused(tmp_path):
    with Headrace(tmp_path / "data", **SHAPES["separate"]) as cluster:
        with (
            Pipeline(cluster.bootstrap, tmp_path, "java") as java,
            Pipeline(cluster.bootstrap, tmp_path, "confluent") as confluent,
        ):
            java.every_worker_commits(), confluent.every_worker_commits()

            for worker in java.workers[0], confluent.workers[0]:
                worker.kill()
                worker.start()
            victims = "txn-coordinator-1", "group-coordinator-1", "gateway-1", "data-plane-1"
            victims += (cluster.leading_controller().name,)
            for name in victims:
                cluster.kill(name)
            java.flows(), confluent.flows()
            for name in victims:
                cluster.restart(name)
            cluster.wait_until_healthy()

            java.workers[1].pause(), confluent.workers[1].pause(), cluster.pause("txn-coordinator-2")
            java.flows(), confluent.flows()  # So the paused have lost their partitions and shards, and are zombies.
            java.workers[1].resume(), confluent.workers[1].resume(), cluster.resume("txn-coordinator-2")

        assert java.noted("aborted")
        assert confluent.noted("aborted")
    assert "Traceback" not in cluster.log_text()


def test_workers_without_transactions_are_found_out(cluster, tmp_path, name):
    pipeline = Pipeline(cluster.bootstrap, tmp_path, "pretender", replicas=1, name=name)

    with pytest.raises(Anomaly, match="aborted read"), pipeline:
        wait_until(lambda: pipeline.noted("aborted"), "an abort")
