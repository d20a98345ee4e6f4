"""A cluster on which the address that a client comes from names its tenant and its user."""

import contextlib
import itertools
from functools import partial

from benchmarks.testbed import Headrace, wait_until
from benchmarks.testbed.metrics import total
from headrace.clients.cluster import with_client
from headrace.commands.access.changes import create_tenant
from headrace.commands.quota.changes import set_quotas
from headrace.local.cluster_file import find_quorum
from headrace.sources import validate
from headrace_core.net.addresses import split_address
from tests.batches import build_batch
from tests.conftest import SETTINGS
from tests.security.requests import quota_change
from tests.wire import BROKER, LATEST, Wire, error_of

TOPIC = "orders"
_RULES = r"RULE:^127\.0\.([1-9]\d*)\.(\d+)$/t$1\/u$2/,DEFAULT"


class Tenants(Headrace):
    def __init__(self, directory, settings=None, **shape):
        settings = SETTINGS | {"anonymous.principal.mapping.rules": _RULES} | (settings or {})
        super().__init__(directory, settings=settings, **shape)
        self._numbers = itertools.count(1)

    def operate(self, work):
        with_client(validate(find_quorum(self.directory, {})), work)
        self._catch_up()

    def new_tenant(self):
        tenant = Tenant(self, next(self._numbers))
        self.operate(partial(create_tenant, name=tenant.name, admins=[]))
        return tenant

    @contextlib.contextmanager
    def configured(self, settings):
        with Wire(self.bootstrap) as operator:
            assert error_of(operator.alter("", settings, BROKER)) == "NONE"
            try:
                yield operator
            finally:
                assert error_of(operator.alter("", dict.fromkeys(settings), BROKER)) == "NONE"

    def _catch_up(self):
        for address in self.bootstrap.split(","):
            with Wire(address) as wire:
                wire.call("describe_cluster")


class Tenant(contextlib.ExitStack):
    def __init__(self, cluster, number):
        super().__init__()
        self.name, self._cluster, self._number = f"t{number}", cluster, number

    def connect(self, user=1, client_id="wire", address=None):
        """As `u1`, `u2` and so on."""
        wire = self.enter_context(Client(address or self._cluster.bootstrap, None, f"127.0.{self._number}.{user}"))
        wire.client_id = client_id
        return wire

    def leader(self, *arguments, broker_id=1, gateway=0, **options):
        """At the broker's port of that gateway, whichever gateway it is advertised at."""
        firsts = [split_address(each)[1] for each in self._cluster.bootstrap.split(",")]
        with self.connect() as wire:
            host, port = split_address(wire.addresses()[broker_id])
        slot = min(port - first for first in firsts if first < port)
        return self.connect(*arguments, address=f"{host}:{firsts[gateway] + slot}", **options)

    def create_topic(self, replicas=(1,)):
        with self.connect() as wire:
            assignments = [{"partition_index": 0, "broker_ids": list(replicas)}]
            assert error_of(wire.create(TOPIC, -1, -1, assignments=assignments)) == "NONE"
        with self.leader(broker_id=replicas[0]) as wire:
            wait_until(lambda: wire.end_offset() == 0, "the leader")

    def limit(self, **values):
        values = {key: float(value) for key, value in values.items()}
        self._cluster.operate(partial(set_quotas, tenant=self.name, names={}, values=values))

    def set_quota(self, subject, **values):
        with self.connect() as wire:
            (result,) = wire.call("alter_client_quotas", entries=[quota_change(subject, **values)]).entries
        assert error_of(result) == "NONE"

    def delay_of_a_newcomer_s(self, **place):
        """While the tenant is in debt, a connection's first write is not answered. So the metrics have to tell."""

        def held_s():
            return self.metric("throttled_seconds_total", quota="producer_byte_rate", scope="tenant")

        before_s = held_s()
        with self.leader(**place) as wire:
            wire.begin_write(1)
            wait_until(lambda: held_s() > before_s, "the write to be held")
        return held_s() - before_s

    def metric(self, name, **labels):
        return total(self._cluster, f"headrace_tenant_{name}", tenant=self.name, **labels)


class Client(Wire):
    def begin_write(self, size, **header):
        data = [{"name": TOPIC, "partition_data": [{"records": build_batch([bytes(size)], **header)}]}]
        self.send("produce", acks=-1, topic_data=data)

    def produce(self, size, **header):
        self.begin_write(size, **header)
        return self.receive()

    def write(self, size):
        """Returns the seconds that it is told to wait."""
        response = self.produce(size)
        assert error_of(response.responses[0].partition_responses[0]) == "NONE"
        return delay_s(response)

    def fetch(self):
        """From the start. Returns the bytes that came, and the seconds that it is told to wait."""
        topics = [{"topic": TOPIC, "partitions": [{"partition_max_bytes": 1 << 20}]}]
        response = self.call("fetch", max_wait=0, topics=topics)
        return sum(len(each.partitions[0].records) for each in response.responses), delay_s(response)

    def end_offset(self):
        topics = [{"name": TOPIC, "partitions": [{"timestamp": LATEST}]}]
        return self.call("list_offsets", replica_id=-1, topics=topics).topics[0].partitions[0].offset


def delay_s(response):
    return response.throttle_time.total_seconds()
