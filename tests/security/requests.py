"""For every API, a request about one set of things, and the permissions that it needs.

A test fails if an API is served that has no entry here.
"""

import uuid
from dataclasses import dataclass, field

from tests.batches import build_batch
from tests.members import subscription

TOPIC, GROUP, CLUSTER, TRANSACTION = 2, 3, 4, 5
ALL, READ, WRITE, CREATE, DELETE, ALTER, DESCRIBE, _, DESCRIBE_CONFIGS, ALTER_CONFIGS = range(2, 12)
ANY, MATCH, LITERAL, PREFIXED = range(1, 5)
DENY, ALLOW = 2, 3
EVERYTHING = {TOPIC: "*", GROUP: "*", TRANSACTION: "*", CLUSTER: "kafka-cluster"}


def acl(principal, operation, resource, name=None, pattern=LITERAL, permission=ALLOW, host="*"):
    subject = {"resource_type": resource, "resource_pattern_type": pattern}
    subject["resource_name"] = EVERYTHING[resource] if name is None else name
    return subject | {"principal": principal, "host": host, "operation": operation, "permission_type": permission}


def acl_filter(**parts):
    return dict.fromkeys(["resource_type_filter", "pattern_type_filter", "operation", "permission_type"], ANY) | parts


def entity(**names):
    """A name of None is the default."""
    return [{"entity_type": kind.replace("_", "-"), "entity_name": name} for kind, name in names.items()]


def quota_change(subject, **values):
    """A value of None removes the quota."""
    operations = [{"key": key, "value": float(each or 0), "remove": each is None} for key, each in values.items()]
    return {"entity": subject, "ops": operations}


@dataclass
class Things:
    """A topic, a group, a transactional id and a user, which all have this name."""

    name: str
    topic_id: uuid.UUID = field(default_factory=uuid.uuid4)
    member_id: str = "nobody"
    producer_id: int = 10**12


@dataclass(frozen=True)
class Request:
    needs: list[tuple[int, int]]
    fields: dict
    only_lists: bool = False
    """It is refused by leaving out what may not be seen."""
    concerns_all_tenants: bool = False


