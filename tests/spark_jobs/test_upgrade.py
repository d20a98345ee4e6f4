import json

import pytest

from tests.spark_jobs.running import command_of, rows, run
from tests.upgrades.sites import Site, all_fixtures


@pytest.mark.parametrize("fixture", all_fixtures(), ids=lambda each: each.name)
def test_an_audit_takes_up_the_note_of_a_fixture_and_finds_its_history_unchanged(fixture, tmp_path):
    site = Site.unpacked(fixture, tmp_path)
    note = json.loads((site.audit / "_audit.json").read_text())

    run(command_of("audit", "--from", site.node, "--out", site.audit))

    assert note.items() <= json.loads((site.audit / "_audit.json").read_text()).items()
    assert [each for each in rows(site.audit / "findings") if each["kind"] == "history_rewritten"] == []
