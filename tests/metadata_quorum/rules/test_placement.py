from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace_core.errors import Refusal
from headrace_core.metadata.image import MetadataImage, Node
from metadata_quorum.rules.placement import Load, Placement


def broker(number, rack="", host=None):
    return Node(number, 0, b"", ("data-plane",), f"{host or f'host-{number}'}:1", rack, (), number, fenced=False)


def placement(*brokers):
    return Placement(MetadataImage(nodes={each.id: each for each in brokers}))


def spread(chosen, brokers):
    counts = Counter(chosen)
    return max(counts.values()) - min(counts[each] for each in brokers)


@given(st.integers(1, 4), st.integers(1, 3), st.lists(st.integers(1, 40), min_size=1, max_size=8))
def test_placement_is_even_for_each_topic_and_overall_and_never_doubles_a_rack(per_rack, factor, counts):
    ids = range(3 * per_rack)
    placing = placement(*(broker(number, f"rack-{number % 3}") for number in ids))

    topics = [placing.place(count, factor, Load()) for count in counts]

    for partitions in [*topics, [replicas for topic in topics for replicas in topic]]:
        assert spread([replicas[0] for replicas in partitions], ids) <= 1
        assert spread([each for replicas in partitions for each in replicas], ids) <= 2
        assert {len({each % 3 for each in replicas}) for replicas in partitions} == {factor}


def test_without_racks_replicas_are_on_different_hosts():
    placing = placement(*(broker(number, host=f"host-{number // 2}") for number in range(6)))

    assert {len({each // 2 for each in replicas}) for replicas in placing.place(30, 3, Load())} == {3}


def test_the_leaderships_of_a_failed_broker_scatter():
    partitions = placement(*map(broker, range(4))).place(120, 3, Load())

    heirs = Counter(replicas[1] for replicas in partitions if replicas[0] == 0)

    assert heirs.keys() == {1, 2, 3}
    assert max(heirs.values()) <= 15


def test_a_fenced_broker_is_used_only_if_needed_and_a_draining_one_never():
    placing = placement(broker(1), broker(2), replace(broker(3), fenced=True), replace(broker(4), draining=True))

    assert {each for replicas in placing.place(6, 2, Load()) for each in replicas} == {1, 2}
    assert {replicas[2] for replicas in placing.place(6, 3, Load())} == {3}
    with pytest.raises(Refusal, match="cannot be 4"):
        placing.place(1, 4, Load())
