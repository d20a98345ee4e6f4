"""A shop's cluster, with enough going on that every screen has something to show."""

import json
import math
import random
import threading
import time
from contextlib import ExitStack, contextmanager

from confluent_kafka import Consumer, Producer

from benchmarks.testbed import Headrace, Topics
from headrace.clients.cluster import with_client
from headrace.commands.access.changes import create_tenant
from headrace.commands.quota.changes import set_quotas
from headrace.local.cluster_file import find_quorum
from headrace.sources import validate
from tests.conftest import DISKLESS, SETTINGS
from tests.console.clients import commit, open_transaction

SHARES = {"orders": 3, "payments": 2, "page-views": 8, "shipments": 1}
_PARTITIONS = {"orders": 6, "payments": 3, "page-views": 6, "shipments": 3}
_MONITORED = {"monitor.enable": "true", "monitor.interval.ms": 100, "monitor.window.ms": 6000}
_TICK_S = 0.05


@contextmanager
def running_shop(directory, settings=None):
    own = SETTINGS | _MONITORED | {"monitor.demotion.enable": "false", "console.cluster.name": "shop"}
    cluster = Headrace(directory, brokers=3, settings=own | (settings or {}))
    with ExitStack() as stack:
        stack.callback(cluster.kill_all)
        cluster.start()
        topics, config = Topics(cluster.bootstrap), {"bootstrap.servers": cluster.bootstrap, "log_level": 0}
        for name, count in (_PARTITIONS | {"ledger": 1, "notes": 1}).items():
            topics.create(name, count, replication_factor=3)
        topics.create("archive", 2, replication_factor=-1, config=DISKLESS)
        with_client(validate(find_quorum(cluster.directory, {})), _add_tenants)
        commit(config, "warehouse", "shipments", [0, 0, 0])
        transaction = open_transaction(config, "checkout-7", "ledger", "pending")
        is_over = threading.Event()
        threads = [threading.Thread(target=work, args=(config, is_over)) for work in (_sell, _bill)]
        for thread in threads:
            thread.start()
            stack.callback(thread.join)
        stack.callback(is_over.set)
        yield cluster
        del transaction


async def _add_tenants(client):
    await create_tenant(client, "acme", ["alice"])
    await set_quotas(client, "acme", {}, {"producer_byte_rate": 10e6, "max_partitions": 100.0})
    await set_quotas(client, "default", {}, {"producer_byte_rate": 200e3, "max_partitions": 25.0})


def _sell(config, is_over):
    producer, chance = Producer(config | {"linger.ms": 100}), random.Random(1)
    while not is_over.wait(_TICK_S):
        for place, (topic, share) in enumerate(SHARES.items()):
            for _ in range(
                round(share * (1 + 0.4 * math.sin(time.monotonic() / (3 + place) + place)) + chance.random() - 0.5)
            ):
                number = chance.randrange(10_000)
                event = {
                    "order": number,
                    "total": round(chance.uniform(5, 300), 2),
                    "currency": "EUR",
                    "items": ["tea"],
                }
                producer.produce(topic, json.dumps(event), f"customer-{number % 500}", headers={"source": "web"})
        producer.poll(0)
    producer.purge()


def _bill(config, is_over):
    settings = {"group.id": "billing", "client.id": "billing", "auto.commit.interval.ms": 200}
    consumers = [Consumer(config | settings | {"session.timeout.ms": 6000}) for _ in range(2)]
    for consumer in consumers:
        consumer.subscribe(["orders", "payments"])
    while not is_over.is_set():
        for consumer in consumers:
            consumer.consume(500, _TICK_S)
    for consumer in consumers:
        consumer.close()
