"""HTTP has the authentication, the tenants, the ACLs and the quotas of the Kafka listener."""

import base64
import ssl
import time

import pytest

from benchmarks.testbed import Headrace, wait_until
from headrace.commands.cert.authority import write_set
from tests.commands import output_of
from tests.conftest import SETTINGS
from tests.http.client import LINES, Http
from tests.security.requests import READ, TOPIC, WRITE, acl, acl_filter, entity, quota_change
from tests.security.secured import Secured
from tests.wire import PartitionWire, error_of

ONE = [{"value": 1}]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with Secured(tmp_path_factory.mktemp("secured")) as cluster:
        yield cluster
    assert "Traceback" not in cluster.log_text()


@pytest.fixture
def admin(secured):
    with secured.connect(tenant=(tenant := secured.new_tenant())) as wire:
        wire.tenant = tenant
        wire.create("orders")
        yield wire


def bearer(secured, user, tenant, **claims):
    return Http(secured.http, secured.tls, Authorization=f"Bearer {secured.issuer.token(user, tenant, **claims)}")


def basic(name, password):
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()


@pytest.mark.parametrize(
    "proof", ["", "Digest x", "Basic ???", "Basic eA==", basic("nobody", "x"), "Bearer x", "Bearer é"]
)
def test_a_stranger_is_asked_to_authenticate(secured, proof):
    with Http(secured.http, secured.tls, Authorization=proof) as http:
        answer = http.post("orders", ONE)

    assert answer.problem[0] == 40101
    assert answer.headers["WWW-Authenticate"] == 'Basic realm="headrace", Bearer realm="headrace"'


def test_a_password_holds_until_it_is_changed_and_each_request_is_its_own_callers(secured, admin, tmp_path):
    def set_password(text):
        (tmp_path / "password").write_text(text)
        place = "--tenant", admin.tenant, "--dir", secured.directory
        output_of("user", "set", "admin", "--password-file", tmp_path / "password", *place)

    set_password("größe:1")
    with Http(secured.http, secured.tls) as http:
        own = {"Authorization": basic(f"{admin.tenant}/admin", "größe:1")}
        assert http.post("orders", ONE, **own).places == [(0, 0)]
        assert http.post("orders", ONE).status == 401
        assert http.post("orders", ONE, **own).places == [(0, 1)]

        set_password("another")

        wait_until(lambda: http.post("orders", ONE, **own).status == 401, "the old password to end")


def test_an_expired_token_is_refused(secured, admin):
    with bearer(secured, "admin", admin.tenant, exp=int(time.time()) - 3600) as http:
        assert "expired" in http.get("/topics").problem[1]


def test_tenants_are_apart_and_acls_hold_from_one_request_to_the_next(secured, admin):
    with bearer(secured, "alice", admin.tenant) as alice, bearer(secured, "admin", secured.new_tenant()) as outsider:
        assert alice.post("orders", ONE).problem == (40301, "User:alice has no permission 'write' on this topic.")
        assert (alice.get("/topics").body, alice.post("absent", ONE).status) == ([], 403)

        admin.grant(acl("User:alice", WRITE, TOPIC))
        assert alice.post("orders", ONE).places == [(0, 0)]
        assert (alice.get("/topics").body, alice.fetch("orders").status) == (["orders"], 403)
        assert alice.post("absent", ONE).status == 404  # She may not create it.
        assert (outsider.get("/topics").body, outsider.fetch("orders").status) == ([], 404)

        admin.grant(acl("User:alice", READ, TOPIC))
        assert alice.values("orders") == [1]
        admin.call("delete_acls", filters=[acl_filter(principal_filter="User:alice")])
        assert alice.fetch("orders").status == 403


def test_a_client_over_its_quota_is_told_when_to_come_back_on_any_connection(secured, admin):
    admin.call("alter_client_quotas", entries=[quota_change(entity(client_id="greedy"), producer_byte_rate=1000)])

    def post(client_id):
        with bearer(secured, "admin", admin.tenant) as http:
            return http.post("orders", [{"value": "x" * 200_000}], **{"X-Client-Id": client_id})

    assert post("greedy").places == [(0, 0)]
    refused = post("greedy")

    assert (refused.problem[0], int(refused.headers["Retry-After"]) > 60) == (42901, True)
    assert post("modest").places == [(0, 1)]


