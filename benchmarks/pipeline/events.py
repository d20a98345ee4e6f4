"""A pipeline of one topic, and steady events for it."""

import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.testbed import Headrace
from headrace.events import EventProducer
from headrace_core.pipeline.declaration import Declaration
from headrace_core.pipeline.tiers import Tier
from operations.pipelines import Pipeline


def event(number: int) -> dict[str, object]:
    return {"number": number, "path": f"/titles/{number * 7919 % 100_000}", "status": 200, "device": "television"}


def declare(cluster: Headrace, directory: Path, topic: str, tier: Tier, partitions: int) -> str:
    """Returns the store that producers poll."""
    content = {
        "clusters": {"front": {"bootstrap": cluster.bootstrap}},
        "topics": {topic: {"cluster": "front", "tier": tier, "partitions": partitions}},
    }
    declaration = Declaration.model_validate(content, context=directory)
    Pipeline(declaration).apply()
    return declaration.store


def send_steadily(producers: Sequence[EventProducer], topic: str, count: int, per_s: int) -> float:
    """Through each producer in turn. Returns the seconds that the slowest `send` took."""
    began_s, longest_s = time.perf_counter(), 0.0
    for number in range(count):
        if (early_s := began_s + number / per_s - time.perf_counter()) > 0.001:
            time.sleep(early_s)
        called_s = time.perf_counter()
        producers[number % len(producers)].send(topic, event(number))
        longest_s = max(longest_s, time.perf_counter() - called_s)
    return longest_s
