"""The health endpoints, the limit on tracing, and the `OTEL_*` variables, of a single process."""

import subprocess
import sys
import time

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from benchmarks.testbed import Headrace, wait_until
from benchmarks.testbed.collector import Collector
from headrace.local.ports import pick_ports
from headrace_core.telemetry.spans import Allowance
from tests.batches import Record, build_batch
from tests.commands import refusal_of
from tests.telemetry.watching import PROMPT, Parent, get
from tests.wire import PartitionWire, error_of


def send_traced(partition):
    assert error_of(partition.produce(build_batch([Record(b"paid", headers=(Parent().header,))]))) == "NONE"


def test_a_process_is_alive_but_unready_until_its_quorum_exists(tmp_path):
    first = pick_ports(6)
    shared = ["--set=cluster.secret=shared", f"--set=controller.quorum.voters=1@127.0.0.1:{first}"]

    def start(role, node_id, port):
        own = [f"--set=node.id={node_id}", f"--set=internal.listener=127.0.0.1:{port}"]
        return subprocess.Popen([sys.executable, "-m", "headrace", "run", role, *shared, *own], cwd=tmp_path)

    url = f"http://127.0.0.1:{first + 5}"
    started = [start("group-coordinator", 2, first + 3)]
    try:
        with grpc.insecure_channel(f"127.0.0.1:{first + 3}", [("grpc.max_reconnect_backoff_ms", 100)]) as channel:
            health = HealthStub(channel)
            watch = health.Watch(HealthCheckRequest(), wait_for_ready=True, timeout=60)
            assert next(watch).status == HealthCheckResponse.NOT_SERVING
            assert get(f"{url}/healthz") == (200, "alive\n")
            assert get(f"{url}/readyz") == (503, "The process is starting, or waits for the quorum.\n")
            assert "headrace_ready 0" in get(f"{url}/metrics")[1]

            started.append(start("controller", 1, first))

            assert next(watch).status == HealthCheckResponse.SERVING
            assert get(f"{url}/readyz") == (200, "ready\n")
            service = "headrace.v1.GroupCoordinatorService"
            assert health.Check(HealthCheckRequest(service=service)).status == HealthCheckResponse.SERVING
            with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
                health.Check(HealthCheckRequest(service="headrace.v1.DataPlaneService"))
            reflected = ProtoReflectionDescriptorDatabase(channel)
            assert service in reflected.get_services()
            assert reflected.FindFileContainingSymbol(service).name == "headrace/v1/coordinator.proto"
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                next(channel.stream_stream(f"/{service}/Coordinate")(iter([b""])))
    finally:
        for process in started:
            process.terminate()
            assert process.wait() == 0


def test_clients_cannot_force_more_traces_than_the_rate_and_a_stop_flushes_them(tmp_path):
    with Collector() as collector:
        variables = collector.variables("http/protobuf") | {"OTEL_SERVICE_NAME": "east"}
        with (
            Headrace(tmp_path / "data", variables=variables) as cluster,
            PartitionWire.created(cluster.bootstrap, "orders") as partition,
        ):
            began = time.monotonic()
            for _ in range(300):
                send_traced(partition)
            elapsed_s = time.monotonic() - began

        assert 2 <= sum(each.span.name == "produce orders" for each in collector.spans) <= 2 + 2 * elapsed_s
        assert {each.process["service.name"] for each in collector.spans} == {"east"}
        assert collector.metrics["1", "headrace.topic.produced.records"].sum.data_points[0].as_int == 300


def test_a_dead_collector_fails_nothing_and_is_reported_once(tmp_path):
    variables = PROMPT | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{pick_ports(1)}"}
    with (
        Headrace(tmp_path / "data", variables=variables) as cluster,
        PartitionWire.created(cluster.bootstrap, "orders") as partition,
    ):
        wait_until(lambda: "UNAVAILABLE" in cluster.log_text(), "the complaint")
        send_traced(partition)

    assert sum("UNAVAILABLE" in line for line in cluster.log_text().splitlines()) == 1
    assert "Traceback" not in cluster.log_text()


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "must be grpc or http/protobuf"),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "must be otlp or none"),
        ({"OTEL_EXPORTER_OTLP_COMPRESSION": "zip"}, "must be none or gzip"),
        ({"OTEL_EXPORTER_OTLP_HEADERS": "Authorization: Bearer private"}, "must be NAME=VALUE"),
        ({"OTEL_EXPORTER_OTLP_METRICS_HEADERS": "authorization=private%0A1"}, "must be NAME=VALUE"),
    ],
)
def test_a_bad_variable_stops_the_start(tmp_path, variables, complaint):
    variables |= {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{pick_ports(1)}"}
    sentence = refusal_of("up", "--dir", tmp_path, "--port", 0, variables=variables)

    assert complaint in sentence
    assert "private" not in sentence


@pytest.mark.parametrize(("per_second", "at_once", "within_a_minute"), [(4, 4, 243), (1, 1, 60), (1 / 16, 1, 4)])
def test_an_allowance_saves_up_for_one_second_at_most(per_second, at_once, within_a_minute):
    allowance = Allowance(per_second)

    assert sum(allowance.take(100) for _ in range(1000)) == at_once
    assert sum(allowance.take(1000 + tick / 128) for tick in range(60 * 128)) == within_a_minute
