"""Both servers, set up alike. Each is fresh, so that a listing shows only what the stories have left."""

import contextlib

from benchmarks.testbed import ApacheKafka, Headrace
from tests.conftest import FOR_KAFKA, SETTINGS
from tests.security.requests import ALL, DESCRIBE, EVERYTHING, GROUP, TRANSACTION, acl
from tests.wire import BROKER, Wire, error_of

# Everybody is User:ANONYMOUS, so the address that a client comes from decides what it may do.
OUTSIDER, NO_TOPICS, DESCRIBER = "127.0.0.2", "127.0.0.3", "127.0.0.4"
_ACLS = [
    *(acl("User:ANONYMOUS", ALL, each, host="127.0.0.1") for each in EVERYTHING),
    *(acl("User:ANONYMOUS", ALL, each, host=NO_TOPICS) for each in (GROUP, TRANSACTION)),
    *(acl("User:ANONYMOUS", DESCRIBE, each, host=DESCRIBER) for each in EVERYTHING),
]
_AUTHORIZERS = {
    ApacheKafka: {"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer"},
    Headrace: {"authorizer.enable": "true"},
}


@contextlib.contextmanager
def server(kind, directory, brokers):
    shared = {"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 2}
    shared |= dict.fromkeys(["offsets.topic.replication.factor", "transaction.state.log.replication.factor"], brokers)
    if has_acls := brokers == 1:  # Several of Kafka's nodes would deny each other their votes until one leads.
        shared |= _AUTHORIZERS[kind] | {"allow.everyone.if.no.acl.found": "true"}
    settings = FOR_KAFKA | {"broker.rack": "zone-a"} if kind is ApacheKafka else SETTINGS
    with kind(directory, brokers=brokers, settings=settings | shared) as running, Wire(running.bootstrap) as wire:
        if has_acls:
            assert {error_of(each) for each in wire.call("create_acls", creations=_ACLS).results} == {"NONE"}
        if kind is Headrace:  # Kafka's controller does this when it first starts.
            assert error_of(wire.alter("", {"min.insync.replicas": "1"}, BROKER)) == "NONE"
        yield running
    assert "Traceback" not in running.log_text()
