"""With ECOSYSTEM_SERVER=apache-kafka these tests run against Apache Kafka, which tells whose fault a failure is."""

import contextlib

import pytest

from tests.ecosystem.servers import three_brokers
from tests.interop.clients import JavaClient


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with three_brokers(tmp_path_factory.mktemp("server")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def java():
    with contextlib.closing(JavaClient()) as client:
        yield client
