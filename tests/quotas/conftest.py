import pytest

from tests.quotas.tenants import Tenants


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Tenants(tmp_path_factory.mktemp("quotas")) as started:
        yield started
    assert "Traceback" not in started.log_text()


@pytest.fixture
def tenant(cluster):
    with cluster.new_tenant() as created:
        yield created
