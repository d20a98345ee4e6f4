"""Who may see and do what: on a cluster behind TLS and SASL, and on a fronting one that wants certificates."""

import re
import ssl
import time
import uuid

import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.testbed import Headrace, wait_until
from headrace.commands.access.changes import add_acls, remove_acls, remove_user, set_user
from headrace.commands.cert.authority import write_set
from headrace.commands.quota.changes import set_quotas
from headrace.local.ports import pick_ports
from headrace_core.generated.controller_pb2 import Demotion, SteerRequest
from headrace_core.generated.metadata_pb2 import Cause
from headrace_core.rpc.methods import STEER
from headrace_core.security.acls import Acl, Operation, Pattern, Permission, Resource
from tests.conftest import SETTINGS
from tests.console.clients import commit, open_transaction, write
from tests.console.visitor import Visitor
from tests.security.secured import Secured

OPERATORS_PAGES = "/brokers", "/brokers/1", "/tenants"
PAGES = "/", "/traffic", "/topics", "/groups", "/transactions", "/history", "/clusters", "/api/summary"
MONITORED = {"monitor.enable": "true", "monitor.interval.ms": 50}


class Company(Secured):
    def visitor(self, user=None, tenant="default"):
        visitor = Visitor(self.console, self.tls)
        return visitor if user is None else visitor.log_in(token=self.issuer.token(user, tenant))

    def config(self, tenant):
        token = self.issuer.token("admin", tenant), time.time() + 3600
        return {
            "bootstrap.servers": self.bootstrap,
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.keys / "ca.pem"),
            "sasl.mechanism": "OAUTHBEARER",
            "oauth_cb": lambda _: token,
            "retry.backoff.ms": 10,
        }

    def create(self, tenant, *names):
        admin = AdminClient(self.config(tenant))
        for future in admin.create_topics(
            [NewTopic(name, 1, config={"retention.ms": "987654321"}) for name in names]
        ).values():
            future.result()

    def fill(self, tenant, name):
        """With a topic, a record and a group of that name."""
        self.create(tenant, name)
        write(self.config(tenant), name, [{"value": name}])
        commit(self.config(tenant), name, name, [0])


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    port = pick_ports(2)
    peers = f"twin=https://127.0.0.1:{port},gone=http://127.0.0.1:{port + 1}"
    cluster = Company(directory := tmp_path_factory.mktemp("company"), MONITORED | {"console.clusters": peers})
    cluster.settings["ssl.ca.location"] = directory / "keys" / "ca.pem"
    cluster.options = ["--console-port", str(port)]
    with cluster:
        yield cluster
    assert "Traceback" not in cluster.log_text()


@pytest.fixture(scope="module")
def acme(company):
    tenant = company.new_tenant()
    company.fill(tenant, "acme-orders")
    company.fill(tenant, "acme-wages")
    return tenant


@pytest.fixture
def user():
    return f"user-{uuid.uuid4().hex[:8]}"


def acl(user, operation, resource, name, host="*", permission=Permission.ALLOW):
    return Acl(Resource(resource), name, Pattern.LITERAL, f"User:{user}", host, Operation(operation), permission)


def test_a_stranger_gets_only_the_login(company, acme):
    stranger = company.visitor()

    for path in *PAGES[:-1], *OPERATORS_PAGES, "/topics/acme-orders/messages", "/missing":
        page = stranger.get(path)
        assert (page.status, page.headers["Location"][:12], page.body) == (303, "/login?then=", b""), path
    assert stranger.get("/api/summary").status == 401
    assert stranger.post("/topics/acme-orders/produce", value="x").headers["Location"] == "/login?then=%2F"
    assert stranger.post("/login", token=company.issuer.token("admin"), form_token="").status == 403
    for proof in (
        {"user": "admin", "password": "wrong"},
        {"user": "a\0b"},
        {"token": company.issuer.token("admin", exp=1)},
    ):
        refused = stranger.post("/login", **proof)
        assert (refused.status, refused.alert[:22]) == (401, "Authentication failed:")


