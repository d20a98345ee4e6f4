"""What another cluster's console may answer, from a server that says whatever the test wants."""

import asyncio
import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from operations.console.peers import MAX_TOPICS, Peers
from operations.console.problems import Problem

TOPIC = {"name": "orders", "partitions": 1, "state": "in sync", "tone": "good", "in_rate": 0}
COUNTS = dict.fromkeys(["live_brokers", "brokers", "topic_count", "partition_count", "ailing_count", "match_count"], 1)


def summary_of(topics):
    return b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"user": "a", "region": "", "topics": topics} | COUNTS).encode()


async def summarize(answer):
    async def attend(reader, writer):
        with closing(writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(answer)

    async with await asyncio.start_server(attend, "127.0.0.1", 0) as server:
        peers = Peers(SimpleNamespace(console_clusters=f"east=http://127.0.0.1:{server.sockets[0].getsockname()[1]}"))
        return await peers.summarize("east", "", "")


async def test_a_full_answer_is_taken():
    assert len((await summarize(summary_of([TOPIC] * MAX_TOPICS))).topics) == MAX_TOPICS


@pytest.mark.parametrize(
    "answer",
    [
        summary_of([TOPIC] * (MAX_TOPICS + 1)),
        summary_of([TOPIC | {"name": "../logout"}]),
        b"HTTP/1.0 302 Found\r\nLocation: /api/summary\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\nxyz\r\n",
        b"HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\nnot so",
        b"\0\0\0\1",
    ],
    ids=["too many topics", "a path for a name", "a redirect", "a broken chunk", "broken compression", "no HTTP"],
)
async def test_any_other_answer_is_that_clusters_problem(answer):
    with pytest.raises(Problem) as raised:
        await summarize(answer)

    assert raised.value.status == 502
