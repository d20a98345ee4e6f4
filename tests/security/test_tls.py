"""Mutual TLS from clients and between processes, on three brokers."""

import asyncio
import os
import socket
import ssl
from contextlib import closing, suppress

import pytest

from benchmarks.testbed import Headrace, wait_until
from headrace.commands.cert.authority import write_set
from headrace.local.cluster_file import find_quorum
from headrace.sources import read_secret, validate
from headrace_core.errors import Unavailable
from headrace_core.generated.controller_pb2 import DescribeVersionsRequest
from headrace_core.generated.data_plane_pb2 import ReadRequest
from headrace_core.net.inbox import Buffers
from headrace_core.rpc.grpc_client import GrpcTransport
from headrace_core.rpc.lane import Lane
from headrace_core.rpc.methods import DESCRIBE_VERSIONS, READ
from headrace_core.rpc.secret import ClusterSecret
from headrace_core.security.certificates import Certificates
from tests.batches import build_batch
from tests.commands import output_of
from tests.conftest import SETTINGS
from tests.security.secured import SecureWire
from tests.wire import encode, error_of, request_of, values_of


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    output_of("certs", directory, *(f"--client={each}" for each in ("admin", "acme/alice", "nowhere/bob", "Unmapped")))
    write_set(directory / "foreign", [], ["admin"])
    return directory


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, keys):
    settings = SETTINGS | {
        "security.protocol": "SSL",
        "security.inter.broker.protocol": "SSL",
        "ssl.certificate.location": keys / "server.pem",
        "ssl.ca.location": os.path.relpath(keys / "ca.pem"),
        "ssl.client.auth": "requested",
        "ssl.principal.mapping.rules": r"RULE:CN=([a-z\/]+)/$1/",
        "anonymous.principal.mapping.rules": r"RULE:127\.0\.0\.2/admin/,DEFAULT",
        "super.users": "User:admin",
    }
    with Headrace(tmp_path_factory.mktemp("tls") / "data", 3, settings=settings) as running:
        yield running
    assert "Traceback" not in running.log_text()


def connect(address, keys, client=None, **options):
    context = ssl.create_default_context(cafile=keys / "ca.pem")
    if client is not None:
        context.load_cert_chain(keys / client)
    return SecureWire(address.split(",")[0], context, **options)


def is_admitted(*arguments):
    try:
        with connect(*arguments) as wire:
            return wire.ask("describe_cluster") is not None
    except OSError:  # Under TLS 1.3 a client learns of a refusal only after its own handshake.
        return False


def test_large_batches_are_replicated_and_read_back_whole(cluster, keys, name):
    values = [bytes([number]) * 900_000 for number in range(12)]
    with connect(cluster.bootstrap, keys, "client-admin.pem") as wire:
        wire.create(name, -1, -1, {"min.insync.replicas": "3"}, assignments=[{"broker_ids": [1, 2, 3]}])
        addresses = wire.addresses()
    wanted = [{"topic": name, "partitions": [{"partition_max_bytes": 50 << 20}]}]

    with connect(addresses[1], keys, "client-admin.pem") as leader:
        for value in values:
            leader.send(
                "produce", acks=-1, topic_data=[{"name": name, "partition_data": [{"records": build_batch([value])}]}]
            )
        assert {error_of(leader.receive().responses[0].partition_responses[0]) for _ in values} == {"NONE"}
    for address in addresses.values():
        with connect(address, keys, "client-admin.pem") as replica:
            fetched = replica.call("fetch", min_bytes=sum(map(len, values)), topics=wanted).responses[0].partitions[0]
            assert values_of(fetched) == values


def test_many_small_requests_in_one_write_are_all_answered(cluster, keys):
    with connect(cluster.bootstrap, keys) as wire:
        request = encode(request_of("api_versions", 0))
        wire.socket.sendall(request * 3000)

        assert all(wire.read_frame() for _ in range(3000))


