"""Compares two transcripts, field by field."""

from collections import defaultdict
from dataclasses import dataclass

_NAMES = {"name", "api_key"}


@dataclass(frozen=True)
class Mismatch:
    story: str
    label: str
    path: str
    kafka: str
    headrace: str

    def __str__(self):
        return f"{self.story}: {self.label}: {self.path}: {self.kafka} -> {self.headrace}"


def compare(story, kafka, headrace):
    """Each mismatch, with the versions that show it."""
    found = defaultdict(list)
    for label, version in kafka | headrace:
        for path, *values in _walk("", *(each.get((label, version), "not asked") for each in (kafka, headrace))):
            found[Mismatch(story.name, label, path, *map(repr, values))].append(version)
    return found


def _walk(path, kafka, headrace):
    if kafka == headrace or (path.endswith("error_message") and not kafka):  # Saying more than Kafka is no difference.
        return
    if isinstance(kafka, list) and isinstance(headrace, list) and (pair := _keyed(kafka, headrace)):
        kafka, headrace = pair
    if isinstance(kafka, dict) and isinstance(headrace, dict) and "hung_up" not in kafka | headrace:
        for key in kafka | headrace:
            yield from _walk(f"{path}/{key}", kafka.get(key, ""), headrace.get(key, ""))
    else:
        yield path, kafka, headrace


def _keyed(*arrays):
    """Long arrays go by their elements' names, so that a missing one shows alone. Others go by position."""
    if min(map(len, arrays)) > 8 and isinstance(arrays[0][-1], dict) and (names := _NAMES & arrays[0][-1].keys()):
        return [{each.get(min(names), 0): each for each in array} for array in arrays]
    return [dict(enumerate(each)) for each in arrays] if len(set(map(len, arrays))) == 1 else None
