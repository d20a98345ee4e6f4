from headrace_core.metadata.image import Partition
from metadata_quorum.rules.partitions import moved_to, settle, with_isr

BROKERS = {1, 2, 3}


def test_a_move_keeps_a_last_known_replica_until_the_target_has_enough_copies():
    alone = Partition(replicas=(1, 2, 3), isr=(2,), leader=2, min_isr=2, last_known=(1,))

    waiting = settle(moved_to(alone, (2, 3), 0), BROKERS, BROKERS, 2)

    assert (waiting.removing, waiting.last_known) == ((1,), (1,))
    assert settle(with_isr(waiting, (2, 3)), BROKERS, BROKERS, 2).replicas == (2, 3)
