"""Producing and resetting offsets, and what keeps other sites from doing so."""

import pytest
from confluent_kafka import Consumer

from benchmarks.testbed import Topics, wait_until
from tests.conftest import DISKLESS
from tests.console.clients import commit, committed, write
from tests.console.visitor import Visitor


@pytest.mark.parametrize("settings", [{}, DISKLESS], ids=["replicated", "diskless"])
def test_a_record_is_written_once_it_is_confirmed_and_only_once(visitor, topics, name, settings):
    topics.create(name, 2, config=settings)

    proposal = visitor.post(f"/topics/{name}/produce", key="k", value=" two\r\nlines ✓", partition=1)
    assert topics.end_offsets(name, 2) == [0, 0]
    done, repeated = visitor.confirm(proposal), visitor.confirm(proposal)

    assert visitor.get(done.headers["Location"]).records == [(1, 0, "k", "two lines ✓")]
    assert repeated.status == 409
    (_, (stored,)) = topics.read_committed(name, 2)
    assert (stored.key(), stored.value()) == (b"k", " two\nlines ✓".encode())
    latest = visitor.history(topic=name)[0]
    assert latest[2:] == [
        "a record with a value of 14 byte(s) sent from the console",
        "request",
        "User:ANONYMOUS headrace-console",
    ]


def test_a_refused_record_stays_in_its_form(visitor, topics, name):
    topics.create(name, config={"cleanup.policy": "compact", "max.message.bytes": "200"})
    path = f"/topics/{name}/produce"

    keyless, large = visitor.post(path, value="</textarea>"), visitor.post(path, key="k", value="x" * 300)

    assert (keyless.status, keyless.alert) == (
        400,
        "The record is refused: it has no key, which a compacted topic needs.",
    )
    assert "&lt;/textarea&gt;</textarea>" in keyless.markup
    assert (large.status, large.field("key")) == (400, "k")
    assert visitor.post(path, key="k", partition="1").status == 400
    assert visitor.post(path, value="x" * (1 << 20)).status == 413
    assert visitor.send("POST", path, "{}", {"Content-Type": "application/json"}).status == 415
    assert visitor.send("POST", path, b"\xff", {"Content-Type": "application/x-www-form-urlencoded"}).status == 400
    visitor.confirm(visitor.post(path, key="k", value="ignored", is_null="on"))
    assert visitor.get(f"/topics/{name}/messages").records == [(0, 0, "k", "null")]


def test_offsets_are_reset_to_what_was_shown(visitor, topics, config, name):
    group = f"../{name} <b>&?"
    topics.create(name, 2)
    write(config, name, [{"value": "x", "partition": n % 2, "timestamp": 1000 * (n + 1)} for n in range(20)])
    commit(config, group, name, [4, 7])

    def reset(**fields):
        assert visitor.confirm(visitor.post("/group/reset", id=group, topic=name, **fields)).status == 303
        return [int(row[3]) for row in visitor.get("/group", id=group).rows()]

    assert visitor.get("/groups", q=name).rows() == [[group, "not judged", "Empty", name, "9", "—"]]
    assert reset(to="earliest") == [0, 0]
    assert reset(to="offset", at=999, partition=1) == [0, 10]
    assert reset(to="time", at="1970-01-01 00:00:06") == [3, 2]
    proposal = visitor.post("/group/reset", id=group, topic=name, to="latest")
    write(config, name, [{"value": "later", "partition": 0}])
    visitor.confirm(proposal)
    assert "skips 7" in proposal.text
    assert committed(config, group, name, 2) == [10, 10]
    assert visitor.history(topic=name)[0][2] == f"offsets of the group {group!r} reset to the latest in 2 partitions"
    for fields, status in ({"to": "never"}, 400), ({"to": "offset"}, 400), ({"to": "latest", "partition": 2}, 400):
        assert visitor.post("/group/reset", id=group, topic=name, **fields).status == status
    assert visitor.post("/group/reset", id="absent", topic=name, to="latest").status == 404


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_that_has_gained_a_member_is_not_reset(visitor, topics, config, name, protocol):
    topics.create(name)
    write(config, name, [{"value": "x"}])
    commit(config, name, name, [1])
    proposal = visitor.post("/group/reset", id=name, topic=name, to="earliest")
    consumer = Consumer(config | {"group.id": name, "group.protocol": protocol})
    consumer.subscribe([name])
    wait_until(lambda: consumer.poll(0.01) or consumer.assignment(), "the member to join")

    refused, page = visitor.confirm(proposal), visitor.get("/group", id=name)
    consumer.close()

    assert (refused.status, refused.alert) == (409, "The group has members, who would undo a reset. Stop them first.")
    assert page.rows()[0][3] == "1"
    assert [row[1:] for row in page.rows("mtable")] == [["rdkafka", "127.0.0.1", f"{name} 0"]]
    assert page.rows("rtable")[-1][2].startswith("member joined")
    assert "reset" not in visitor.history(topic=name)[0][2]


