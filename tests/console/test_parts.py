"""The console's parts that need no cluster."""

import pytest

from gateway.console import changes
from gateway.http import problems
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.console_pb2 import Excerpt
from headrace_core.operations_settings import parse_consoles
from operations.console import formats
from operations.console.charts import lay_out
from operations.console.shelf import Shelf


def test_an_owner_pushes_out_only_its_own_items_and_all_expire():
    now_s = [0.0]
    shelf = Shelf(lambda: now_s[0], lifetime_s=10, max_per_owner=2, max_in_all=3)
    keys = [shelf.put(owner, number) for number, owner in enumerate("abbb")]

    assert list(map(shelf.get, keys)) == [0, None, 2, 3]
    keys.append(shelf.put("c", 4))
    assert list(map(shelf.get, keys)) == [0, None, None, 3, 4]
    now_s[0] = 10
    assert list(map(shelf.get, keys)) == [None] * 5


def test_a_tenant_with_many_users_pushes_out_no_other_tenants_items():
    shelf = Shelf(lambda: 0.0, lifetime_s=10, max_per_owner=2, max_in_all=4)
    operators = shelf.put("default/admin", "kept")
    keys = [shelf.put(f"acme/user-{number}", number) for number in range(5)]

    assert list(map(shelf.get, [operators, *keys])) == ["kept", None, None, 2, 3, 4]


def test_a_chart_spans_its_times_and_has_round_levels_above_its_peak():
    chart = lay_out("In", {"a": {0: 0, 5000: 4000, 10_000: 7000}, "late": {10_000: 8000}})

    assert [each.text for each in chart.levels] == ["0 B/s", "2 kB/s", "4 kB/s", "6 kB/s", "8 kB/s"]
    assert [each.points for each in chart.series] == ["76.0,160.0 314.0,85.0 552.0,28.8", "552.0,10.0"]
    assert lay_out("In", {"a": {0: 5}}).series == []
    assert lay_out("In", {"a": {0: 0, 1: 0}}).series[0].points == "76.0,160.0 552.0,160.0"


def test_figures_and_times_read_well():
    assert list(map(formats.size, [0, 999.4, 999.5, 1_234_567, -1])) == ["0 B", "999 B", "1 kB", "1.23 MB", "—"]
    assert list(map(formats.duration, [0, 0.0042, 0.25, 90, 7200])) == ["0 s", "4.2 ms", "250 ms", "90 s", "2.0 h"]
    assert [formats.parse_time(each, 10**7) for each in ("15m", "9d", "1970-01-02")] == [9_100_000, 0, 86_400_000]


@pytest.mark.parametrize("text", ["east", "a=ftp://h", "a=http://u:p@h", "a=http://h/path", "a=http://h,a=http://i"])
def test_other_clusters_are_only_named_origins(text):
    assert parse_consoles("a=http://h:1/, b=https://[::1]") == {"a": "http://h:1", "b": "https://[::1]"}
    with pytest.raises(ValueError, match="NAME=http://HOST:PORT"):
        parse_consoles(text)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('{"a": [1, {"b": "]]\\"[{"}], "c": []}', "JSON"),
        ("[" * 20 + "]" * 20, "JSON"),
        ("[" * 21 + "]" * 21, "text"),
        ('["]",' * 21 + "1" + ',"["]' * 21, "text"),
        ('["' + '\\"' * 4000, "text"),
    ],
    ids=["usual", "at the limit", "past it", "past it among strings", "unended"],
)
def test_only_json_of_a_modest_depth_is_indented(text, kind):
    shown = formats.content(Excerpt(start=text.encode(), total_bytes=len(text)))

    assert (shown.kind, "\n" in shown.body) == (kind, kind == "JSON")


@pytest.mark.parametrize(
    "failure", [problems.Problem(problems.TOO_LARGE, "No."), Refusal(ErrorCode.NOT_ENOUGH_REPLICAS, "No.")]
)
async def test_a_change_that_fails_in_any_way_is_noted_again(monkeypatch, failure):
    noted = []

    async def note(session, topic, action):
        noted.append(action)

    monkeypatch.setattr(changes, "_note", note)

    with pytest.raises(type(failure)):
        async with changes._noted(None, None, "a tombstone"):
            raise failure

    assert noted == ["a tombstone", "failed (No.): a tombstone"]