def test_a_login_gives_a_new_cookie_and_leads_only_to_the_console(company):
    for then, location in ("/topics?q=a", "/topics?q=a"), ("//other.example", "/"), ("/\\other.example", "/"):
        visitor = company.visitor()
        token, before = visitor.form_token(), visitor.cookie
        answer = visitor.post("/login", token=company.issuer.token("admin"), then=then, form_token=token)

        assert answer.headers["Location"] == location
        assert visitor.cookie != before
        assert {"HttpOnly", "Secure", "SameSite=Lax"} <= set(answer.headers["Set-Cookie"].split("; "))


@pytest.mark.parametrize("how", ["logout", "removal", "change"])
def test_a_session_ends_with_its_password_or_a_logout(company, acme, user, how):
    company.operate(lambda client: set_user(client, acme, user, "pass word"))
    visitor = company.visitor().log_in(user=f"{acme}/{user}", password="pass word")
    assert f"Logged in as {acme}/{user}" in visitor.get("/").text

    if how == "logout":
        visitor.post("/logout")
    else:
        company.operate(
            lambda client: remove_user(client, acme, user) if how == "removal" else set_user(client, acme, user, "new")
        )

    wait_until(lambda: visitor.get("/").status == 303, "the session to end", 5)


def test_a_session_ends_with_its_token(company):
    visitor = company.visitor().log_in(token=company.issuer.token("admin", exp=int(time.time())))

    wait_until(lambda: visitor.get("/topics").status == 303, "the session to end", 10)


def test_no_tenant_sees_anything_of_another(company, acme):
    other = company.new_tenant()
    company.fill(other, "other-things")
    company.operate(lambda client: set_quotas(client, other, {}, {"max_partitions": 4321.0}))
    producer = open_transaction(company.config(acme), "acme-payer", "acme-wages", "x")
    owner, neighbour, operator = (company.visitor("admin", each) for each in (acme, other, "default"))
    wait_until(lambda: "acme-wages" in owner.get("/traffic").text, "the monitor to have seen the tenant")

    for path in PAGES[1:]:
        assert "acme-" in owner.get(path).text, path
    for path in PAGES:
        assert re.findall(f".*(?:acme-|{acme}|__canary|max_partitions).*", neighbour.get(path).markup) == [], path
    for path in *PAGES, *OPERATORS_PAGES:
        page = operator.get(path)
        assert (page.status, "acme-" in page.markup) == (200, False), path
    for path in "/topics/acme-orders", "/topics/acme-orders/messages", "/group?id=acme-orders", "/topics/__canary":
        assert (neighbour.get(path).status, operator.get(path).status) == (404, 404)
    assert [neighbour.get(path).status for path in OPERATORS_PAGES] == [403] * 3
    assert neighbour.post("/group/reset", id="acme-orders", topic="acme-orders", to="latest").status == 404
    assert operator.get("/tenants", q=other).rows()[0][4] == "1 of 4,321"
    producer.abort_transaction()


def test_acls_decide_each_page_and_each_change_at_once(company, acme, user):
    visitor, topic = company.visitor(user, acme), "/topics/acme-orders"

    def allow(*parts, **others):
        company.operate(lambda client: add_acls(client, acme, [acl(user, *parts, **others)]))

    def statuses():
        pages = [
            visitor.get(each) for each in (topic, f"{topic}/messages", "/group?id=acme-orders", f"{topic}/settings")
        ]
        reset = visitor.post("/group/reset", id="acme-orders", topic="acme-orders", to="latest")
        return [each.status for each in (*pages, reset, visitor.post(f"{topic}/produce"))]

    allow("all", "topic", "acme-orders", host="10.0.0.1")
    assert statuses() == [403] * 6
    assert (visitor.get("/topics/absent").status, visitor.get("/history").status) == (403, 403)
    assert not any("acme-" in visitor.get(path).markup for path in PAGES)
    allow("describe", "topic", "acme-orders")
    allow("describe", "group", "acme-orders")
    allow("describe", "group", "acme-wages")
    assert statuses() == [200, 403, 200, 403, 403, 403]
    assert [visitor.get(f"{topic}/{end}").status for end in ("tail?after=0:0-", "download?partition=0&offset=0")] == [
        403
    ] * 2
    assert [row[3:5] for row in visitor.get("/groups").rows()] == [["acme-orders", "1"], ["", "—"]]
    allow("describe", "cluster", "kafka-cluster")
    assert [row[2] for row in visitor.history(q="created")] == ["created with 1 new partition(s)"]
    for parts in ("read", "topic"), ("write", "topic"), ("describe_configs", "topic"), ("read", "group"):
        allow(*parts, "acme-orders")
    assert statuses() == [200] * 6

    first, second = (visitor.post(f"{topic}/produce", value="mine") for _ in range(2))
    assert visitor.confirm(first).status == 303
    company.operate(lambda client: remove_acls(client, acme, [acl(user, "write", "topic", "acme-orders")]))
    assert visitor.confirm(second).status == 403
    assert [row[4] for row in visitor.history(q="sent console")] == [f"User:{user} headrace-console"]


