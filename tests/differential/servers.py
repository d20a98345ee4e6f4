"""Both servers, set up alike. Each is fresh, so that a listing shows only what the stories have left."""

import contextlib

from benchmarks.testbed import ApacheKafka, Headrace
from tests.conftest import FOR_KAFKA, SETTINGS
from tests.wire import BROKER, Wire, error_of


@contextlib.contextmanager
def server(kind, directory, brokers):
    shared = {"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 2}
    shared |= dict.fromkeys(["offsets.topic.replication.factor", "transaction.state.log.replication.factor"], brokers)
    settings = FOR_KAFKA | {"broker.rack": "zone-a"} if kind is ApacheKafka else SETTINGS
    with kind(directory, brokers=brokers, settings=settings | shared) as running, Wire(running.bootstrap) as wire:
        if kind is Headrace:  # Kafka's controller does this when it first starts.
            assert error_of(wire.alter("", {"min.insync.replicas": "1"}, BROKER)) == "NONE"
        yield running
    assert "Traceback" not in running.log_text()
