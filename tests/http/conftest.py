import pytest

from benchmarks.testbed import Topics
from tests.http.client import Http


@pytest.fixture
def http(cluster):
    with Http(cluster.http) as connection:
        yield connection


@pytest.fixture(scope="module")
def topics(cluster):
    return Topics(cluster.bootstrap)


@pytest.fixture
def topic(topics, name):
    topics.create(name)
    return name
