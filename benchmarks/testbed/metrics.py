"""Reads the metrics of a cluster's processes."""

import urllib.request

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from headrace.testing.launch import Launch


def scrape(cluster: Launch) -> list[Sample]:
    """The samples of all live processes."""
    texts = [_get(f"{each.monitoring}/metrics") for each in cluster.processes if each.pid in cluster.pids]
    return [sample for text in texts for family in text_string_to_metric_families(text) for sample in family.samples]


def total(cluster: Launch, name: str, **labels: str) -> float | None:
    """None if there is no such series."""
    values = [each.value for each in scrape(cluster) if each.name == name and labels.items() <= each.labels.items()]
    return sum(values) if values else None


def _get(url: str) -> str:
    with urllib.request.urlopen(url, timeout=30) as response:
        return str(response.read(), "utf-8")
