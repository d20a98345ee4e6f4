from tests.faults import chaos


def test_one_of_each_fault_shows_no_anomaly(tmp_path):
    history, _ = chaos.run(tmp_path / "data", seconds=0)

    assert history.sends
    assert "it was silent" in (tmp_path / "data.log").read_text()
