import pytest

from benchmarks.testbed import Topics
from tests.console.visitor import Visitor


@pytest.fixture(scope="module")
def topics(cluster):
    return Topics(cluster.bootstrap)


@pytest.fixture
def config(cluster):
    return {"bootstrap.servers": cluster.bootstrap, "retry.backoff.ms": 10}


@pytest.fixture
def visitor(cluster, name):
    visitor = Visitor(cluster.console)
    visitor.form_page = f"/topics/{name}/produce"
    return visitor
