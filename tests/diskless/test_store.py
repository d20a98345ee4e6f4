"""A store in trouble must not take the rest of its process along."""

import asyncio
import threading

from benchmarks.testbed.s3 import S3Server
from headrace_core.diskless import store
from headrace_core.diskless.settings import DisklessSettings
from tests.batches import build_batch
from tests.conftest import DISKLESS
from tests.wire import PartitionWire, error_of


def test_an_endpoint_that_makes_obstore_panic_fails_only_diskless_writes(start):
    settings = {"diskless.store.url": "s3://b", "diskless.store.options": "endpoint=127.0.0.1:1,region=us-east-1"}
    with (
        start(settings, variables=S3Server.variables) as cluster,
        PartitionWire.created(cluster.bootstrap, "replicated") as replicated,
        PartitionWire.created(cluster.bootstrap, "diskless", configs=DISKLESS) as diskless,
    ):
        assert error_of(diskless.produce(build_batch([b"refused"]))) == "KAFKA_STORAGE_ERROR"
        assert replicated.write(b"stored") == 0
        assert "check its endpoint" in cluster.log_text()


def test_a_folder_that_hangs_leaves_threads_for_the_logs(tmp_path, monkeypatch):
    mended = threading.Event()
    monkeypatch.setattr(store, "_sync", lambda root, path: mended.wait())
    settings = {"diskless.store.url": str(tmp_path), "diskless.store.timeout.ms": 500}
    folder = store.open_store(DisklessSettings.model_validate(settings))

    async def story():
        try:
            outcomes = await asyncio.gather(*(folder.put(str(n), b"") for n in range(40)), return_exceptions=True)
            return set(map(type, outcomes)), await asyncio.wait_for(asyncio.to_thread(str, "ran"), 5)
        finally:
            mended.set()

    assert asyncio.run(story()) == ({store.StoreFailed}, "ran")