def test_the_monitors_reasons_are_in_an_operators_history(company, acme):
    async def steer(client):
        epoch = client.image.nodes[1].epoch
        for is_demoted in True, False:
            demotion, reason = Demotion(broker_id=1, broker_epoch=epoch, demoted=is_demoted), "it dawdled <b>"
            await client.call(
                STEER,
                SteerRequest(
                    caller=client.caller,
                    node_epoch=epoch,
                    live_from=client.image.nodes[1].live_from,
                    cause=Cause.CAUSE_OUTLIER,
                    reason=reason,
                    demotion=demotion,
                ),
            )

    company.operate(steer)

    first = company.visitor("admin").history(q="dawdled", sort="offset")[0]
    assert first[2:4] == ["node 1 marked as demoted it dawdled <b>", "outlier, node 1"]
    assert company.visitor("admin", acme).history(q="dawdled") == []


def test_a_wide_groups_lag_is_the_monitors_and_still_follows_acls(company, user):
    tenant = company.new_tenant()
    admin = AdminClient(company.config(tenant))
    admin.create_topics([NewTopic("wide", 2001)])["wide"].result()
    company.fill(tenant, "narrow")
    commit(company.config(tenant), "narrow", "wide", [0] * 2001)
    company.operate(
        lambda client: add_acls(
            client, tenant, [acl(user, "describe", "group", "narrow"), acl(user, "describe", "topic", "wide")]
        )
    )
    owner, guest = company.visitor("admin", tenant), company.visitor(user, tenant)

    def last_row(visitor):
        return visitor.get("/group", id="narrow", sort="-number").rows()[0]

    wait_until(lambda: last_row(owner)[2] == "ok", "the monitor to have judged every partition")
    assert last_row(guest)[:6] == ["wide", "2000", "ok", "0", "0", "0"]
    assert [each.get("/groups").rows()[0][3:5] for each in (owner, guest)] == [["narrow , wide", "1"], ["wide", "0"]]
    assert [len(each.get("/group", id="narrow", q="narrow").rows()) for each in (owner, guest)] == [1, 0]
    admin.delete_topics(["wide"])["wide"].result()


def test_the_overview_counts_no_group_by_a_topic_that_is_hidden(company, acme, user):
    acls = [acl(user, "describe", "group", "*"), acl(user, "describe", "topic", "acme-orders")]
    company.operate(lambda client: add_acls(client, acme, acls))

    def counted(visitor):
        return re.search(r"Groups ok \d+ of (\d+)", visitor.get("/").text)[1]

    owner = company.visitor("admin", acme)
    wait_until(lambda: counted(owner) == "2", "the monitor to have judged both groups")

    assert counted(company.visitor(user, acme)) == "1"


def test_the_history_tells_nothing_of_a_hidden_group_or_of_hidden_settings(company, user):
    tenant, group = company.new_tenant(), 'it\'s \\ "é" ✓'
    admin = AdminClient(company.config(tenant))
    for name, retention_ms in ("first", "2000000"), ("second", "1000000"), ("third", "3000000"):
        admin.create_topics([NewTopic(name, 1, config={"retention.ms": retention_ms})])[name].result()
    commit(company.config(tenant), group, "first", [0])
    acls = [acl(user, "describe", "cluster", "kafka-cluster"), acl(user, "describe", "topic", "*")]
    company.operate(lambda client: add_acls(client, tenant, acls))
    owner, guest = company.visitor("admin", tenant), company.visitor(user, tenant)
    assert owner.confirm(owner.post("/group/reset", id=group, topic="first", to="latest")).status == 303

    assert [len(each.history(q="offsets reset")) for each in (owner, guest)] == [1, 0]
    assert [row[1] for row in guest.history(q="created", sort="text")] == ["third", "second", "first"]
    assert owner.history(q="created")[0][2].endswith("; retention.ms unset → 3000000")
    company.operate(lambda client: add_acls(client, tenant, [acl(user, "describe", "group", group)]))
    assert len(guest.history(q="offsets reset")) == 1


