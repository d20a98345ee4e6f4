from dataclasses import replace
from types import SimpleNamespace

from headrace_core.broker.ends import find_ends
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import DISKLESS_PARTITION, SEQUENCER
from operations.monitor.markers import Markers
from tests.operations.images import broker, image_with

KEY = b"orders", 0
IMAGE = image_with([broker(1)], orders=[[1]])


async def test_a_leader_that_refuses_is_left_out_of_the_ends():
    async def refuse(queries):
        raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE)

    assert await find_ends([KEY], IMAGE, {1: SimpleNamespace(list_offsets=refuse)}) == {}


async def test_markers_are_looked_for_once_before_a_still_end_and_never_in_a_diskless_topic():
    offsets = []

    async def read(reads, *limits):
        for each in reads:
            offsets.append(each.offset)
            each.high_watermark = 100

    topic = replace(IMAGE.topics[KEY[0]], partitions=(DISKLESS_PARTITION,))
    brokers = dict.fromkeys([1, SEQUENCER], SimpleNamespace(read=read))
    for image in IMAGE, replace(IMAGE, topics=IMAGE.topics.insert(topic.id, topic)):
        markers = Markers()
        for end in 99, 100, 100, 100:
            places = [(KEY, each) for each in (-1, 3, 98, 100)]
            assert await markers.find_caught_up(places, {KEY: end}, image, brokers) == set()

    assert offsets == [98]
