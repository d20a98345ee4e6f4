"""The message browser, on a cluster whose monitor is off."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.testbed import wait_until
from tests.conftest import DISKLESS
from tests.console.clients import open_transaction, write

MARCH_FIRST_MS = 1_772_323_200_000


def numbered(count, partitions=1):
    """A second apart."""
    return [
        {"value": f"record-{n}", "partition": n % partitions, "timestamp": MARCH_FIRST_MS + 1000 * n}
        for n in range(count)
    ]


def all_pages(visitor, topic, link, **query):
    path = f"/topics/{topic}/messages"
    pages = [visitor.get(path, **query)]
    while following := pages[-1].link(link):
        pages.append(visitor.get(path + following))
    return pages


@pytest.mark.parametrize("settings", [{}, DISKLESS], ids=["replicated", "diskless"])
def test_pages_from_either_end_have_every_record_once_in_order_of_time(visitor, topics, config, name, settings):
    topics.create(name, 3, config=settings)
    write(config | {"compression.type": "zstd"}, name, records := numbered(130, partitions=3))
    values = [each["value"] for each in records]

    newest, oldest = all_pages(visitor, name, "Older"), all_pages(visitor, name, "Newer", **{"from": "oldest"})

    assert [page.values for page in oldest] == [values[:50], values[50:100], values[100:]]
    assert [value for page in newest for value in page.values] == values[::-1]
    path = f"/topics/{name}/messages"
    assert visitor.get(path, **{"from": "time", "at": "2026-03-01 00:02:07"}).values == values[127:]
    assert visitor.get(path, **{"from": "time", "at": "2026-03-01T01:02:08+01:00"}).values == values[128:]
    assert visitor.get(path, **{"from": "time", "at": "9000-01-01"}).values == []
    assert visitor.get(path, partitions="1", **{"from": "offset", "at": 42}).records == [(1, 42, "null", "record-127")]
    assert [row[4] for row in visitor.get(f"/topics/{name}").rows()] == ["0 to 44", "0 to 43", "0 to 43"]


def test_a_search_finds_keys_values_and_headers_among_many_records(visitor, topics, config, name):
    topics.create(name, 2)
    records = numbered(20_000, partitions=2)
    records[3] |= {"key": "a NEEDLE"}
    records[9000] |= {"value": "needles"}
    records[19_999] |= {"headers": {"kind": "Needle", "none": None}}
    write(config, name, records)

    for start, order in ("oldest", 1), ("newest", -1):
        pages = all_pages(visitor, name, "Search on", find="needle", **{"from": start})
        assert sorted(value for page in pages for value in page.values) == ["needles", "record-19999", "record-3"]
        matches = [
            value
            for page in all_pages(visitor, name, "Search on", find="-77", **{"from": start})
            for value in page.values
        ]
        expected = [each["value"] for each in records if "-77" in each["value"]]
        assert [each for each in matches if int(each[-1]) % 2] == [each for each in expected if int(each[-1]) % 2][
            ::order
        ]
        assert sorted(matches) == sorted(expected)


def test_records_of_very_different_sizes_are_all_reached_from_either_end(visitor, topics, config, name):
    topics.create(name, 20)
    sizes = [300_000] * 12 + [0] * 70
    write(config, name, [{"key": str(n), "value": "x" * size, "partition": 0} for n, size in enumerate(sizes)])
    write(config, name, [{"key": "other", "partition": index} for index in range(1, 20) for _ in range(9)])

    for start, link, order in ("oldest", "Newer", 1), ("newest", "Older", -1):
        records = [each for page in all_pages(visitor, name, link, **{"from": start}) for each in page.records]
        assert [offset for partition, offset, *_ in records if partition == 0] == list(range(len(sizes)))[::order]
        assert len(set(records)) == len(records) == len(sizes) + 19 * 9


def test_the_browser_leaps_over_what_compaction_has_removed(visitor, topics, config, name):
    topics.create(
        name, config={"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "max.compaction.lag.ms": "100"}
    )
    write(config, name, [{"key": "first", "value": "kept"}, *({"key": "busy", "value": str(n)} for n in range(20_000))])
    kept = [(0, 0, "first", "kept"), (0, 20_000, "busy", "19999")]

    def records(start):
        return visitor.get(f"/topics/{name}/messages", **{"from": start}).records

    wait_until(lambda: records("oldest") == kept, "the topic to be compacted")
    assert [each for page in all_pages(visitor, name, "Older") for each in page.records] == kept[::-1]


def test_only_committed_records_show_and_an_open_transaction_is_listed(visitor, topics, config, name):
    topics.create(name)
    producer = open_transaction(config, name, name, "aborted")
    producer.abort_transaction()
    write(config, name, [{"value": "plain"}])
    producer.begin_transaction()
    producer.produce(name, "open")
    producer.flush()

    assert visitor.get(f"/topics/{name}/messages").values == ["plain"]
    ((listed, state, *_, partitions, _),) = visitor.get("/transactions", q=name).rows()
    assert (listed, state, partitions) == (name, "Ongoing", f"{name} 0")
    producer.abort_transaction()


def test_any_bytes_show_as_text_and_a_large_value_is_cut_but_downloads_whole(visitor, topics, config, name):
    topics.create(name, config={"message.timestamp.after.max.ms": str(2**63 - 1)})
    large = "é".encode() * 200_000
    values = [b"<script>alert(1)</script>", b"\xff\x00", None, b"", b"[" * 4000 + b"]" * 4000, b"x" + large]
    write(config, name, [{"value": each, "headers": {"<b>": "<i>"}, "timestamp": 2**62} for each in values])

    page = visitor.get(f"/topics/{name}/messages", **{"from": "oldest"})
    download = visitor.get(f"/topics/{name}/download", partition=0, offset=5)

    assert page.values == ["<script>alert(1)</script>", "hex ff 00", "null", "empty", "[" * 300, "x" + "é" * 299]
    assert not re.search("<script>|<b>|<i>", page.markup)
    assert "text, 400 kB, of which this is the start" in page.text
    assert (download.body, download.headers["Content-Type"]) == (b"x" + large, "application/octet-stream")
    assert download.headers["Content-Disposition"].startswith("attachment")


def test_a_tail_waits_for_a_record_and_passes_over_what_it_cannot_show(visitor, topics, config, name):
    topics.create(name, 2)

    def after(page):
        return re.search(r'data-after="([^"]*)"', page.markup)[1]

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(visitor.get, f"/topics/{name}/tail", after=after(visitor.get(f"/topics/{name}/messages")))
        write(config, name, [{"value": "news", "partition": 1}])
    write(config, name, numbered(70))
    flooded = visitor.get(f"/topics/{name}/tail", after=after(waiting.result()))

    assert waiting.result().values == ["news"]
    assert flooded.values == [f"record-{n}" for n in range(69, 19, -1)]
    assert "20 offsets passed over" in flooded.text
    assert after(flooded) == "0:70-,1:1-"


def test_bad_input_gets_a_sentence(visitor, topics, name):
    topics.create(name, 2)
    cases = {
        "messages?from=middle": "Browsing starts from one of",
        "messages?from=offset&at=-1": "The offset is a number from 0",
        "messages?from=offset&at=99999999999999999999": "The offset is a number from 0",
        "messages?from=time&at=yesterday": "A time is like 2026-03-01 14:30",
        "messages?partitions=2": "The partition is a number from 0 to 1, not '2'.",
        "messages?partitions=1-0": "A range is like 0-9",
        "messages?rest=0:1": "The link's position is malformed.",
        "messages?rest=7:0-1": "The topic has no partition 7.",
        "download?partition=%ff&offset=0": "The partition is a number",
        "settings?sort=__class__": "The table cannot be sorted by '__class__'.",
        "settings?page=x": "The page is a number",
    }
    for path, sentence in cases.items():
        page = visitor.get(f"/topics/{name}/{path}")
        assert (page.status, page.alert[: len(sentence)]) == (400, sentence), path
    for path in (
        "/topics/absent",
        "/group?id=absent",
        "/brokers/77",
        "/absent",
        f"/topics/{name}/download?partition=0&offset=0",
    ):
        assert visitor.get(path).status == 404, path
    assert visitor.get(f"/topics/{name}/messages?find=%ff%00&from=time&at=0001-01-01T00:00%2B23:00").status == 200


@pytest.mark.parametrize("path", ["/topics", "/history", "/clusters", "/api/summary"])
def test_a_search_has_a_bounded_number_of_words(visitor, path):
    longest, refused = (visitor.get(path, q="a " * count) for count in (20, 21))

    assert (longest.status, refused.status) == (200, 400)
    assert "A search has at most 20 words." in refused.text
