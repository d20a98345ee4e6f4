import pytest

from tests.security.secured import Secured


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with Secured(tmp_path_factory.mktemp("secured")) as cluster:
        yield cluster
    assert "Traceback" not in cluster.log_text()