def requests_about(things):
    name, user = things.name, {"name": things.name, "mechanism": 1}
    topic = {"name": name, "topic": name, "topic_id": things.topic_id}
    member = {"group_id": name, "member_id": things.member_id, "generation_id": 1, "generation_id_or_member_epoch": 1}
    producer = {"transactional_id": name, "producer_id": things.producer_id, "producer_epoch": 0}
    indexes, partitions = [topic | {"partitions": [0], "partition_indexes": [0]}], [topic | {"partitions": [{}]}]
    settings = [{"resource_type": TOPIC, "resource_name": name, "configs": [{"name": "retention.ms", "value": "-1"}]}]
    protocol = {"protocol_type": "consumer", "protocol_name": "range"}
    batch = build_batch([b"v"], producer_id=things.producer_id, producer_epoch=0, base_sequence=1, transactional=True)
    own_acls = acl_filter(principal_filter=f"User:{name}")
    joining = {"subscribed_topic_names": [name], "rebalance_timeout": 30_000, "topic_partitions": []}

    def of_operator(operation, **fields):
        return Request([(operation, CLUSTER)], fields, concerns_all_tenants=True)

    def needing(*needs, **fields):
        return Request(list(needs), fields)

    return {
        "api_versions": needing(client_software_name="wire", client_software_version="1"),
        "sasl_handshake": needing(mechanism="PLAIN"),
        "sasl_authenticate": needing(),
        "describe_cluster": needing(include_cluster_authorized_operations=True),
        "metadata": needing((DESCRIBE, TOPIC), topics=[{"name": name}], include_topic_authorized_operations=True),
        "describe_topic_partitions": needing((DESCRIBE, TOPIC), topics=[{"name": name}]),
        "produce": needing(
            (WRITE, TOPIC),
            (WRITE, TRANSACTION),
            acks=-1,
            transactional_id=name,
            topic_data=[topic | {"partition_data": [{"records": batch}]}],
        ),
        "fetch": needing((READ, TOPIC), max_wait=0, topics=partitions),
        "list_offsets": needing((DESCRIBE, TOPIC), replica_id=-1, topics=[topic | {"partitions": [{"timestamp": -1}]}]),
        "offset_for_leader_epoch": needing((DESCRIBE, TOPIC), replica_id=-1, topics=partitions),
        "describe_producers": needing((READ, TOPIC), topics=indexes),
        "delete_records": needing((DELETE, TOPIC), topics=[topic | {"partitions": [{"offset": -1}]}]),
        "create_topics": needing(
            (CREATE, TOPIC), validate_only=True, topics=[{"name": name, "num_partitions": 1, "replication_factor": 1}]
        ),
        "create_partitions": needing((ALTER, TOPIC), topics=[{"name": name, "count": 2}]),
        "delete_topics": needing((DELETE, TOPIC), topic_names=[name], topics=[{"topic_id": things.topic_id}]),
        "describe_configs": needing((DESCRIBE_CONFIGS, TOPIC), resources=settings),
        "alter_configs": needing((ALTER_CONFIGS, TOPIC), resources=settings),
        "incremental_alter_configs": needing((ALTER_CONFIGS, TOPIC), resources=settings),
        "find_coordinator": needing((DESCRIBE, GROUP), key=name, coordinator_keys=[name]),
        "join_group": needing(
            (READ, GROUP), **member, **protocol, protocols=[{"name": "range", "metadata": subscription(name)}]
        ),
        "sync_group": needing((READ, GROUP), **member, **protocol),
        "heartbeat": needing((READ, GROUP), **member),
        "leave_group": needing((READ, GROUP), **member, members=[member]),
        "consumer_group_heartbeat": needing(
            (READ, GROUP), (DESCRIBE, TOPIC), group_id=name, member_id="first", member_epoch=0, **joining
        ),
        "describe_groups": needing((DESCRIBE, GROUP), groups=[name], include_authorized_operations=True),
        "consumer_group_describe": needing((DESCRIBE, GROUP), group_ids=[name]),
        "list_groups": Request([(DESCRIBE, GROUP)], {}, only_lists=True),
        "delete_groups": needing((DELETE, GROUP), groups_names=[name]),
        "offset_commit": needing((READ, GROUP), (READ, TOPIC), **member, topics=partitions),
        "offset_fetch": needing(
            (DESCRIBE, GROUP),
            (DESCRIBE, TOPIC),
            group_id=name,
            topics=indexes,
            groups=[{"group_id": name, "topics": indexes}],
        ),
        "offset_delete": needing((DELETE, GROUP), (READ, TOPIC), group_id=name, topics=partitions),
        "init_producer_id": needing((WRITE, TRANSACTION), transactional_id=name),
        "add_partitions_to_txn": needing(
            (WRITE, TRANSACTION),
            (WRITE, TOPIC),
            **{f"v3_and_below_{key}": each for key, each in (producer | {"topics": indexes}).items()},
        ),
        "add_offsets_to_txn": needing((WRITE, TRANSACTION), (READ, GROUP), **producer, group_id=name),
        "txn_offset_commit": needing(
            (WRITE, TRANSACTION), (READ, GROUP), (READ, TOPIC), **producer, **member, topics=partitions
        ),
        "end_txn": needing((WRITE, TRANSACTION), **producer, committed=True),
        "describe_transactions": needing((DESCRIBE, TRANSACTION), transactional_ids=[name]),
        "list_transactions": Request(
            [(DESCRIBE, TRANSACTION)], {"producer_id_filters": [things.producer_id]}, only_lists=True
        ),
        "write_txn_markers": needing((ALTER, CLUSTER), markers=[producer | {"topics": indexes}]),
        "describe_acls": needing((DESCRIBE, CLUSTER), **own_acls),
        "create_acls": needing((ALTER, CLUSTER), creations=[acl(f"User:{name}", WRITE, TOPIC, name)]),
        "delete_acls": needing((ALTER, CLUSTER), filters=[own_acls]),
        "describe_user_scram_credentials": needing((DESCRIBE, CLUSTER), users=[user]),
        "alter_user_scram_credentials": needing((ALTER, CLUSTER), deletions=[user]),
        "describe_client_quotas": needing(
            (DESCRIBE_CONFIGS, CLUSTER), components=[{"entity_type": "user", "match": name}]
        ),
        "alter_client_quotas": needing(
            (ALTER_CONFIGS, CLUSTER), entries=[quota_change(entity(user=name), producer_byte_rate=None)]
        ),
        "list_config_resources": needing((DESCRIBE_CONFIGS, CLUSTER), resource_types=[TOPIC]),
        "alter_replica_log_dirs": of_operator(ALTER, dirs=[{"path": "/elsewhere", "topics": indexes}]),
        "describe_log_dirs": of_operator(DESCRIBE, topics=indexes),
        "describe_quorum": of_operator(DESCRIBE, topics=[{"topic_name": "__cluster_metadata", "partitions": [{}]}]),
        "list_partition_reassignments": of_operator(DESCRIBE, topics=indexes),
        "alter_partition_reassignments": of_operator(ALTER, topics=[topic | {"partitions": [{"replicas": [1]}]}]),
        "elect_leaders": of_operator(ALTER, topic_partitions=indexes),
    }
