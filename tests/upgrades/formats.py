"""Every stored format, and how to tell from a fixture's bytes which versions and kinds of record it holds."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from kafka.record import MemoryRecords

from data_plane.sequencer.keys import Kind
from headrace_core.generated.groups_pb2 import GroupKey
from headrace_core.generated.metadata_pb2 import MetadataRecord
from headrace_core.metadata.versions import SUPPORTED
from tests.batches import CODECS

_ROOT = Path(__file__).parents[2]
_DECLARATION = re.compile(r"^(?:FORMAT_)?VERSION(?:: Final)? = (\d+)$", re.MULTILINE)
_LOGS = "data/node-1/logs/*"
_FENCE = b"\0"
_WITHOUT_A_VERSION = "*.lock", "data/cluster.json", "data/secret", f"{_LOGS}.index", f"{_LOGS}.timeindex"
"""A start reads no lock and no `cluster.json`. A secret is any text. A log's checkpoint vouches for its indexes."""


@dataclass(frozen=True)
class Format:
    files: str
    versions_in: Callable[[bytes], set[int]]
    package: str = ""
    """The one that declares the present version, as `FORMAT_VERSION` or `VERSION`."""
    present: int = 0
    """That version, if none does."""


def _at(position, size, order="big"):
    return lambda content: {int.from_bytes(content[position : position + size], order)}


def _in_json(content):
    return {json.loads(content)["format_version"]}


def _batches(content):
    records = MemoryRecords(content)
    return iter(records.next_batch, None)


def _state_in(content):
    return {each.key: each.value for batch in _batches(content) for each in batch if each.key != _FENCE}


def _in_keys(content):
    return {key[0] for key in _state_in(content)}


FORMATS = {
    "layout": Format("data/layout.json", _in_json, "headrace"),
    "identity": Format("data/node-1/identity.json", _in_json, "headrace_core"),
    "journal": Format("data/node-1/metadata/raft.journal", _at(8, 2, "little"), "headrace_core"),
    "metadata checkpoint": Format("data/node-1/metadata/checkpoint", _at(0, 4), present=SUPPORTED[-1]),
    "image copy": Format("data/node-1/image", _at(0, 4), "data_plane"),
    "watermarks": Format("data/node-1/watermarks", _at(0, 4), "data_plane"),
    "segment": Format(f"{_LOGS}.log", lambda content: {each.magic for each in _batches(content)}, present=2),
    "log checkpoint": Format(f"{_LOGS}/checkpoint", _at(8, 2), "data_plane"),
    "origin": Format(f"{_LOGS}/origin", _at(0, 4), "data_plane"),
    "group state": Format(f"{_LOGS}/__group_state-*.log", _in_keys, "group_coordinator"),
    "transaction state": Format(f"{_LOGS}/__transaction_state-*.log", _in_keys, "txn_coordinator"),
    "sequencer state": Format(f"{_LOGS}/__sequencer_state-*.log", _in_keys, "data_plane"),
    "object": Format("data/objects/*", _at(4, 4), "headrace_core"),
    "backup": Format("metadata.bak", _at(8, 2), "metadata_quorum"),
    "profiles": Format("profiles.json", _in_json, "headrace"),
    "pipeline directory": Format("pipeline/directory.json", _in_json, "headrace_core"),
    "audit note": Format("audit/_audit.json", _in_json, "spark_jobs"),
}


def declared_versions():
    """The package and the value of each constant that names a format's version."""
    packages = (each.parent for each in _ROOT.glob("*/py.typed"))
    return sorted(
        (package.name, int(version))
        for package in packages
        for path in package.rglob("*.py")
        for version in _DECLARATION.findall(path.read_text())
    )


def versions_held(site, stored):
    return {version for content in _contents(site, stored.files) for version in stored.versions_in(content)}


def unknown_files(site):
    patterns = [*_WITHOUT_A_VERSION, *(each.files for each in FORMATS.values())]
    return [name for name in site.files() if not any(fnmatch(name, each) for each in patterns)]


def stored_state(site, name):
    """The last value of each key of a coordinator."""
    return {key: value for each in _contents(site, FORMATS[name].files) for key, value in _state_in(each).items()}


def all_kinds():
    return {
        *(("metadata", each.name) for each in MetadataRecord.DESCRIPTOR.oneofs_by_name["change"].fields),
        *(("group", each.name) for each in GroupKey.DESCRIPTOR.oneofs_by_name["part"].fields),
        *(("sequencer", each.name) for each in Kind),
        *(("codec", number) for number, _ in CODECS.values()),
    }


def kinds_held(site, history):
    batches = [batch for content in _contents(site, FORMATS["segment"].files) for batch in _batches(content)]
    return {
        *(("metadata", each["kind"]) for each in history),
        *(("group", GroupKey.FromString(key[1:]).WhichOneof("part")) for key in stored_state(site, "group state")),
        *(("sequencer", Kind(key[1]).name) for key in stored_state(site, "sequencer state")),
        *(("codec", each.compression_type) for each in batches),
    }


def _contents(site, pattern):
    return [path.read_bytes() for name, path in site.files().items() if fnmatch(name, pattern)]
