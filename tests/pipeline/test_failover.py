"""Without routers. `tests/spark_jobs/test_router.py` has a failover under load, with them."""

import contextlib
import sys

import pytest

from benchmarks.testbed import Headrace, Topics, wait_until
from headrace.events import EventProducer
from headrace_core.pipeline.errors import PipelineFailed
from operations import failover
from tests.commands import headrace, json_lines_of, json_of, output_of, refusal_of
from tests.http.client import Http
from tests.pipeline.files import applied, events_in, opened, write_pipeline
from tests.wire import BROKER, Wire

HOOK = [sys.executable, "-c", "import sys; print(*sys.argv[1:], file=open('hook-calls', 'a'))"]


def steps_in(output):
    return [line.partition("]")[2].split()[0] for line in output.splitlines() if line.startswith("[")]


def planned(file, primary="front", is_returning=False, warn=print):
    return failover.Failover(opened(file), primary, is_returning, file.parent, 20, warn)


def test_a_failover_is_planned_interrupted_resumed_without_the_primary_and_undone(tmp_path):
    with Headrace(tmp_path / "front") as front, Headrace(tmp_path / "spare") as spare:
        clusters = {
            "front": {"bootstrap": front.bootstrap, "standby": "spare"},
            "spare": {"bootstrap": spare.bootstrap, "capacity_hook": HOOK},
        }
        file = applied(tmp_path, clusters, {"a": {"cluster": "front", "partitions": 2}})
        command, state = ("failover", "front", "-f", file), tmp_path / "state/directory.json"
        before = state.read_bytes()
        with pytest.raises(PipelineFailed, match="front has not failed over"):
            planned(file, is_returning=True)
        with pytest.raises(PipelineFailed, match="The pipeline has no topic on a cluster 'spare'"):
            planned(file, "spare")
        assert output_of(*command, "--dry-run").count("To do:") == 6
        *steps, outcome = json_lines_of("pipeline", *command, "--dry-run")
        assert ([each["done"] for each in steps], outcome) == ([False] * 6, {"written_to": ["front"]})
        assert (state.read_bytes(), (tmp_path / "hook-calls").exists()) == (before, False)

        with EventProducer(tmp_path / "state") as events:
            wait_until(lambda: events.cluster_of("a") == "front", "the routes")
            front.kill_all()
            events.send("a", {"sent": "while the primary was dead"})
            with spare_refusing_topics(spare):
                status, output, (reason,) = headrace(*command)
            assert (status, steps_in(output), "must match" in reason) == (1, ["Bring", "Create"], True)

            assert steps_in(output_of(*command)) == ["Create", "Tell", "Wait", "Wait", "Send"]

            assert events.flush(30)
            assert [each["sent"] for each in events_in(spare.bootstrap, "a", 2)] == ["while the primary was dead"]
            opened(file).apply()  # It leaves them there.
            assert output_of(*command) == "The producers of front write to spare.\n"
            assert "front has a failover to spare" in output_of("pipeline", "status", "-f", file)
            assert json_of("pipeline", "apply", "-f", file)["topics"] == ["a"]
            state_now = json_of("pipeline", "status", "-f", file)
            assert (state_now["topics"][0]["written_to"], state_now["failovers"][0]["standby"]) == ("spare", "spare")

            front.start()
            Topics(front.bootstrap).delete("a")  # As if it had been rebuilt.
            assert output_of(*command, "--back").endswith("The producers of front write to front.\n")

            events.send("a", {"sent": "afterwards"})
        assert [each["sent"] for each in events_in(front.bootstrap, "a", 2)] == ["afterwards"]
        assert (tmp_path / "hook-calls").read_text() == "spare 1\nspare 0\n"
        assert state.read_bytes() == before


@contextlib.contextmanager
def spare_refusing_topics(spare):
    with Wire(spare.bootstrap) as wire:
        wire.alter("", {"topic.policy.name.pattern": "none"}, BROKER)
        yield
        wire.alter("", {"topic.policy.name.pattern": None}, BROKER)


def test_a_hook_that_fails_stops_the_failover_before_anything_has_moved(cluster, tmp_path, name):
    clusters = {
        "front": {"bootstrap": cluster.bootstrap, "standby": "spare"},
        "spare": {"bootstrap": "127.0.0.1:1", "capacity_hook": ["./absent"]},
    }
    file = applied(tmp_path, clusters, {name: {"cluster": "front"}})

    assert refusal_of("failover", "front", "-f", file).startswith("The capacity hook of spare has failed")
    assert opened(file).store.read().topics[name].cluster == "front"


def test_topics_that_are_declared_while_a_failover_stands_still_are_not_left_out(
    shared_clusters, tmp_path, name, monkeypatch
):
    front, spare, warnings = shared_clusters("up"), shared_clusters("separate"), []
    clusters = {"front": {"bootstrap": front.bootstrap, "standby": "spare"}, "spare": spare.bootstrap}
    monkeypatch.setattr(failover, "_QUIET_S", 0)

    def apply_and_run(count, is_returning, until=None):
        file = applied(tmp_path, clusters, {f"{name}-{number}": {"cluster": "front"} for number in range(count)})
        for step in planned(file, "front", is_returning, warnings.append).run():
            if step.name == until:
                break
        return [(each.cluster, each.sources) for each in opened(file).store.read().topics.values()]

    assert apply_and_run(1, False, until="switch") == [("front", ["front", "spare"])]
    assert apply_and_run(2, False) == [("spare", ["front", "spare"])] * 2
    assert Topics(spare.bootstrap).end_offsets(f"{name}-1", 1) == [0]
    with Http(spare.http) as http:
        http.post(f"{name}-1", [{"value": 1}])
    with pytest.raises(PipelineFailed, match="both must stay declared"):
        planned(write_pipeline(tmp_path, {"front": front.bootstrap}, {}), is_returning=True)

    apply_and_run(2, True, until="switch")
    assert apply_and_run(3, True, until="drain") == [("front", ["front", "spare"])] * 3
    assert Topics(front.bootstrap).end_offsets(f"{name}-2", 1) == [0]
    assert apply_and_run(4, True) == [("front", ["front"])] * 4
    assert warnings == [f"No route reads {name}-1, so its events stay behind on spare."]
