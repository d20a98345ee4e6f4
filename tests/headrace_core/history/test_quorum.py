import pytest

from benchmarks.testbed import Headrace, wait_until
from headrace_core.history.options import open_history
from headrace_core.history.reader import HistoryUnreadable
from tests.wire import Wire


def options_of(cluster):
    voters = cluster.processes[0].setting("controller.quorum.voters")
    return {"voters": voters, "secret": (cluster.directory / "secret").read_text()}


def test_only_a_leader_can_tell_that_an_entry_is_not_in_the_log(tmp_path):
    with Headrace(tmp_path / "data", 3) as cluster:
        history = open_history(options_of(cluster))
        cluster.kill("node-3")
        wait_until(lambda: "Fenced node 3" in cluster.log_text(), "the other two voters to decide")
        with Wire(cluster.bootstrap) as wire:
            wire.create("orders", 1, 1)
        last = history.end_offset() - 1
        assert history.at(last).entry.offset == last
        assert history.at(last + 1000) is None

        cluster.kill("node-1")
        cluster.kill("node-2")
        with pytest.raises(HistoryUnreadable, match="No controller answers"):
            history.end_offset()
        cluster.restart("node-3")
        wait_until(lambda: answers(history), "the stale voter")

        assert history.at(0).entry.offset == 0
        with pytest.raises(HistoryUnreadable, match="may only be behind"):
            history.at(last)
        with pytest.raises(HistoryUnreadable, match="may only be behind"):
            open_history({"directory": str(cluster.directory / "node-3")}).at(last)
        cluster.kill_all()


def answers(history):
    try:
        return history.end_offset() > 0
    except HistoryUnreadable:
        return False
