from dataclasses import replace

from data_plane.disk_health import DiskHealth
from data_plane.leader.leadership import Leadership, Shared
from data_plane.replica import Replica
from data_plane.replicas import Replicas
from data_plane.transactions.admissions import Admissions
from headrace_core.broker.writes import Write
from headrace_core.buffers import Slice
from headrace_core.generated.data_plane_pb2 import TransactionTag
from headrace_core.metadata.image import Partition, Topic
from headrace_core.metadata.view import MetadataView
from headrace_core.records.batch import Batch
from tests.batches import build_batch
from tests.data_plane.log.fixtures import ROOT, config, open_store, simulated


@simulated
async def test_a_tenant_that_writes_under_anothers_producer_id_fills_only_its_own_queue(disk):
    view, store, partition = MetadataView(), await open_store(disk), Partition((1,), (1,), 1)
    admissions, shared = Admissions(Replicas(), view), Shared(view, DiskHealth(disk, ROOT / "probe", print))
    batch = Batch(Slice.copy_of(build_batch([b"a"], producer_id=7, producer_epoch=0, transactional=True)))

    def refusals(tenant, count):
        topic = Topic(tenant, tenant.encode(), "orders", (), (partition,))
        view.image = replace(view.image, topics=view.image.topics.insert(topic.id, topic))
        replica = Replica((topic.id, 0), store.log(tenant, topic.id, topic.name, 0, config()), 0)
        leadership, writes = (
            Leadership(replica, partition, shared),
            [Write(replica.key, 0, batch) for _ in range(count)],
        )
        for write in writes:
            admissions.admit(leadership, write, TransactionTag(transactional_id="id"))
        return sum(write.outcome.done() for write in writes)

    assert (refusals("spy", 10_001), refusals("owner", 1)) == (1, 0)
