from gateway.protocol.generated.fetch import AbortedTransaction, LeaderIdAndEpoch, PartitionData
from gateway.protocol.generated.metadata import MetadataRequest
from gateway.protocol.generated.produce import LeaderIdAndEpoch as ProduceLeader
from gateway.protocol.generated.produce import PartitionProduceResponse


def test_messages_share_no_default_array_or_struct():
    changed = PartitionData()
    changed.aborted_transactions.append(AbortedTransaction())
    changed.current_leader.leader_id = 3

    assert PartitionData().aborted_transactions == []
    assert PartitionData().current_leader.leader_id == -1


def test_a_nullable_array_keeps_none_apart_from_its_empty_default():
    assert MetadataRequest(topics=None).topics is None
    assert MetadataRequest().topics == []


def test_an_absent_timestamp_is_minus_one():
    assert PartitionProduceResponse().log_append_time_ms == -1


def test_messages_are_equal_when_their_class_and_fields_are():
    assert LeaderIdAndEpoch(leader_id=1) == LeaderIdAndEpoch(leader_id=1)
    assert LeaderIdAndEpoch(leader_id=1) != LeaderIdAndEpoch(leader_id=2)
    assert LeaderIdAndEpoch(leader_id=1) != ProduceLeader(leader_id=1)
    assert MetadataRequest(topics=None) != MetadataRequest()


def test_a_message_prints_its_fields():
    assert repr(LeaderIdAndEpoch(leader_id=1)) == "LeaderIdAndEpoch(leader_id=1, leader_epoch=-1)"
