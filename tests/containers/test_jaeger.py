"""A record's trace in a real Jaeger, with the Compose file's profile `telemetry`."""

import json

import pytest
import requests
from confluent_kafka import Producer
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import inject
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import SpanKind

from benchmarks.testbed import Topics, wait_until
from benchmarks.testbed.stand_ins import wrap_program
from benchmarks.testbed.telemetry_servers import jaeger_path
from tests.containers.deployment import DOCKER_DIRECTORY, Deployment

pytestmark = [pytest.mark.jaeger, pytest.mark.timeout(600)]


def send_traced(deployment):
    """Returns the trace's id."""
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(
        SimpleSpanProcessor(OTLPSpanExporter(f"http://127.0.0.1:{deployment.ports['OTLP_PORT']}"))
    )
    producer = Producer({"bootstrap.servers": deployment.bootstrap, "acks": "all", "linger.ms": 0})
    for _ in range(20):  # So that the trace shows a write, and not the making of connections.
        producer.produce("orders", b"untraced")
        producer.flush()
    with provider.get_tracer("shop").start_as_current_span("send orders", kind=SpanKind.PRODUCER) as span:
        inject(headers := {})
        producer.produce("orders", b"a private value", b"a private key", headers=headers)
        producer.flush()
    provider.shutdown()
    return f"{span.get_span_context().trace_id:032x}"


def paths_in(trace):
    """For each span, the service, node and operation of every span from the root down to it."""
    spans = {span["spanID"]: span for span in trace["spans"]}

    def path(span):
        process = trace["processes"][span["processID"]]
        node = next((tag["value"] for tag in process["tags"] if tag["key"] == "service.instance.id"), None)
        own = (process["serviceName"], node, span["operationName"])
        parents = [spans.get(each["spanID"]) for each in span["references"] if each["refType"] == "CHILD_OF"]
        return (*path(parents[0]), own) if any(parents) else (own,)

    return set(map(path, spans.values()))


def test_a_produce_is_one_trace_across_the_client_the_gateway_and_three_brokers(image, prometheus_image, tmp_path):
    images = {"SERVICE_IMAGE": image, "PROMETHEUS_IMAGE": prometheus_image, "JAEGER_IMAGE": wrap_program(jaeger_path())}
    with Deployment(tmp_path, images, [str(DOCKER_DIRECTORY / "telemetry.env")]) as deployment:
        deployment.up()
        topics = Topics(deployment.bootstrap)
        topics.create("orders", 1, 3)
        (leader,) = topics.leaders("orders")
        url = f"http://127.0.0.1:{deployment.ports['JAEGER_PORT']}/api/traces/{send_traced(deployment)}"

        def paths():
            answer = requests.get(url, timeout=30).json()
            (tmp_path / "trace.json").write_text(json.dumps(answer))  # Jaeger's page can open it.
            return paths_in(answer["data"][0]) if answer["data"] else set()

        def is_whole():
            """Each process exports in its own time, and a span whose parent has yet to arrive looks like a root."""
            found = paths()
            return len(found) >= 8 and len({path[0] for path in found}) == 1

        wait_until(is_whole, "every span to join the trace")

        found = paths()
        client = ("shop", None, "send orders")
        (gateway,) = {path[1] for path in found if len(path) > 1}
        assert (gateway[0], gateway[2]) == ("headrace-gateway", "produce orders")
        append = ("headrace-data-plane", str(leader), "append orders")
        for follower in {1, 2, 3} - {leader}:
            wait = ("headrace-data-plane", str(leader), f"await follower {follower}")
            assert (client, gateway, append, wait, ("headrace-data-plane", str(follower), "store copy")) in found
        assert (client, gateway, (*gateway[:2], "acknowledge")) in found
        assert "private" not in (tmp_path / "trace.json").read_text()
