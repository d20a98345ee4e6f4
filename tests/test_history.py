"""The checker finds each anomaly, and nothing else."""

import pytest

from tests.history import Anomaly, History, Outcome, check_replicas

STORED = [(0, "a"), (1, "b"), (2, "maybe")]


def kinds(stored=STORED, read=None, acknowledged=(0, 1), latest=(0, 2, 2, 3)):
    history = History()
    for value, offset in zip("ab", acknowledged, strict=True):
        history.begin_send("producer", "orders", value).succeed(offset)
    history.begin_send("producer", "orders", "maybe")
    history.begin_send("producer", "orders", "refused").fail()
    history.begin_send("producer", "other", "elsewhere")
    history.reads["consumer", "orders"] = stored if read is None else read
    history.latest_offsets["orders"] = latest
    return {anomaly.kind for anomaly in history.anomalies({"orders": stored})}


@pytest.mark.parametrize("stored", [STORED, STORED[:2]])
def test_a_write_of_unknown_outcome_may_be_stored_or_not(stored):
    assert kinds(stored) == set()


def test_a_write_may_be_acknowledged_without_its_offset():
    assert kinds(acknowledged=(None, 1)) == set()


@pytest.mark.parametrize(
    ("kind", "history"),
    [
        ("lost write", {"stored": STORED[:1]}),
        ("lost write", {"stored": STORED[:1], "acknowledged": (0, None)}),
        ("reversal", {"stored": [(0, "b"), (1, "a")], "acknowledged": (None, 0)}),
        ("duplicate", {"stored": [*STORED, (3, "maybe")]}),
        ("phantom", {"stored": [*STORED, (3, "never sent")]}),
        ("phantom", {"stored": [*STORED, (3, "elsewhere")]}),
        ("refused write", {"stored": [*STORED, (3, "refused")]}),
        ("false offset", {"acknowledged": (0, 2)}),
        ("inconsistent offsets", {"read": [(0, "a"), (1, "maybe")]}),
        ("inconsistent offsets", {"stored": STORED[:2], "read": STORED}),
        ("skip", {"read": [STORED[0], STORED[2]]}),
        ("reversal", {"read": [*STORED[:2], *STORED[1:]]}),
        ("reversal", {"stored": [(0, "b"), (1, "a")], "acknowledged": (1, 0)}),
        ("reversal", {"latest": (2, 1)}),
        ("stuck", {"read": STORED[:2]}),
    ],
)
def test_an_anomaly_is_named(kind, history):
    assert kinds(**history) == {kind}


def transactional_kinds(outcome, stored="ab", offset=0, read=None, read_while_open="", fetched=None, stable_offset=2):
    """Of one transaction, which writes `a` and `b` and commits the offset 0."""
    history, offsets = History(), {"a": 0, "b": 1}
    transaction = history.begin_transaction()
    transaction.group = "copiers"
    for value, at in offsets.items():
        history.begin_send("producer", "orders", value, transaction).succeed(at)
    history.note_committed_read("consumer", "orders", [(offsets[each], each) for each in read_while_open])
    transaction.outcome = outcome
    history.note_committed_read(
        "consumer", "orders", [(offsets[each], each) for each in read or stored][len(read_while_open) :]
    )
    if fetched is not None:
        history.begin_stable_fetch("copiers")(fetched)
    history.final_offsets["copiers"], history.final_bounds["orders"] = offset, (stable_offset, 2)
    return {anomaly.kind for anomaly in history.anomalies({"orders": [(offsets[each], each) for each in stored]})}


NO_TRACE = {"stored": "", "offset": -1}


@pytest.mark.parametrize(
    ("outcome", "history"),
    [
        (Outcome.OK, {"fetched": 0}),
        (Outcome.UNKNOWN, {"fetched": -1}),
        (Outcome.UNKNOWN, NO_TRACE),
        (Outcome.FAILED, NO_TRACE),
    ],
)
def test_a_transaction_may_be_whole_or_absent_as_its_outcome_allows(outcome, history):
    assert transactional_kinds(outcome, **history) == set()


@pytest.mark.parametrize(
    ("kind", "outcome", "history"),
    [
        ("aborted read", Outcome.FAILED, {"offset": -1}),
        ("aborted read", Outcome.FAILED, {"stored": ""}),
        ("aborted read", Outcome.FAILED, NO_TRACE | {"read": "a"}),
        ("aborted read", Outcome.FAILED, NO_TRACE | {"fetched": 0}),
        ("aborted read", Outcome.UNKNOWN, NO_TRACE | {"read": "a"}),
        ("precommitted read", Outcome.OK, {"read_while_open": "a"}),
        ("torn transaction", Outcome.OK, {"stored": "a"}),
        ("torn transaction", Outcome.UNKNOWN, {"stored": "b"}),
        ("torn transaction", Outcome.UNKNOWN, {"stored": ""}),
        ("torn transaction", Outcome.UNKNOWN, {"offset": -1}),
        ("lost write", Outcome.OK, NO_TRACE),
        ("stale offset", Outcome.OK, {"fetched": -1}),
        ("stuck", Outcome.FAILED, NO_TRACE | {"stable_offset": 0}),
    ],
)
def test_an_anomaly_of_a_transaction_is_named(kind, outcome, history):
    assert transactional_kinds(outcome, **history) == {kind}


def test_replicas_must_hold_the_same_bytes():
    check_replicas({"orders": {1: b"ab", 2: b"ab"}})
    with pytest.raises(Anomaly, match="replicas differ"):
        check_replicas({"orders": {1: b"ab", 2: b"ba"}})
