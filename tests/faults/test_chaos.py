from tests.faults import chaos


def test_one_of_each_fault_shows_no_anomaly(tmp_path):
    result = chaos.run(tmp_path / "data", seconds=0)

    assert result.history.sends
    assert "it was silent" in (tmp_path / "data.log").read_text()
