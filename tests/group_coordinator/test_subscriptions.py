from group_coordinator.consumer.subscriptions import resolve
from headrace_core.generated.groups_pb2 import Viewer
from headrace_core.metadata.image import MetadataImage


def test_a_pattern_of_a_tenant_that_a_restore_has_lost_matches_nothing():
    viewer = Viewer(principal="User:alice", host="127.0.0.1").SerializeToString()

    assert resolve(MetadataImage(), "lost", ((), ".*", viewer)) == {}
