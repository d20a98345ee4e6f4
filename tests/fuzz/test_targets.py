from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_the_seeds_and_every_past_finding_get_an_answer_that_is_allowed(target):
    findings = [each.read_bytes() for each in Path(__file__).with_name("findings").glob(f"{target}-*")]
    inputs = [*TARGETS[target].seeds(), *findings]

    assert [TARGETS[target].run(each) for each in inputs] == [None] * len(inputs) != []
