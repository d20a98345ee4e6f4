"""Findings and checks on histories that are made for them."""

from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256

import pytest

from benchmarks.chronicle import Chronicle, JournalWriter
from headrace_core.generated.metadata_pb2 import Cause, MetadataEntry, MetadataRecord, SealedEntry
from headrace_core.history.directory import DirectoryHistory
from headrace_core.metadata.tenants import acl_added, acl_removed, quota_removed, quota_set
from headrace_core.security.acls import Acl, Operation, Pattern, Permission, Resource
from headrace_core.security.quotas import WHOLE_TENANT, Entity
from spark_jobs.audit import checks, findings
from spark_jobs.audit.period import Period
from spark_jobs.audit.state import state_at
from spark_jobs.audit.tables import derive
from spark_jobs.source import FORMAT

pytestmark = pytest.mark.timeout(600)
_HOUR_MS = 3_600_000


def tables_of(spark, directory):
    records = spark.read.format(FORMAT).options(directory=str(directory), partitions=2).load()
    return derive(records.localCheckpoint(), lambda _, table: table.localCheckpoint())


def test_flapping_weakened_settings_and_bad_placement_are_found_within_the_period(spark, tmp_path):
    chronicle = Chronicle(tmp_path, "127.0.0.1:1", "abca")
    chronicle.create("earlier", 1)
    chronicle.delete("earlier")
    since = datetime.fromtimestamp(chronicle.time_ms / 1000 + 0.5, UTC)
    chronicle.create("crowded", 6, [1, 4, 2])
    chronicle.create("orders", 2, [3, 1, 2])
    for _ in range(3):
        chronicle.lag("orders", 0)
        chronicle.kill(4)
        chronicle.start(4)
    for _ in range(3):  # Too far apart to count.
        chronicle.time_ms += _HOUR_MS
        chronicle.lag("crowded", 0)
        chronicle.kill(2)
        chronicle.start(2)
    for setting, value in ("retention.ms", "-1"), ("retention.bytes", "1000"), ("min.insync.replicas", "1"):
        chronicle.configure("orders", setting, value)
    chronicle.configure("orders", "retention.bytes", "2000")
    chronicle.configure(None, "unclean.leader.election.enable", "true")
    chronicle.configure(None, "log.retention.ms", "1000")
    reading = Acl(Resource.TOPIC, "orders", Pattern.LITERAL, "User:eve", "*", Operation.READ, Permission.ALLOW)
    no_writing = replace(reading, operation=Operation.WRITE, permission=Permission.DENY)
    for change, acl in (acl_added, reading), (acl_added, no_writing), (acl_removed, reading), (acl_removed, no_writing):
        chronicle.commit(Cause.CAUSE_REQUEST, [change("default", acl)])
    for limit in 20, 10, 30:
        chronicle.commit(Cause.CAUSE_REQUEST, [quota_set("default", WHOLE_TENANT, "max_groups", limit)])
    of_eve = "default", Entity(user="eve"), "request_percentage"
    for record in quota_set(*of_eve, 2.5), quota_removed(*of_eve):
        chronicle.commit(Cause.CAUSE_REQUEST, [record])
    tables = tables_of(spark, tmp_path)

    period = Period(since, datetime.now(UTC))
    found = findings.find_all(tables, period, state_at(tables, chronicle.image.offset)).collect()

    assert sorted(row.message for row in found) == [
        "Broker 1 leads 6 partitions, and the average is 2.0.",
        "Broker 2 kept falling out of the ISR of topic orders: 3 times.",
        "Node 4 kept losing its session: 3 times.",
        "The minimum ISR of topic orders fell from 2 to 1.",
        "Topic crowded has 6 partition(s) whose replicas share a rack while another rack has none.",
        "Unclean elections were allowed for all brokers.",
        "User:eve of tenant default got wider access: read on the literal topic orders.",
        "User:eve of tenant default got wider access: write on the literal topic orders.",
        "log.retention.ms of all brokers was cut from the default to 1000.",
        "max_groups of the whole tenant default rose from 10 to 30.",
        'request_percentage of {"user":"eve"} of tenant default rose from 2.5 to no limit.',
        "retention.bytes of topic orders was cut from the default to 1000.",
    ]
    assert all(row.offsets for row in found)
    assert checks.check_all(tables).collect() == []


def test_each_broken_rule_and_an_edited_or_missing_entry_are_found(spark, tmp_path):
    chronicle = Chronicle(tmp_path / "honest", "127.0.0.1:1", "abc")
    for name in "edited", "stale", "missing", "outsider", "preferred", "fenced":
        chronicle.create(name, 1, [1, 2, 3])
    chronicle.kill(3)
    entries = [found.entry for found in DirectoryHistory(tmp_path / "honest").read(0, 100)]

    def forge(cause, record):
        entry = MetadataEntry(offset=len(entries), previous_hash=sha256(entries[-1].SerializeToString()).digest())
        entry.envelope.cause = cause
        entry.records.append(record)
        entries.append(entry)
        return entry.offset

    def elect(name, cause, leader, isr, leader_epoch=1, partition_epoch=2):
        state = {"replicas": [1, 2, 3], "isr": isr, "leader": leader, "leader_epoch": leader_epoch}
        change = {"topic_id": chronicle.topic(name).id, "state": state | {"partition_epoch": partition_epoch}}
        return forge(cause, MetadataRecord(partition_changed=change))

    expected = [
        ("epoch_did_not_rise", [elect("stale", Cause.CAUSE_SESSION_EXPIRED, 2, [2], leader_epoch=0)]),
        ("illegal_election", [elect("preferred", Cause.CAUSE_PREFERRED_ELECTION, 2, [1, 2])]),
        (
            "epoch_did_not_rise",
            [forge(0, MetadataRecord(node_registered={"registration": {"node_id": 3}, "epoch": 1}))],
        ),
        ("unknown_record", [forge(0, MetadataRecord.FromString(b"\xfa\x07\x06secret"))]),
    ]
    elect("outsider", Cause.CAUSE_REPLICA_LAGGING, 1, [1], leader_epoch=0)
    expected.append(("illegal_election", [elect("outsider", Cause.CAUSE_SESSION_EXPIRED, 2, [2], partition_epoch=3)]))
    elect("fenced", Cause.CAUSE_REPLICA_CAUGHT_UP, 1, [1, 2, 3], leader_epoch=0)
    expected.append(("fenced_leader", [elect("fenced", Cause.CAUSE_SESSION_EXPIRED, 3, [2, 3], partition_epoch=3)]))
    created = {entry.records[0].topic_created.name: entry for entry in entries}
    created["edited"].envelope.caller.client_id = "somebody else"
    entries.remove(created["missing"])
    expected += [("broken_chain", [created[name].offset, created[name].offset + 1]) for name in ("edited", "missing")]
    JournalWriter(tmp_path / "forged").add(SealedEntry(content=each.SerializeToString()) for each in entries)
    tables = tables_of(spark, tmp_path / "forged")

    assert sorted((row.kind, row.offsets) for row in checks.check_all(tables).collect()) == sorted(expected)
    assert [row.detail for row in tables.changes.where("kind = 'unknown'").collect()] == ['{"field_numbers": [127]}']
