import pytest

from tests.faults import chaos
from tests.history import Outcome


def test_one_of_each_fault_shows_no_anomaly(tmp_path):
    result = chaos.run(tmp_path / "data", seconds=0)

    assert result.history.sends
    assert "it was silent" in (tmp_path / "data.log").read_text()


@pytest.mark.timeout(400)
def test_diskless_topics_show_none_either_though_the_store_is_stopped_too(tmp_path):
    result = chaos.run(tmp_path / "data", seconds=0, diskless=True)

    _, wide = result.diskless_histories
    assert wide.count(Outcome.OK) > 0
    assert wide.count(Outcome.FAILED) > 0
    assert "The object store does not take objects" in (tmp_path / "data.log").read_text()
