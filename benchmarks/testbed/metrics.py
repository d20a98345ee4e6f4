"""Reads the metrics of a cluster's processes."""

import urllib.request

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from headrace.testing.launch import Launch, ServerProcess


def scrape(cluster: Launch) -> list[Sample]:
    """The samples of all live processes."""
    return [sample for each in cluster.processes if each.pid in cluster.pids for sample in _samples_of(each)]


def total_of_one(process: ServerProcess, name: str, **labels: str) -> float:
    return sum(
        each.value for each in _samples_of(process) if each.name == name and labels.items() <= each.labels.items()
    )


def total(cluster: Launch, name: str, **labels: str) -> float | None:
    """None if there is no such series."""
    values = [each.value for each in scrape(cluster) if each.name == name and labels.items() <= each.labels.items()]
    return sum(values) if values else None


def store_calls(cluster: Launch, operation: str) -> float:
    return total(cluster, "headrace_store_duration_seconds_count", operation=operation) or 0


def _samples_of(process: ServerProcess) -> list[Sample]:
    families = text_string_to_metric_families(_get(f"{process.monitoring}/metrics"))
    return [sample for family in families for sample in family.samples]


def _get(url: str) -> str:
    with urllib.request.urlopen(url, timeout=30) as response:
        return str(response.read(), "utf-8")
