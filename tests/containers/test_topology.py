"""The image and the Compose file, as a user first meets them."""

import re
from contextlib import closing

import pytest
import requests
from confluent_kafka import Consumer, Producer
from testcontainers.core.container import DockerContainer

from benchmarks.testbed import Topics, wait_until
from tests.commands import output_of
from tests.containers.deployment import PROCESSES, Deployment
from tests.security.requests import entity, quota_change
from tests.wire import Wire

pytestmark = [pytest.mark.containers, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def deployment(image, prometheus_image, tmp_path_factory):
    variables = {"SERVICE_IMAGE": image, "PROMETHEUS_IMAGE": prometheus_image}
    with Deployment(tmp_path_factory.mktemp("topology"), variables) as deployment:
        deployment.up()
        yield deployment


@pytest.fixture(scope="module")
def neighbour(image, deployment):
    """Runs a shell command in another container on the cluster's network, which has no setting and no secret."""
    options = {"entrypoint": ["sleep", "infinity"], "network": deployment.network}
    with DockerContainer(image).with_kwargs(**options) as container:

        def shell(command):
            status, output = container.exec(["sh", "-c", command])
            return status, output.decode()

        yield shell


def test_the_image_runs_as_nobody_special_and_holds_no_tools_or_spark(neighbour):
    assert neighbour("id -u") == (0, "10001\n")
    assert neighbour("touch /opt/headrace/bin/headrace")[0] != 0
    _, packages = neighbour("ls /opt/headrace/lib/*/site-packages")
    assert "headrace_core" in packages.split()
    assert {"pyspark", "mypy", "pytest"}.isdisjoint(packages.split())


def test_each_process_runs_compiled_and_logs_only_json(deployment):
    for name in PROCESSES:
        assert "Ready." in deployment.log(name)
        assert not any("uncompiled" in message for message in deployment.log(name))


def test_only_the_gateways_and_the_console_publish_ports_and_only_on_loopback(deployment):
    published = {
        (name, binding["HostIp"])
        for name in PROCESSES
        for bindings in deployment.container(name).ports.values()
        for binding in bindings or []
    }

    assert published == {("gateway-1", "127.0.0.1"), ("gateway-2", "127.0.0.1"), ("operations-1", "127.0.0.1")}


def test_the_console_shows_a_topic_that_another_container_made_over_http(deployment, neighbour, name):
    request = f"u.Request('http://gateway-1:8082/topics/{name}', b'1', {{'Content-Type': 'application/jsonl'}})"

    assert neighbour(f'python -c "import urllib.request as u; u.urlopen({request})"')[0] == 0

    url = f"http://127.0.0.1:{deployment.ports['CONSOLE_PORT']}/topics"
    wait_until(lambda: name in requests.get(url, timeout=30).text, "the topic to be listed")


def test_the_brokers_are_in_three_zones_and_a_topic_is_in_each(deployment, name):
    output_of("topic", "create", name, "--bootstrap", deployment.bootstrap)

    _, status = deployment.headrace("gateway-1", "cluster", "status")
    assert re.findall(r"data-plane +(zone-\w)", status) == ["zone-a", "zone-b", "zone-c"]
    listed = Producer({"bootstrap.servers": deployment.bootstrap}).list_topics(name, timeout=30)
    assert sorted(listed.topics[name].partitions[0].replicas) == [1, 2, 3]


def test_clients_on_the_host_and_in_another_container_read_each_other(deployment, neighbour, name):
    Topics(deployment.bootstrap).create(name, 3, 3)

    output_of("topic", "produce", name, "--bootstrap", deployment.bootstrap, stdin=b"host\n")
    assert neighbour(f"echo container | headrace topic produce {name} --bootstrap gateway-1:9092")[0] == 0

    _, seen = neighbour(f"headrace topic consume {name} --bootstrap gateway-2:9092")
    assert sorted(seen.split()) == ["container", "host"]
    assert sorted(output_of("topic", "consume", name, "--bootstrap", deployment.bootstrap).split()) == sorted(
        seen.split()
    )


def test_the_doctor_finds_all_well_from_each_side(deployment, neighbour):
    assert output_of("doctor", "--bootstrap", deployment.bootstrap).count(" ok") == 5
    assert neighbour("headrace doctor --bootstrap gateway-1:9092")[0] == 0
    status, output = deployment.headrace("controller-1", "doctor")
    assert status == 0, output
    assert "Clients here can use the listener CONTAINERS." in output


def test_the_doctor_explains_the_wrong_listener_and_the_wrong_name(neighbour):
    status, output = neighbour("headrace doctor --bootstrap gateway-1:29092")
    assert status == 1
    assert "The gateway at gateway-1:29092 sends its clients to 127.0.0.1." in output

    assert "the name does not resolve" in neighbour("headrace doctor --bootstrap gateway-3.invalid:9092")[1]


def test_prometheus_scrapes_every_process_and_finds_all_that_the_alerts_use(deployment, name):
    def ask(path, **parameters):
        url = f"http://127.0.0.1:{deployment.ports['PROMETHEUS_PORT']}/api/v1/{path}"
        return requests.get(url, parameters, timeout=30).json()["data"]

    def series(query):
        return [each["metric"] for each in ask("query", query=query)["result"]]

    deployment.compose("up", "--detach", "prometheus")
    Topics(deployment.bootstrap).create(name, 1, 3, {"max.message.bytes": "1000"})
    with Wire(deployment.bootstrap) as wire:
        wire.call("alter_client_quotas", entries=[quota_change(entity(client_id=name), producer_byte_rate=100)])
    producer = Producer({"bootstrap.servers": deployment.bootstrap, "client.id": name})
    for value in b"fits", bytes(2000):
        producer.produce(name, value)
        producer.flush()
    config = {"bootstrap.servers": deployment.bootstrap, "group.id": name, "auto.offset.reset": "earliest"}
    with closing(Consumer(config)) as consumer:
        consumer.subscribe([name])
        consumer.commit(consumer.poll(60), asynchronous=False)

    wait_until(lambda: b"Server is ready" in deployment.container("prometheus").logs(), "Prometheus to start")
    targets = {f"{process}:19094" for process in PROCESSES}
    wait_until(lambda: {each["instance"] for each in series("up == 1")} == targets, "every process to be scraped")
    rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
    selectors = {each for rule in rules for each in re.findall(r"\b(?:headrace_\w+|up)\b(?:\{.*?\})?", rule["query"])}
    assert len(selectors) >= len(rules) > 0
    wait_until(lambda: all(map(series, selectors)), f"each of {selectors} to have a series")
    assert series('ALERTS{alertstate="firing"}') == []