def test_a_reader_just_over_its_quota_is_refused_and_not_told_that_there_is_no_more(secured, admin):
    admin.call("alter_client_quotas", entries=[quota_change(entity(user="admin"), consumer_byte_rate=10_000)])
    with bearer(secured, "admin", admin.tenant) as http:
        http.post("orders", [{"value": "x" * 102_000}])  # Two tenths of a second more than its windows allow.
        assert http.fetch("orders", "offset=0").body["end_offset"] == 1

        refused = http.fetch("orders", "offset=0")

    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")


def test_a_permission_that_ends_while_a_request_waits_does_not_serve_it(secured, admin):
    admin.grant(acl("User:alice", READ, TOPIC), acl("User:alice", WRITE, TOPIC))
    with (
        bearer(secured, "alice", admin.tenant) as reader,
        bearer(secured, "alice", admin.tenant) as writer,
        bearer(secured, "admin", admin.tenant) as owner,
    ):
        assert reader.get("/topics").body == writer.get("/topics").body == ["orders"]
        reader.send("GET", "/topics/orders/partitions/0/records?offset=0&wait_ms=25000")
        writer.send("POST", "/topics/orders", b"1", {"Content-Type": LINES, "Content-Length": "2"})
        owner.get("/topics")

        admin.call("delete_acls", filters=[acl_filter(principal_filter="User:alice")])

        assert owner.post("orders", [{"value": "secret"}]).places == [(0, 0)]
        writer.connection.send(b"\n")
        assert (reader.receive().status, writer.receive().status) == (403, 403)
        assert owner.values("orders") == ["secret"]


def test_a_certificate_names_the_user(tmp_path):
    write_set(keys := tmp_path / "keys", [], ["admin"])
    settings = {"security.protocol": "SSL", "ssl.client.auth": "requested", "super.users": "User:CN=admin"}
    settings |= {"ssl.certificate.location": keys / "server.pem", "ssl.ca.location": keys / "ca.pem"}
    anonymous, known = (ssl.create_default_context(cafile=keys / "ca.pem") for _ in range(2))
    known.load_cert_chain(keys / "client-admin.pem")
    with Headrace(tmp_path / "data", settings=settings) as cluster:
        with Http(cluster.http) as plain, pytest.raises(OSError):  # noqa: PT011 - The kind depends on the timing.
            plain.get("/topics")
        with Http(cluster.http, known) as admin, Http(cluster.http, anonymous) as other:
            assert cluster.http.startswith("https://")
            assert (admin.post("orders", ONE).status, other.post("orders", ONE).status) == (200, 403)
    assert "Traceback" not in cluster.log_text()


def test_a_fronting_cluster_is_read_only_by_its_routers_and_its_monitor(tmp_path):
    with (
        Headrace(tmp_path / "data", settings=SETTINGS | {"fronting.enable": True}) as cluster,
        Http(cluster.http) as http,
    ):
        http.post("clicks", ONE)
        errors = {}
        with PartitionWire(cluster.bootstrap, "clicks") as partition:
            for partition.client_id in "shop", "headrace-router", "headrace-monitor-1":
                errors[partition.client_id] = error_of(partition.fetch(0))

        assert list(errors.values()) == ["TOPIC_AUTHORIZATION_FAILED", "NONE", "NONE"]
        assert "This is a fronting cluster" in http.fetch("clicks").problem[1]


def test_where_users_authenticate_a_client_id_does_not_open_a_fronting_cluster(tmp_path):
    with (
        Secured(tmp_path, {"fronting.enable": True, "super.users": "User:admin;User:router"}) as cluster,
        bearer(cluster, "admin", "default") as admin,
        bearer(cluster, "router", "default") as router,
    ):
        admin.headers["X-Client-Id"] = "headrace-router"
        admin.post("clicks", ONE)

        assert (admin.fetch("clicks").status, router.values("clicks")) == (403, [1])
