import time
from datetime import datetime
from functools import partial

import pytest
from confluent_kafka import Producer

from tests.commands import failure_of, in_process, json_lines_of, json_of, output_of
from tests.members import ClassicMember, assignment
from tests.transactions import VERSION_2, TransactionalProducer
from tests.wire import PartitionWire


@pytest.fixture
def ask(cluster):
    return lambda *words, run=json_of: run(*words, "--dir", cluster.directory)


def test_topics_and_their_records(cluster, ask, name):
    topic = partial(ask, "topic")
    assert topic("create", name, "--config", "segment.ms=60000") == {"created": name}
    assert topic("produce", name, "--json", run=partial(output_of, stdin="größe\n".encode())) == (
        f'{{"topic": "{name}", "written": 1}}\n'
    )
    producer = Producer({"bootstrap.servers": cluster.bootstrap})
    producer.produce(name, b"\xff\n", b"k", timestamp=5, headers=[("h", b"1"), ("h", None)])
    assert producer.flush(30) == 0

    first, second = topic("consume", name, run=json_lines_of)

    assert (first["key"], first["value"], first["headers"]) == (None, "größe", [])
    assert second == {"topic": name, "partition": 0, "offset": 1, "timestamp_ms": 5, "key": "k"} | {
        "value": {"base64": "/wo="},
        "headers": [["h", "1"], ["h", None]],
    }
    assert topic("trim", name, "--before", 1)["partitions"] == [{"partition": 0, "start": 1}]
    assert topic("describe", name) == {
        "partitions": [{"partition": 0, "leader": 1, "replicas": [1], "in_sync": [1], "start": 1, "end": 2}],
        "settings": [{"setting": "segment.ms", "value": "60000"}],
    }
    assert topic("alter", name, "--unset", "segment.ms") == {"altered": name}
    assert topic("describe", name)["settings"] == []
    assert name in topic("list")["topics"]
    assert topic("delete", name) == {"deleted": name}


def test_groups_and_transactions(cluster, ask, name):
    with (
        PartitionWire.created(cluster.bootstrap, name) as partition,
        ClassicMember(cluster.bootstrap, name, "a") as member,
        TransactionalProducer(cluster.bootstrap, name, VERSION_2) as writer,
    ):
        partition.write(b"a", b"b", timestamp_ms=int(time.time() - 100) * 1000)
        member.join()
        member.sync({member: assignment(name, [0])})
        member.commit(name, 1)

        assert {"group": name, "protocol": "classic", "state": "stable"} in ask("group", "list")["groups"]
        (position,) = ask("group", "describe", name)["partitions"]
        assert (position["lag"], position["member"], position["lag_s"] >= 100) == (1, "a", True)
        member.leave()
        assert ask("group", "seek", name, "--to", 0) == {"offsets": [{"topic": name, "partition": 0, "offset": 0}]}
        history = ask("group", "history", name, "--moves")
        assert history["moves"][0] == {"rebalance": 1, "partition": f"{name}-0", "from": None, "to": "a"}
        assert time.time() - 180 < datetime.fromisoformat(history["rebalances"][0]["started"]).timestamp()
        assert ask("group", "delete", name) == {"deleted": name}

        writer.init()
        writer.write(partition, b"open")
        assert name in [each["transactional_id"] for each in ask("txn", "list", "--open")["transactions"]]
        described = ask("txn", "describe", name)
        assert (described["state"], described["partitions"][0]["held_by"]) == ("Ongoing", name)
        assert ask("txn", "abort", name) == {"aborted": name}


def test_a_tenant_with_its_users_acls_and_quotas(ask, name, tmp_path):
    (password := tmp_path / "password").write_text("secret")
    within = "--tenant", name

    assert ask("tenant", "create", name) == {"created": name}
    assert ask("tenant", "confine", name, 1) == {"confined": name, "brokers": [1]}
    assert ask("user", "set", "ada", "--password-file", password, *within)["login"] == f"{name}/ada"
    assert {each["user"] for each in ask("user", "list", *within)["users"]} == {"ada"}
    added = ask("acl", "add", "ada", "read", "--topic", "orders", *within)
    assert (added, added["acls"][0]["operation"]) == (ask("acl", "list", *within), "read")
    quota = {"entity": {"user": "ada"}, "quota": "producer_byte_rate", "value": 1000}
    assert ask("quota", "set", "producer_byte_rate=1000", "--user", "ada", *within) == {"quotas": [quota]}
    assert ask("quota", "list", *within) == {"quotas": [quota]}
    (listed,) = [each for each in ask("tenant", "list")["tenants"] if each["tenant"] == name]
    assert (listed["users"], listed["acls"], listed["brokers"]) == (1, 1, [1])
    assert ask("quota", "remove", "producer_byte_rate", "--user", "ada", *within) == {"removed": ["producer_byte_rate"]}
    assert ask("acl", "remove", "ada", "read", "--topic", "orders", *within) == {"removed": 1}
    assert ask("user", "remove", "ada", *within) == {"removed": "ada"}
    assert ask("tenant", "delete", name) == {"deleted": name}


def test_the_cluster_and_its_past(ask, name, tmp_path):
    ask("topic", "create", name)
    status = ask("cluster", "status")

    assert (status["voters"][0]["state"], status["nodes"][0]["state"], status["unsettled"]) == ("leader", ["live"], [])
    assert ask("cluster", "health") == {"healthy": True, "problems": []}
    versions = ask("cluster", "version")
    assert ask("cluster", "finalize") == {"version": versions["processes"][0]["supports"][-1]}
    assert ask("cluster", "reassign", name, "--replicas", 1) == {"moving": 0}
    assert ask("cluster", "elect", name) == {"elected": 0}
    assert ask("cluster", "scale", "--brokers", 1) == {"processes": ["node-1"]}
    assert {each["result"] for each in ask("cluster", "doctor")["addresses"]} == {"ok"}
    assert ask("metadata", "backup", tmp_path / "backup")["cluster_id"] == status["cluster_id"]
    assert ask("metadata", "status") == {"awaited": [], "findings": []}
    (event,) = ask("metadata", "history", "--topic", name, run=json_lines_of)
    assert (event["kind"], event["cause"], event["caller"]["client_id"]) == ("topic_created", "request", "headrace")
    assert ask("history", "--topic", "never-made", run=json_lines_of) == []
    assert ask("partition", "why", f"{name}/0")["steps"][0].endswith(f"(offset {event['offset']})")


def test_a_failure_leaves_the_standard_output_empty(ask):
    assert ask("topic", "describe", "absent", "--json", run=in_process) == (1, "", ["There is no topic 'absent'."])


def test_a_monitor_that_is_off_is_named(ask):
    assert ask("cluster", "monitor", run=failure_of) == "The monitor is off: 'monitor.enable' is false."


def test_arguments_that_are_not_text_are_refused(ask, name):
    stray = "\udcff"
    for words in (
        ("topic", "delete", stray),
        *(("group", verb, stray) for verb in ("describe", "delete")),
        ("topic", "create", name, "--config", f"retention.ms={stray}"),
    ):
        assert ask(*words, run=failure_of).endswith("is not UTF-8 text.")
    assert failure_of("topic", "list", "--bootstrap", stray) == "The bootstrap address is not UTF-8 text."
