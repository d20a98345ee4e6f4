"""The differences that stay. Each has a row under the same heading in `docs/compatibility.md`, with its reason.

A pattern is a regular expression for the start of `story: label: path: Kafka's value -> ours`.
"""

import re

_CRASHES = "neither id nor name|an unknown (codec|isolation level|operation)|junk for gzip|-1 bytes [a-z ]+"
_OWN_SETTINGS = r"describe_configs: all of a broker: /results/0/configs/"

DIFFERENCES = {
    "APIs and versions that are not served": [
        r"api_versions: ordinary: /api_keys/\d+: \{.*\} -> ''$",
        r"api_versions: ordinary: /api_keys/(18|24|28|42)/max_version: ",
    ],
    "Features": [r"api_versions: ordinary: /(supported|finalized)_features: "],
    "Requests on which Kafka fails": [
        rf"\w+: ({_CRASHES}): ",
        r"create_acls: any [a-z ]+: \S+/error_code: 'UNKNOWN_SERVER_ERROR'",
    ],
    "Repeats in a request": [
        r"describe_configs: a resource twice: /results: ",
        r"(describe_groups|describe_transactions): one twice: /\w+: ",
        r"consumer_group_describe: emptied, and twice: /groups: ",
        r"offset_fetch: (a partition twice: \S+/partitions|two groups, one twice: /groups): ",
        r"describe_producers: unknown and repeated partitions: /topics/0/partitions: ",
    ],
    "A topic that is created on demand": [r"metadata: created on demand: /topics/0/(error_code|partitions|topic_id): "],
    "Names that collide": [r"create_topics: two that collide: /topics/1/"],
    "A refused batch": [r"produce: [^:]+: \S+/log_start_offset: '' -> -1$"],
    "A producer that the partition does not know": [r"produce: an unknown producer that skips: "],
    "A fetch past a follower's end": [r"fetch.replicated: past the end of a follower: \S+/error_code: "],
    "`last_fetched_epoch`": [r"fetch\S*: at offset (9 after epoch 0|4 after epoch 3|2 after the first epoch): "],
    "Settings of tiered storage": [
        r"(create_topics: ordinary|describe_configs: all of a topic): \S+/configs/(remote|local.retention)\.",
        r"describe_configs: an empty list of keys: : 37 -> 31$",
        r"incremental_alter_configs: (remote.storage.enable|local.retention.ms)=",
    ],
    "`diskless.enable`": [r"(create_topics: ordinary|describe_configs: all of a topic): \S+/configs/diskless.enable: "],
    "Settings that would do nothing": [
        r"\w*alter_configs: a broker's unknown setting: \S+/error_code: ",
        r"incremental_alter_configs: min.cleanable.dirty.ratio=NaN",
    ],
    "A broker's settings": [
        _OWN_SETTINGS + r"[a-z.]+: '' -> \{",
        _OWN_SETTINGS + r"(broker.(heartbeat.interval|session.timeout).ms|leader.imbalance[a-z.]+)/value: ",
        _OWN_SETTINGS + r"queued.max.request.bytes/value: ",
        _OWN_SETTINGS + r"producer.id.expiration.ms/read_only: ",
        _OWN_SETTINGS + r"(allow.everyone|listener.security|sasl|ssl)[a-z.]+/",
    ],
    "Settings of loggers, client metrics and groups": [
        r"\w+_configs: (a broker's loggers|client metrics|a group): ",
        r"list_config_resources: (every kind|loggers): /config_resources: ",
    ],
    "An empty instance id": [r"join_group: an empty instance id: "],
    "An assignment that is not acknowledged": [
        r"consumer_group_heartbeat: (it has let go|it has yet to acknowledge): /assignment"
    ],
    "OffsetFetch under a stale epoch": [r"offset_fetch: a stale member: /groups/0/topics: "],
    "The coordinators' topics": [r"add_offsets_to_txn: the outcome: \S+/topics: .*__consumer_offsets.* -> ''$"],
    "Offsets in a transaction": [r"txn_offset_commit: once verified, [^:]+: \S+/error_code: "],
    "WriteTxnMarkers": [r"write_txn_markers: (a commit|a newer coordinator): \S+/error_code: "],
}


def excuse_for(mismatch):
    """The pattern that covers it, if any."""
    patterns = (pattern for patterns in DIFFERENCES.values() for pattern in patterns)
    return next((each for each in patterns if re.match(each, str(mismatch))), None)
