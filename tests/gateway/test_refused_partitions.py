from gateway.refused_partitions import RefusedPartitions
from headrace_core.errors import ErrorCode, Refusal

ORDERS, OTHER = (b"orders", 0), (b"orders", 1)
REFUSAL = Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER)


def test_a_refusal_holds_for_the_requests_that_arrived_before_it_was_sent():
    refused = RefusedPartitions()
    refused.add(ORDERS, REFUSAL, request_number=1)
    assert (refused.find(ORDERS, 2), refused.find(OTHER, 2)) == (REFUSAL, None)

    refused.note_sent(1, requests_received=3)

    assert [refused.find(ORDERS, number) for number in (3, 4)] == [REFUSAL, None]


def test_a_refusal_that_is_passed_on_does_not_reach_the_retry():
    refused = RefusedPartitions()
    refused.add(ORDERS, REFUSAL, request_number=1)
    refused.note_sent(1, requests_received=2)

    refused.add(ORDERS, REFUSAL, request_number=2)
    refused.note_sent(2, requests_received=3)

    assert refused.find(ORDERS, 3) is None
