import pytest

from tests.faults.exactly_once import Output, anomalies

FIRST, SECOND, THIRD = Output(0, 0, "a", 2), Output(1, 1, "a", 2), Output(5, 2, "c", 1)
SOUND = [FIRST, SECOND, THIRD]


def kinds(final, live):
    return {each.kind for each in anomalies(3, [final], [live], committed={"a"}, aborted={"b"})}


def test_gaps_in_the_offsets_and_a_commit_that_its_worker_never_heard_of_are_legal():
    assert kinds(SOUND, SOUND) == set()


@pytest.mark.parametrize(
    ("final", "kind"),
    [
        ([FIRST, SECOND], "lost write"),
        ([Output(0, 0, "d", 2), Output(1, 1, "d", 2), THIRD], "lost write"),
        ([*SOUND, Output(7, 2, "d", 1)], "duplicate"),
        ([FIRST, SECOND, Output(3, 2, "b", 1)], "aborted read"),
        ([FIRST, Output(3, 1, "d", 1), THIRD], "torn transaction"),
        ([*SOUND, Output(7, 3, "d", 1)], "phantom"),
        ([Output(0, 1, "a", 2), Output(1, 0, "a", 2), THIRD], "reversal"),
    ],
)
def test_a_flaw_in_the_output_is_named(final, kind):
    assert kinds(final, final) == {kind}


@pytest.mark.parametrize(
    ("live", "kind"),
    [
        ([FIRST, SECOND], "stuck"),
        ([FIRST, THIRD], "skip"),
        ([FIRST, SECOND, FIRST], "reversal"),
        ([FIRST, SECOND, Output(3, 2, "d", 1), THIRD], "precommitted read"),
        ([FIRST, SECOND, Output(5, 2, "d", 1)], "inconsistent offsets"),
    ],
)
def test_a_live_consumer_that_saw_something_else_is_named(live, kind):
    assert kinds(SOUND, live) == {kind}
