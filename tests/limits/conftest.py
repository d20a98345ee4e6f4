"""One real process that may take only so much more memory than it starts with."""

import resource

import psutil
import pytest

from benchmarks.testbed import Headrace
from tests.conftest import SETTINGS
from tests.http.client import Http
from tests.wire import PartitionWire

HEADROOM_BYTES = 512 << 20
_SETTINGS = SETTINGS | {"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1}
_SETTINGS |= {"group.consumer.max.size": 2, "group.max.size": 2}


@pytest.fixture(scope="module")
def _capped_process(tmp_path_factory):
    with Headrace(tmp_path_factory.mktemp("capped") / "data", settings=_SETTINGS) as cluster:
        PartitionWire.created(cluster.bootstrap, "alive").close()
        with Http(cluster.http) as http:  # It loads the HTTP server.
            http.get("/topics")
        process = psutil.Process(cluster.processes[0].pid)
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + HEADROOM_BYTES,) * 2)
        yield cluster


@pytest.fixture
def capped(_capped_process):
    """After the test, it must still store and serve a record, and must not have run out of memory."""
    yield _capped_process
    with PartitionWire(_capped_process.bootstrap, "alive") as partition:
        offset = partition.write(b"still here")
        assert partition.values()[offset:] == [b"still here"]
    assert "Traceback" not in _capped_process.log_text()
    assert "MemoryError" not in _capped_process.log_text()
