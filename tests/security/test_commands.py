"""From a password to a working client with the commands alone, and what outlasts a restart and a restore."""

from functools import partial

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from headrace.commands.access.changes import remove_user, set_user
from tests.batches import build_batch
from tests.commands import output_of, refusal_of
from tests.security.requests import READ, TOPIC, acl
from tests.wire import error_of


def logs_in(secured, user, password):
    with secured.stranger() as wire:
        return error_of(wire.log_in("PLAIN", f"\0{user}\0{password}".encode())) == "NONE"


def test_two_tenants_use_the_same_topic_group_and_transactional_id_at_once(secured, tmp_path):
    found, clients = ("--dir", secured.directory), {}
    for tenant, mechanism in ("north", "SCRAM-SHA-512"), ("south", "PLAIN"):
        (password := tmp_path / "password").write_bytes(f"{tenant} größe\r\n".encode("utf-8-sig"))
        output_of("tenant", "create", tenant, "--admin", "app", *found)
        assert f"{tenant}/app" in output_of(
            "user", "set", "app", "--tenant", tenant, "--password-file", password, *found
        )
        config = {"bootstrap.servers": secured.bootstrap, "security.protocol": "SASL_SSL", "sasl.mechanism": mechanism}
        config |= {"ssl.ca.location": str(secured.keys / "ca.pem")}
        config |= {"sasl.username": f"{tenant}/app", "sasl.password": f"{tenant} größe"}
        consumer = Consumer(config | {"group.id": "same", "auto.offset.reset": "earliest", "enable.auto.commit": False})
        clients[tenant] = Producer(config | {"transactional.id": "same"}), consumer

    for tenant, (producer, consumer) in clients.items():
        producer.init_transactions(30)
        producer.begin_transaction()
        for _ in range(1 + (tenant == "south")):
            producer.produce("same", tenant)
        producer.flush(30)
        consumer.subscribe(["same"])
    assert "Ongoing" in output_of("txn", "describe", "same", "--tenant", "north", *found)
    assert "same" not in output_of("txn", "list", *found)
    for producer, _ in clients.values():
        producer.commit_transaction(30)
    read = {}
    for tenant, (_, consumer) in clients.items():
        read[tenant] = [each.value() for each in consumer.consume(1 + (tenant == "south"), 30)]
        consumer.commit(asynchronous=False)

    assert "rdkafka" in output_of("group", "history", "same", "--tenant", "south", *found)
    assert "west" in refusal_of("txn", "abort", "same", "--tenant", "west", *found)
    assert read == {"north": [b"north"], "south": [b"south"] * 2}
    offsets = [consumer.committed([TopicPartition("same", 0)], 30)[0].offset for _, consumer in clients.values()]
    assert (offsets[0] in (1, 2), offsets[1] in (2, 3)) == (True, True)  # It may have passed the marker.
    for _, consumer in clients.values():
        consumer.close()
    assert refusal_of("tenant", "delete", "north", *found) == "The tenant 'north' still has topics."
    assert [line.split()[2:] for line in output_of("tenant", "list", *found).splitlines() if "north" in line] == [
        ["1", "1", "4", "all", "brokers"]
    ]


def test_reading_a_topic_needs_no_permission_on_a_group(secured, name, tmp_path):
    tenant = secured.new_tenant()
    secured.operate(partial(set_user, tenant=tenant, user=name, password="secret"))
    with secured.connect(tenant=tenant) as admin:
        admin.create(name)
        admin.grant(acl(f"User:{name}", READ, TOPIC, name))
        admin.call(
            "produce", acks=-1, topic_data=[{"name": name, "partition_data": [{"records": build_batch([b"a"])}]}]
        )
    lines = "security.protocol=SASL_SSL", f"ssl.ca.location={secured.keys / 'ca.pem'}", "sasl.mechanism=PLAIN"
    lines += f"sasl.username={tenant}/{name}", "sasl.password=secret"
    (config := tmp_path / "client").write_text("\n".join(lines))

    assert output_of("topic", "consume", name, "--client-config", config, "--dir", secured.directory) == "a\n"


def test_a_command_without_client_settings_says_that_the_cluster_may_be_secured(secured):
    assert refusal_of("topic", "list", "--dir", secured.directory).endswith(", or it asks for TLS or SASL.")


def test_acls_are_added_listed_and_removed(secured):
    found, acls = ("--dir", secured.directory), ("bob", "read", "write", "--topic", "app-", "--prefix", "--deny")

    output_of("acl", "add", *acls, *found)
    assert refusal_of("acl", "remove", *acls[:-1], *found).endswith("so none was removed.")
    output_of("acl", "remove", *acls[:2], *acls[3:], *found)

    _, only = output_of("acl", "list", *found).splitlines()
    assert only.split() == ["User:bob", "deny", "write", "topic", "prefixed", "app-", "*"]


def test_quotas_are_set_listed_and_removed(secured):
    found = "--tenant", secured.new_tenant(), "--dir", secured.directory

    output_of("quota", "set", "producer_byte_rate=1e6", "max_groups=5", *found)
    output_of("quota", "set", "request_percentage=2.5", "--user", "*", "--client-id", "batch", *found)
    output_of("quota", "remove", "max_groups", *found)

    assert [" ".join(line.split()) for line in output_of("quota", "list", *found).splitlines()[1:]] == [
        "the whole tenant producer_byte_rate 1000000",
        "each user with client-id 'batch' request_percentage 2.5",
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "sentence"),
    [
        (("tenant", "create", "../up"), 1, "A tenant's name is"),
        (("user", "remove", "nobody"), 1, "There is no user 'nobody'"),
        (("acl", "add", "bob", "read", "--topic", "a", "--host", "10.0.0.0/8"), 2, "--host takes one IP address"),
        (("quota", "set", "producer_byte_rate=1MB"), 2, "A quota is given as KEY=NUMBER"),
        (("quota", "set", "max_groups=5", "--user", "bob"), 1, "There is no quota 'max_groups' for that"),
        (("quota", "remove", "max_groups"), 1, "There is no quota 'max_groups' for the whole tenant"),
    ],
)
def test_a_mistake_gets_one_sentence(secured, arguments, status, sentence):
    assert refusal_of(*arguments, "--dir", secured.directory, status=status).startswith(sentence)


def test_a_restore_keeps_passwords_and_does_not_bring_back_one_that_was_removed_since(secured, tmp_path):
    found, backup = ("--dir", secured.directory), tmp_path / "backup"
    for user in "kept", "removed":
        secured.operate(partial(set_user, tenant="default", user=user, password="secret"))
    output_of("metadata", "backup", backup, *found)
    secured.operate(partial(remove_user, tenant="default", user="removed"))
    secured.operate(partial(set_user, tenant="default", user="later", password="secret"))
    assert logs_in(secured, "later", "secret")
    secured.stop()

    output_of("metadata", "restore", backup, "--replace", *found)
    secured.start()

    assert [logs_in(secured, user, "secret") for user in ("kept", "removed", "later")] == [True, False, True]
    assert backup.stat().st_mode & 0o077 == 0
