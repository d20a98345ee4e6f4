"""Reads what a cluster tells of itself."""

import secrets
import urllib.error
import urllib.request
from collections import defaultdict

from benchmarks.testbed import wait_until

PROMPT = {"OTEL_BSP_SCHEDULE_DELAY": "50", "OTEL_METRIC_EXPORT_INTERVAL": "1000"}


def get(url):
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Parent:
    """A producer's span."""

    def __init__(self, flags="01"):
        self.trace_id, self.span_id = secrets.token_bytes(16), secrets.token_bytes(8)
        self.header = "traceparent", f"00-{self.trace_id.hex()}-{self.span_id.hex()}-{flags}".encode()


def tree(collector, trace_id, parent_id=b""):
    """Each span as its name, its role and its children, which are sorted."""
    children = defaultdict(list)
    for each in list(collector.spans):
        if each.span.trace_id == trace_id:
            children[each.span.parent_span_id].append(each)

    def below(span_id):
        return sorted(
            (each.span.name, each.process["service.name"].removeprefix("headrace-"), below(each.span.span_id))
            for each in children[span_id]
        )

    return below(parent_id)


def paths(branches):
    """The names on the way to each span of a tree, joined."""
    return {
        path for name, _, children in branches for path in (name, *(f"{name} > {each}" for each in paths(children)))
    }


def await_span(collector, name, holds=lambda collected: True):
    def matching():
        return [each for each in list(collector.spans) if each.span.name == name and holds(each)]

    wait_until(matching, f"a span {name!r}")
    return matching()[0]
