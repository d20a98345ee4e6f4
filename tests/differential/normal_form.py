"""Rids an answer of what no two runs share, such as ids, ports and the time, and of what says nothing."""

import json
import struct
import time
import uuid

from tests.batches import read_records

_HOUR_MS = 3_600_000
_MAX_TEXT = 60
_EMPTY = (0, False, "NONE", "", [])
"""Left out, so that versions which differ only by such fields give one answer. Null is not among them."""
_ARBITRARY = {"cluster_id", "log_dir", "port", "session_id", "total_bytes", "usable_bytes", "finalized_features_epoch"}
_ARBITRARY |= {"error_message", "batch_index_error_message", "documentation", "member_id", "leader"}
_ORDERED = {"replica_nodes", "replicas", "synonyms", "records"}
"""In other arrays the order means nothing, and Kafka's is often that of a hash table."""


class NormalForm:
    """`prefix` starts every name that the story made up. `aliases` has words for values that a server chose."""

    def __init__(self, prefix, aliases):
        self._prefix, self._aliases = prefix, aliases

    def of(self, value, field=""):
        if isinstance(value, dict):
            fields = {name: self.of(each, name) for name, each in value.items()}
            return {name: each for name, each in fields.items() if each not in _EMPTY}
        if isinstance(value, list):
            elements = [self.of(each, field) for each in value]
            return elements if field in _ORDERED else sorted(elements, key=_sort_key)
        if field == "records" and value is not None:
            return [self.of(each) for each in _batches(value)]
        return self._scalar(value, field)

    def _scalar(self, value, field):
        if field == "producer_id" and value >= 0:
            return self._aliases.get((field, value), "<producer>")
        if isinstance(value, uuid.UUID):
            return self._aliases.get(value, "<id>") if value.int else ""
        if isinstance(value, str) and value in self._aliases:
            return self._aliases[value]
        if field in _ARBITRARY and value not in (None, -1, *_EMPTY):
            return "<any>"
        if isinstance(value, int) and abs(value - time.time() * 1000) < _HOUR_MS:
            return "<now>"
        if isinstance(value, bytes | str):
            text = (value.decode("latin-1") if isinstance(value, bytes) else value).replace(self._prefix, "")
            return text if len(text) <= _MAX_TEXT else f"{text[:10]}... of {len(text)}"
        return value


def _sort_key(element):
    """What names an element comes first, so that a difference elsewhere in it does not move it."""
    if not isinstance(element, dict):
        return json.dumps(element)
    names = ("name", "topic", "resource_name", "key", "group_id", "transactional_id", "member_id", "topic_id")
    numbers = ("api_key", "partition_index", "partition_id", "partition", "index", "node_id", "broker_id")
    return json.dumps([*(element.get(each) or "" for each in (*names, *numbers)), element.get("producer_id"), element])


def _batches(data):
    """Kafka may end a fetch with part of a batch, which every client drops."""
    while len(data) >= 12 and (size := 12 + int.from_bytes(data[8:12])) <= len(data):
        batch, data = data[:size], data[size:]
        names = "offset", "leader_epoch", "attributes", "max_timestamp", "producer_id", "producer_epoch", "sequence"
        header = dict(zip(names, struct.unpack_from(">q4xi5xh12xqqhi", batch), strict=True))
        yield header | {"values": b"|".join(each.value or b"" for each in read_records(batch))}
