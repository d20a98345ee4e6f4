"""GSSAPI, against MIT's KDC on loopback. `make test-kerberos` says what must be installed."""

import contextlib
import os
import subprocess

import kafka
import pytest

from benchmarks.testbed import TestbedError, wait_until
from benchmarks.testbed.java import QUICK_START, java_command
from benchmarks.testbed.processes import run
from headrace.commands.access.changes import create_tenant
from headrace.local.ports import pick_ports
from tests.ecosystem.servers import write_properties
from tests.quorum import history
from tests.security.secured import Secured
from tests.wire import error_of

pytestmark = pytest.mark.kerberos

_CONFIGURATION = """
[libdefaults]
  default_realm = HEADRACE.TEST
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  rdns = false
  udp_preference_limit = 1
[realms]
  HEADRACE.TEST = {{
    kdc = 127.0.0.1:{port}
    kdc_listen = 127.0.0.1:{port}
    kdc_tcp_listen = 127.0.0.1:{port}
    database_name = {directory}/principals
    key_stash_file = {directory}/stash
  }}
"""
_NAMES = {"service": ["kafka/127.0.0.1", "kafka/localhost"], "admin": ["admin"], "robot": ["robot/north"]}


@pytest.fixture(scope="module")
def realm(tmp_path_factory):
    """Its directory, which has a keytab for each of `_NAMES`."""
    directory = tmp_path_factory.mktemp("realm")
    (configuration := directory / "krb5.conf").write_text(
        _CONFIGURATION.format(port=pick_ports(1), directory=directory)
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in "KRB5_CONFIG", "KRB5_KDC_PROFILE":
            patch.setenv(name, str(configuration))
        patch.setenv("KRB5CCNAME", str(directory / "tickets"))
        patch.setenv("KRB5RCACHEDIR", str(directory))
        patch.setenv("PATH", "/usr/sbin", prepend=os.pathsep)
        run(["kdb5_util", "create", "-s", "-P", "master"])
        for keytab, names in _NAMES.items():
            for name in names:
                run(["kadmin.local", "addprinc", "-randkey", name])
                run(["kadmin.local", "ktadd", "-k", directory / keytab, name])
        with subprocess.Popen(["krb5kdc", "-n"]) as kdc:
            try:
                wait_until(lambda: not subprocess.call(["kinit", "-kt", directory / "admin", "admin"]), "the KDC")
                yield directory
            finally:
                kdc.terminate()


@pytest.fixture(scope="module")
def cluster(realm):
    settings = {"sasl.enabled.mechanisms": "GSSAPI,OAUTHBEARER", "sasl.kerberos.keytab": realm / "service"}
    settings["sasl.kerberos.principal.to.local.rules"] = "RULE:[2:$2/$1](.*/robot),DEFAULT"
    with Secured(realm, settings) as running:
        yield running
    assert "Traceback" not in running.log_text()


def create_with_java(realm, cluster, keytab, topic):
    login = f'useKeyTab=true keyTab="{realm / keytab}" principal="{_NAMES[keytab][0]}"'
    config = {"security.protocol": "SASL_SSL", "sasl.kerberos.service.name": "kafka"}
    config |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": cluster.keys / "ca.pem"}
    config["sasl.jaas.config"] = f"com.sun.security.auth.module.Krb5LoginModule required {login};"
    where = "--bootstrap-server", cluster.bootstrap, "--command-config", write_properties(realm / "client", config)
    options = *QUICK_START, f"-Djava.security.krb5.conf={realm / 'krb5.conf'}"
    run(java_command("org.apache.kafka.tools.TopicCommand", *where, "--create", "--topic", topic, options=options))


def creator_of(cluster, topic):
    (caller,) = [each.envelope.caller for each in history(cluster) if each.records[0].topic_created.name == topic]
    return caller.tenant, caller.principal


def test_kafka_python_logs_in_with_a_ticket(cluster, name):
    config = {"security_protocol": "SASL_SSL", "ssl_cafile": str(cluster.keys / "ca.pem"), "sasl_mechanism": "GSSAPI"}
    with contextlib.closing(kafka.KafkaProducer(bootstrap_servers=cluster.bootstrap, **config)) as producer:
        assert producer.send(name, b"a").get(30).offset == 0

    assert creator_of(cluster, name) == ("default", "User:admin")


def test_java_logs_in_and_a_rule_gives_the_tenant(realm, cluster, name):
    with pytest.raises(TestbedError, match="the user or its tenant does not exist"):
        create_with_java(realm, cluster, "robot", name)
    cluster.operate(lambda client: create_tenant(client, "north", ["robot"]))

    create_with_java(realm, cluster, "robot", name)

    assert creator_of(cluster, name) == ("north", "User:robot")


@pytest.mark.parametrize("token", [b"", b"junk", b"\x60\x0b\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02"])
def test_what_is_no_ticket_is_refused(cluster, token):
    with cluster.stranger() as wire:
        if error_of(answer := wire.log_in("GSSAPI", token)) == "NONE":  # An empty one asks what the server has.
            answer = wire.call("sasl_authenticate", auth_bytes=b"junk")

        assert error_of(answer) == "SASL_AUTHENTICATION_FAILED"
