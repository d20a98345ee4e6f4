"""Several clusters side by side, and a search for topics across them."""

import asyncio
from typing import NamedTuple

import msgspec
from aiohttp import web

from headrace_core.tasks import in_turns
from operations.console.census import PER_TURN
from operations.console.pages.topics import list_topics
from operations.console.peers import MAX_TOPICS, Summary, TopicSummary
from operations.console.problems import Problem
from operations.console.tables import Column, has_all, needles_of, tabulate
from operations.console.visit import Visit

_COLUMNS = [
    Column("Topic", "topic.name"),
    Column("Cluster", "cluster.name"),
    Column("State", "topic.state"),
    Column("Partitions", "topic.partitions", is_number=True),
    Column("Produced", "topic.in_rate", is_number=True),
]


class Cluster(NamedTuple):
    name: str
    url: str
    """Empty for this one."""
    summary: Summary | None
    problem: Problem | None = None


class Match(NamedTuple):
    cluster: Cluster
    topic: TopicSummary


async def show(visit: Visit) -> web.Response:
    own = Cluster(visit.console.settings.console_cluster_name, "", await _summarize(visit))
    clusters = [own, *await asyncio.gather(*(_ask(visit, *each) for each in visit.console.peers.urls.items()))]
    matches = [Match(cluster, each) for cluster in clusters if cluster.summary for each in cluster.summary.topics]
    table = await tabulate(visit, matches, _COLUMNS, lambda each: each.topic.name, "topic.name")
    is_cut = any(each.summary and each.summary.match_count > MAX_TOPICS for each in clusters)
    return visit.render("clusters", clusters=clusters, matches=table, most=MAX_TOPICS if is_cut else 0)


async def tell_peer(visit: Visit) -> web.Response:
    return web.Response(body=msgspec.json.encode(await _summarize(visit)), content_type="application/json")


async def _ask(visit: Visit, name: str, url: str) -> Cluster:
    """Without a login there, it takes the user for this process. Only an operator may borrow that place."""
    key = visit.session.peer_keys.get(name, "")
    try:
        if not (key or visit.viewer.is_operator):
            raise Problem(401, "It needs a login.")
        return Cluster(name, url, await visit.console.peers.summarize(name, key, visit.text("q")))
    except Problem as problem:
        return Cluster(name, url, None, problem)


async def _summarize(visit: Visit) -> Summary:
    report, census = await visit.sources.report(), await visit.console.census()
    rows, needles = await list_topics(visit, census, report), needles_of(visit.text("q"))
    matching = [row async for row in in_turns(rows, PER_TURN) if has_all(row.name.lower(), needles)]
    return Summary(
        user=visit.viewer.name,
        region=visit.console.settings.cluster_region,
        live_brokers=len(census.image.live_brokers()),
        brokers=sum(node.is_broker for node in census.image.nodes.values()),
        topic_count=len(rows),
        partition_count=sum(row.partitions for row in rows),
        ailing_count=sum(row.condition.is_ailing for row in rows),
        match_count=len(matching),
        topics=[
            TopicSummary(row.name, row.partitions, row.state, row.condition.tone, row.in_rate)
            for row in matching[:MAX_TOPICS]
        ],
    )