def test_a_certificate_or_else_an_address_gives_the_user_and_the_history_names_it(cluster, keys, name):
    output_of("tenant", "create", "acme", "--admin", "alice", "--dir", cluster.directory)

    with (
        connect(cluster.bootstrap, keys) as anonymous,
        connect(cluster.bootstrap, keys, source_host="127.0.0.2") as known,
    ):
        assert anonymous.create(name).error_message == "User:ANONYMOUS has no permission 'create' on this topic."
        assert error_of(known.create(name)) == "NONE"
    with connect(cluster.bootstrap, keys, "client-acme+alice.pem") as alice:
        assert error_of(alice.create(name)) == "NONE"

    *earlier, created = output_of("history", "--tenant", "acme", "--dir", cluster.directory).splitlines()
    assert f"acme/{name}: created" in created
    assert "by User:alice of acme with client id 'wire'" in created
    assert "tenant acme created  (request, by Operator" in earlier[0]
    assert "ACL added to tenant acme: allow 'User:alice' from * to all the literal topic '*'" in earlier[1]


@pytest.mark.parametrize("client", ["foreign/client-admin.pem", "client-Unmapped.pem", "client-nowhere+bob.pem"])
def test_a_certificate_of_another_authority_or_of_no_user_is_turned_away(cluster, keys, client):
    assert not is_admitted(cluster.bootstrap, keys, client)


def test_a_client_without_tls_is_turned_away(cluster):
    with SecureWire(cluster.bootstrap) as wire:
        wire.send("describe_cluster")
        with pytest.raises(ConnectionError):
            wire.receive()
    wait_until(lambda: "the TLS handshake failed (wrong version number)" in cluster.log_text(), "the log line")


@pytest.mark.parametrize(
    ("certificate", "is_served"), [("server.pem", True), ("foreign/server.pem", False), (None, False)]
)
async def test_the_secret_alone_does_not_open_an_internal_port(cluster, keys, certificate, is_served):
    settings = validate(find_quorum(cluster.directory, {}))
    certificates = certificate and Certificates(str(keys / certificate), "", str(keys / "ca.pem"))
    secret, answered = ClusterSecret(read_secret(settings), certificates=certificates), []

    async with asyncio.TaskGroup() as tasks:
        transport = GrpcTransport(secret, tasks)
        with suppress(Unavailable):
            answered.append(
                await transport.call(settings.address, DESCRIBE_VERSIONS, DescribeVersionsRequest(), 20_000)
            )
        with suppress(Unavailable), closing(await Lane(secret, Buffers()).open(settings.address, READ)) as link:
            link.send(ReadRequest(call_id=1, partitions=[{"topic_id": bytes(16)}]))
            answered.append(await link.receive())
        await transport.close()

    assert len(answered) == (2 if is_served else 0)


def test_the_commands_work_on_it(cluster, keys, name, tmp_path):
    own = keys / "client-admin.pem"
    lines = ["# Saved by Notepad", "security.protocol = SSL", f"ssl.ca.location={keys / 'ca.pem'}"]
    lines += [f"ssl.certificate.location={own}", f"ssl.key.location={own}"]
    (config := tmp_path / "client.properties").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    found = "--dir", cluster.directory

    output_of("topic", "create", name, "--client-config", config, *found)
    output_of("topic", "produce", name, "--client-config", config, *found, stdin=b"one\n")
    assert output_of("topic", "consume", name, "--client-config", config, *found) == "one\n"
    output_of("doctor", *found, cwd=tmp_path)


def test_new_files_serve_new_connections_at_every_port_and_bad_ones_change_nothing(cluster, keys):
    internal_host, internal_port = cluster.processes[0].setting("internal.listener").split(":")
    ports = int(cluster.bootstrap.split(",")[0].split(":")[1]), int(internal_port), int(internal_port) + 1
    context = ssl.create_default_context(cafile=keys / "ca.pem")
    context.load_cert_chain(keys / "client-admin.pem")
    context.set_alpn_protocols(["h2"])

    def have_the_new_name():
        found = []
        for port in ports:
            with context.wrap_socket(
                socket.create_connection((internal_host, port)), server_hostname="localhost"
            ) as peer:
                found.append(("DNS", "new.example") in peer.getpeercert()["subjectAltName"])
        return found

    with connect(cluster.bootstrap, keys) as lasting:
        assert have_the_new_name() == [False] * 3
        output_of("certs", keys, "--host", "new.example")
        assert have_the_new_name() == [True] * 3

        good = (keys / "server.pem").read_bytes()
        (keys / "server.pem").write_bytes(good[:300])
        assert have_the_new_name() == [True] * 3
        (keys / "server.pem").write_bytes(good)

        assert "The certificate from before stays in use." in cluster.log_text()
        assert lasting.ask("describe_cluster") is not None
