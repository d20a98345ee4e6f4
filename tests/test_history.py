"""The checker finds each anomaly, and nothing else."""

import pytest

from tests.history import Anomaly, History, check_replicas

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


@pytest.mark.parametrize(
    ("kind", "history"),
    [
        ("lost write", {"stored": STORED[:1]}),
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


def test_replicas_must_hold_the_same_bytes():
    check_replicas({"orders": {1: b"ab", 2: b"ab"}})
    with pytest.raises(Anomaly, match="replicas differ"):
        check_replicas({"orders": {1: b"ab", 2: b"ba"}})
