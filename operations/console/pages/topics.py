"""The topics, and one topic's partitions and settings."""

import asyncio
from collections import Counter
from typing import NamedTuple

from aiohttp import web

from headrace_core.dotted import as_text, dotted
from headrace_core.generated.data_plane_pb2 import Landmark
from headrace_core.generated.operations_pb2 import Flow, ReportResponse
from headrace_core.security.acls import Operation, Resource
from headrace_core.tasks import in_turns
from headrace_core.topic_config import TopicConfig
from operations.console.census import PER_TURN, Census, Condition
from operations.console.charts import chart_both_ways
from operations.console.pages.partitions import catch_up_on_history, rows_of, tabulate_partitions
from operations.console.pages.traffic import present_rates, visible_topics
from operations.console.tables import Column, tabulate
from operations.console.visit import Visit

_TOPICS = [
    Column("Topic", "name"),
    Column("State", "condition"),
    Column("Partitions", "partitions", is_number=True),
    Column("Replicas", "replication_factor", is_number=True),
    Column("Produced", "in_rate", is_number=True),
    Column("Consumed", "out_rate", is_number=True),
    Column("Unconsumed", "unconsumed", is_number=True),
]
_SETTINGS = [Column("Setting", "name"), Column("Value", "value"), Column("Set for", "scope")]


class TopicRow(NamedTuple):
    name: str
    condition: Condition
    """That of its worst partition."""
    affected: int
    partitions: int
    replication_factor: int
    in_rate: float
    out_rate: float
    unconsumed: int

    @property
    def state(self) -> str:
        is_partial = self.affected < self.partitions
        return (
            f"{self.affected:,} of {self.partitions:,} {self.condition.words}" if is_partial else self.condition.words
        )


class Setting(NamedTuple):
    name: str
    value: str
    scope: str


async def show_all(visit: Visit) -> web.Response:
    report = await visit.sources.report()
    rows = await list_topics(visit, await visit.console.census(), report)
    table = await tabulate(visit, rows, _TOPICS, lambda row: f"{row.name} {row.condition.words}", "name")
    return visit.render("topics", topics=table)


async def list_topics(visit: Visit, census: Census, report: ReportResponse) -> list[TopicRow]:
    topics, rows = await visible_topics(visit, census), []
    rates, idle = (
        present_rates(report, topics),
        Flow(in_rate=-1, out_rate=-1) if visit.sources.lacks_monitor else Flow(),
    )
    unconsumed = Counter(each.topic_id for each in report.unconsumed)
    async for topic in in_turns(topics, PER_TURN):
        conditions, flow = census.conditions[topic.id], rates.get(topic.id, idle)
        worst, factor = min(conditions), topic.partitions[0].replication_factor
        counts = conditions.count(worst), len(conditions), factor
        rows.append(TopicRow(topic.name, worst, *counts, flow.in_rate, flow.out_rate, unconsumed[topic.id]))
    return rows


async def show(visit: Visit) -> web.Response:
    report, _ = await asyncio.gather(
        visit.sources.report(charted_topic_ids=[visit.topic().id]), catch_up_on_history(visit)
    )
    while (census := await visit.console.census()).image.topics.get((topic := visit.topic()).id) is None:
        pass  # It was created again while the census was taken.
    topic = census.image.topics[topic.id]
    table = await tabulate_partitions(visit, rows_of(visit, census, [topic]), is_of_one_topic=True)
    keys = [(topic.id, each.number) for each in table.rows]
    starts, ends = await asyncio.gather(
        visit.sources.offsets(keys, Landmark.LANDMARK_EARLIEST), visit.sources.offsets(keys)
    )
    flows = {topic.name: [flow for each in report.topics if each.topic_id == topic.id for flow in each.flows]}
    return visit.render(
        "topic",
        topic=topic,
        conditions=Counter(census.conditions[topic.id]),
        charts=[] if visit.sources.lacks_monitor else chart_both_ways(flows, "Produced", "Consumed"),
        partitions=table,
        offsets={
            index: (starts[topic_id, index], end)
            for (topic_id, index), end in ends.items()
            if (topic_id, index) in starts
        },
        unconsumed={each.partition for each in report.unconsumed if each.topic_id == topic.id},
    )


async def show_settings(visit: Visit) -> web.Response:
    topic = visit.topic()
    visit.viewer.require(Operation.DESCRIBE_CONFIGS, Resource.TOPIC, topic.name)
    config, given = visit.console.configs.of_topic(visit.image, topic.overrides), dict(topic.overrides)
    rows = [
        Setting(dotted(name), as_text(getattr(config, name)), "this topic" if dotted(name) in given else "all topics")
        for name in sorted(TopicConfig.model_fields)
    ]
    return visit.render("settings", topic=topic, settings=await tabulate(visit, rows, _SETTINGS, " ".join, "-scope"))