def test_a_tenants_quotas_hold(company):
    tenant = company.new_tenant()
    company.create(tenant, "limited")
    visitor = company.visitor("admin", tenant)
    company.operate(
        lambda client: set_quotas(
            client, tenant, {"user": "admin"}, {"producer_byte_rate": 10.0, "consumer_byte_rate": 10.0}
        )
    )

    writes = [visitor.confirm(visitor.post("/topics/limited/produce", value="x" * 50_000)) for _ in range(2)]
    reads = [visitor.get("/topics/limited/messages") for _ in range(2)]

    assert [each.status for each in (*writes, *reads)] == [303, 429, 200, 429]
    assert reads[1].alert == "A quota is used up."
    assert visitor.get("/topics").status == 200
    company.operate(lambda client: set_quotas(client, tenant, {}, {"request_percentage": 1e-6}))
    wait_until(lambda: visitor.get("/topics").status == 429, "pages to use up the request time", 20)


def test_another_cluster_is_searched_only_as_whoever_logs_in_there(company, acme):
    """The other cluster is this one again, which would take the operator's own credentials if it were sent them."""
    company.create("default", "main-orders")
    visitor = company.visitor("admin")

    before = visitor.get("/clusters", q="orders")
    assert visitor.post("/clusters/login", cluster="twin", user="admin", password="wrong").status == 401
    assert visitor.post("/clusters/login", cluster="https://127.0.0.1:1", user="admin").status == 404
    assert visitor.post("/clusters/login", cluster="twin", token=company.issuer.token("admin", acme)).status == 303
    after = visitor.get("/clusters", q="orders")

    assert [row[:2] for row in before.rows()] == [["main-orders", "local"]]
    assert "Log in to twin" in before.text
    assert "Its console does not answer." in before.text
    assert [row[:2] for row in after.rows()] == [["acme-orders", "twin"], ["main-orders", "local"]]
    assert "Log in to gone" in company.visitor("admin", acme).get("/clusters").text


def test_a_certificate_names_the_user_and_a_fronting_cluster_has_only_its_readers(tmp_path, name):
    write_set(keys := tmp_path / "keys", [], ["router", "alice"])
    settings = {
        "security.protocol": "SSL",
        "ssl.certificate.location": keys / "server.pem",
        "ssl.ca.location": keys / "ca.pem",
        "ssl.client.auth": "required",
        "ssl.principal.mapping.rules": r"RULE:CN=(\w+)/$1/",
        "super.users": "User:router;User:alice",
        "fronting.enable": "true",
    }

    def visitor_of(client):
        tls = ssl.create_default_context(cafile=keys / "ca.pem")
        if client:
            tls.load_cert_chain(keys / f"client-{client}.pem")
        return Visitor(cluster.console, tls)

    with Headrace(tmp_path / "data", settings=SETTINGS | settings) as cluster:
        config = {
            "bootstrap.servers": cluster.bootstrap,
            "security.protocol": "SSL",
            "ssl.ca.location": str(keys / "ca.pem"),
        }
        config |= dict.fromkeys(["ssl.certificate.location", "ssl.key.location"], str(keys / "client-alice.pem"))
        admin = AdminClient(config)
        admin.create_topics([NewTopic(name, 1)])[name].result()
        write(config, name, [{"value": "event"}])
        refused = visitor_of("alice").get(f"/topics/{name}/messages")

        assert visitor_of("router").get(f"/topics/{name}/messages").values == ["event"]
        assert (refused.status, refused.alert[:26]) == (403, "This is a fronting cluster")
        assert "Known as alice" in refused.text
        with pytest.raises((ssl.SSLError, ConnectionError)):
            visitor_of(None).get("/")
