"""TLS that ends at HAProxy, and the client's address behind it."""

import ssl

import pytest

from benchmarks.testbed import Topics
from headrace.commands.cert.authority import write_set
from tests.agents.balancer import Balancer
from tests.agents.fleet import Fleet
from tests.agents.flows import open_producer, stored_in
from tests.commands import output_of
from tests.wire import Wire, error_of

pytestmark = pytest.mark.interop


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    write_set(directory, [], ["alice"])
    return directory


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("balancer"), ["zone-a", "zone-b"]) as running:
        yield running


@pytest.mark.parametrize("kind", ["confluent-kafka", "old-librdkafka", "java", "kafka-python", "aiokafka"])
def test_a_client_that_verifies_the_host_name_accepts_each_casing(fleet, certificates, clients, name, kind):
    authority = str(certificates / "ca.pem")
    verifying = {"ssl.endpoint.identification.algorithm": "https"}
    config = {"security.protocol": "SSL"} | {
        "java": verifying | {"ssl.truststore.type": "PEM", "ssl.truststore.location": authority},
        "kafka-python": {"ssl.cafile": authority, "ssl.check.hostname": True},
        "aiokafka": {"ssl.context": ssl.create_default_context(cafile=authority)},
    }.get(kind, verifying | {"ssl.ca.location": authority})
    Topics(fleet.bootstrap).create(name)

    with Balancer(fleet, certificates / "server.pem") as balancer:
        for zone in ("zone-a", "zone-b"):  # Each is told of one gateway, and so of one casing.
            producer = open_producer(
                clients, kind, balancer.address, name, **config, **{"client.id": f"headrace_az={zone}"}
            )
            producer.send([zone])
            assert producer.finish() == []

    assert stored_in(fleet, name) == ["zone-a", "zone-b"]


def test_the_doctor_reaches_every_gateway_directly_and_through_the_balancer(fleet):
    with Balancer(fleet):
        assert "Every address can be reached" in output_of("doctor", "--dir", fleet.directory)


@pytest.mark.parametrize("option", ["send-proxy", "send-proxy-v2"])
def test_the_history_has_the_clients_own_address(fleet, certificates, name, option):
    context = ssl.create_default_context(cafile=certificates / "ca.pem")
    with (
        Balancer(fleet, certificates / "server.pem", {"send-proxy-v2": option}) as balancer,
        Wire(balancer.address, context, source_host="127.0.0.7") as wire,
    ):
        assert error_of(wire.create(name)) == "NONE"

    assert wire.source in output_of("history", "--dir", fleet.directory, "--topic", name)
    assert "Turned" not in fleet.log_text()


def test_mutual_tls_passes_through_the_balancer_behind_the_proxy_header(tmp_path, certificates):
    context = ssl.create_default_context(cafile=certificates / "ca.pem")
    context.load_cert_chain(certificates / "client-alice.pem")
    fleet = Fleet(tmp_path, ["zone-a"])
    fleet.own_settings[fleet.agents[0]] = {
        "listener.security.protocol.map": "BALANCED:SSL",
        "ssl.certificate.location": certificates / "server.pem",
        "ssl.ca.location": certificates / "ca.pem",
        "ssl.client.auth": "required",
        "authorizer.enable": False,
    }
    with fleet, Balancer(fleet) as balancer, Wire(balancer.address, context, source_host="127.0.0.7") as wire:
        assert error_of(wire.create("orders")) == "NONE"

        history = output_of("history", "--dir", fleet.directory, "--topic", "orders")

    assert "alice" in history
    assert wire.source in history
