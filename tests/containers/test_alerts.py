"""The shipped alert rules. `test_topology.py` runs them against a cluster."""

import re
from pathlib import Path

import pytest

from benchmarks.testbed.processes import run
from benchmarks.testbed.telemetry_servers import promtool_path
from tests.containers.deployment import DOCKER_DIRECTORY

pytestmark = pytest.mark.containers

RULES = DOCKER_DIRECTORY / "prometheus" / "alerts.yaml"
SCENARIOS = Path(__file__).with_name("alert_scenarios.yaml")


def alerts_in(path):
    return set(re.findall(r"\bHeadrace[A-Z]\w+", path.read_text()))


def test_promtool_accepts_the_rules():
    assert f"{len(alerts_in(RULES))} rules found" in run([promtool_path(), "check", "rules", "--lint-fatal", RULES])


def test_each_alert_fires_when_it_should_and_not_before():
    assert alerts_in(SCENARIOS) == alerts_in(RULES)
    assert "SUCCESS" in run([promtool_path(), "test", "rules", SCENARIOS])


def test_the_runbook_explains_exactly_these_alerts():
    assert alerts_in(DOCKER_DIRECTORY.parent / "docs" / "runbook.md") == alerts_in(RULES)
