"""Real clients log in by each mechanism that they have, and Kafka's own tools manage users, ACLs and quotas."""

import contextlib
from functools import partial

import confluent_kafka
import kafka
import pytest
from kafka.net.sasl.oauth import AbstractTokenProvider

from benchmarks.testbed import TestbedError
from benchmarks.testbed.java import QUICK_START, java_command
from benchmarks.testbed.processes import run
from headrace.commands.access.changes import set_user
from headrace.commands.cert.authority import write_set
from tests.ecosystem.servers import write_properties
from tests.security.requests import ALL, TOPIC, acl
from tests.security.secured import Secured

pytestmark = pytest.mark.interop

_MODULES = {"PLAIN": "plain.Plain", "SCRAM": "scram.Scram", "OAUTHBEARER": "oauthbearer.OAuthBearer"}


class Client:
    """By one mechanism, or by alice's certificate."""

    def __init__(self, cluster, mechanism, user="alice", password="secret"):
        self.cluster, self.mechanism, self.user, self.password = cluster, mechanism, user, password
        self.protocol = "SSL" if mechanism == "certificate" else "SASL_SSL"
        self.authority, self.own = str(cluster.keys / "ca.pem"), str(cluster.keys / "client-alice.pem")

    def token(self):
        return self.cluster.issuer.token(self.user)


class ConfluentKafka(Client):
    def produce(self, topic):
        outcomes = []
        config = {"bootstrap.servers": self.cluster.bootstrap, "security.protocol": self.protocol}
        config |= {"ssl.ca.location": self.authority, "on_delivery": lambda error, _: outcomes.append(error)}
        if self.mechanism == "certificate":
            config |= {"ssl.certificate.location": self.own, "ssl.key.location": self.own}
        elif self.mechanism == "OAUTHBEARER":
            config |= {"sasl.mechanism": self.mechanism, "oauth_cb": lambda _: (self.token(), 2**31 - 1)}
        else:
            config |= {"sasl.mechanism": self.mechanism, "sasl.username": self.user, "sasl.password": self.password}
        producer = confluent_kafka.Producer(config)
        producer.produce(topic, b"a")
        producer.flush(30)
        assert outcomes == [None]


class KafkaPython(Client):
    def produce(self, topic):
        config = {"security_protocol": self.protocol, "ssl_cafile": self.authority}
        if self.mechanism == "certificate":
            config["ssl_certfile"] = self.own
        else:
            config |= {"sasl_mechanism": self.mechanism, "sasl_oauth_token_provider": _Provider(self.token)}
            config |= {"sasl_plain_username": self.user, "sasl_plain_password": self.password}
        with contextlib.closing(kafka.KafkaProducer(bootstrap_servers=self.cluster.bootstrap, **config)) as producer:
            producer.send(topic, b"a").get(30)


class _Provider(AbstractTokenProvider):
    def __init__(self, make_token):
        self._make_token = make_token

    def token(self):
        return self._make_token()


class Java(Client):
    def produce(self, topic):
        self.tool("VerifiableProducer", "--topic", topic, "--max-messages", "1")

    def tool(self, name, *arguments):
        (token := self.cluster.keys / "token").write_text(self.token())
        config = {
            "security.protocol": self.protocol,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority,
        }
        if self.mechanism == "certificate":
            config |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": self.own}
        else:
            module = f"org.apache.kafka.common.security.{_MODULES[self.mechanism.split('-')[0]]}Login"
            jaas = f'{module}Module required username="{self.user}" password="{self.password}";'
            config |= {"sasl.mechanism": self.mechanism, "sasl.jaas.config": jaas}
            if self.mechanism == "OAUTHBEARER":
                config["sasl.login.callback.handler.class"] = f"{module}CallbackHandler"
                config["sasl.oauthbearer.token.endpoint.url"] = token.as_uri()
        path = write_properties(self.cluster.keys / "client.properties", config)
        options = *QUICK_START, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={token.as_uri()}"
        where = "--bootstrap-server", self.cluster.bootstrap, "--command-config", path
        return run(java_command(f"org.apache.kafka.tools.{name}", *where, *arguments, options=options))


def assert_writes(client, wire, topic):
    wire.create(topic)
    client.produce(topic)
    wanted = [{"name": topic, "partitions": [{"timestamp": -1}]}]
    assert wire.call("list_offsets", replica_id=-1, topics=wanted).topics[0].partitions[0].offset == 1


@pytest.fixture(scope="module")
def with_certificates(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    settings = {
        "security.protocol": "SSL",
        "ssl.client.auth": "required",
        "ssl.ca.location": directory / "keys" / "ca.pem",
    }
    with Secured(directory, settings | {"super.users": "User:CN=alice"}) as cluster:
        write_set(cluster.keys, [], ["alice"])
        yield cluster


@pytest.mark.parametrize("kind", [Java, ConfluentKafka, KafkaPython])
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"])
def test_a_client_logs_in(secured, kind, mechanism, name):
    secured.operate(partial(set_user, tenant="default", user=name, password="secret"))
    with secured.connect() as admin:
        admin.grant(acl(f"User:{name}", ALL, TOPIC, name))

        assert_writes(kind(secured, mechanism, name), admin, name)


@pytest.mark.parametrize("kind", [Java, ConfluentKafka, KafkaPython])
def test_a_client_shows_its_certificate(with_certificates, kind, name):
    with_certificates.tls.load_cert_chain(with_certificates.keys / "client-alice.pem")
    with with_certificates.stranger() as wire:
        assert_writes(kind(with_certificates, "certificate"), wire, name)


def test_kafkas_tools_manage_a_tenants_users_and_acls(secured):
    tenant = secured.new_tenant()
    secured.operate(partial(set_user, tenant=tenant, user="admin", password="secret"))
    admin, bob = (Java(secured, "SCRAM-SHA-512", f"{tenant}/{each}") for each in ("admin", "bob"))
    of_bob, grant = (
        ("--entity-type", "users", "--entity-name", "bob"),
        ("--allow-principal", "User:bob", "--topic", "orders"),
    )

    admin.tool("ConfigCommand", "--alter", *of_bob, "--add-config", "SCRAM-SHA-512=[password=secret]")
    admin.tool("AclCommand", "--add", *grant, "--producer")
    bob.tool("TopicCommand", "--create", "--topic", "orders")
    assert "principal=User:bob, host=*, operation=WRITE, permissionType=ALLOW" in admin.tool("AclCommand", "--list")

    admin.tool("AclCommand", "--remove", "--force", *grant, "--producer")
    assert bob.tool("TopicCommand", "--list").strip() == ""
    admin.tool("ConfigCommand", "--alter", *of_bob, "--delete-config", "SCRAM-SHA-512")
    with pytest.raises(TestbedError, match="the name or the password is wrong"):
        bob.tool("TopicCommand", "--list")


def test_kafkas_tool_manages_a_tenants_quotas(secured):
    admin = Java(secured, "SCRAM-SHA-512", f"{(tenant := secured.new_tenant())}/admin")
    secured.operate(partial(set_user, tenant=tenant, user="admin", password="secret"))
    of_bob = "--user", "bob", "--client-defaults"

    admin.tool("ConfigCommand", "--alter", *of_bob, "--add-config", "producer_byte_rate=1024,request_percentage=5")
    admin.tool("ConfigCommand", "--alter", *of_bob, "--delete-config", "request_percentage")

    described = admin.tool("ConfigCommand", "--describe", *of_bob).strip()
    assert described.endswith("'bob', the default client-id are producer_byte_rate=1024.0")