def test_another_site_can_change_nothing(cluster, visitor, topics, name):
    topics.create(name)
    proposal, other = visitor.post(f"/topics/{name}/produce", value="x"), Visitor(cluster.console)
    other.form_page, change = visitor.form_page, proposal.field("change")

    for token in "", "é", other.form_token():
        assert visitor.post("/confirm", change=change, form_token=token).status == 403
    for headers in {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}:
        assert visitor.post("/confirm", headers, change=change).status == 403
    assert other.post("/confirm", change=change).status == 409
    assert visitor.get("/confirm", change=change).status == 404
    assert topics.end_offsets(name, 1) == [0]
    assert visitor.post("/confirm", {"Origin": cluster.console}, change=change).status == 303


def test_another_site_can_link_to_a_page_but_not_read_it(visitor):
    for host in "rebound.example", "127.0.0.1.rebound.example:80", "localhost@rebound.example", "":
        for path in "/topics", "/api/summary":
            assert visitor.get(path, {"Host": host}).status == 421
    assert visitor.cookie == ""
    for host in "localhost:1", "[::1]:1", "10.1.2.3":
        assert visitor.get("/topics", {"Host": host}).status == 200
    assert visitor.get("/topics", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}).status == 403
    linked = visitor.get("/topics", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert linked.status == 200
    assert "frame-ancestors 'none'" in linked.headers["Content-Security-Policy"]
    assert "unsafe" not in linked.headers["Content-Security-Policy"]


def test_a_console_in_a_process_of_its_own_serves_every_page_without_a_monitor(shared_clusters, name):
    cluster = shared_clusters("separate")
    Topics(cluster.bootstrap).create(name, 60, replication_factor=3)
    visitor = Visitor(cluster.console)
    visitor.form_page = f"/topics/{name}/produce"
    wait_until(lambda: visitor.get(visitor.form_page).status == 200, "the console to learn of the topic")

    done = visitor.confirm(visitor.post(f"/topics/{name}/produce", value="across"))

    assert visitor.get(done.headers["Location"]).values == ["across"]
    for path in "/", "/traffic", "/brokers", "/brokers/1", "/topics", "/groups", "/tenants", "/clusters":
        page = visitor.get(path)
        assert (page.status, "The monitor is off" in page.text) == (200, True), path
    falling = visitor.get(f"/topics/{name}", sort="-number", page=2).rows()
    assert [row[:2] for row in falling] == [[str(n), "in sync"] for n in range(9, -1, -1)]


@pytest.mark.parametrize(("charset", "status"), [("punycode", 415), ("utf-16", 415), ("UTF-8", 403)])
def test_a_form_is_read_only_in_utf_8(visitor, charset, status):
    headers = {"Content-Type": f"application/x-www-form-urlencoded; charset={charset}"}

    assert visitor.send("POST", "/login", "form_token=a-", headers).status == status
