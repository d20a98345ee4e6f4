"""The cluster's health: all of it for an operator, and that of their own topics for anybody else."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping

from aiohttp import web

from headrace_core.generated.controller_pb2 import DescribeQuorumResponse
from headrace_core.generated.operations_pb2 import ReportResponse, Trend
from headrace_core.metadata.image import MetadataImage
from headrace_core.security.acls import Operation, Resource
from headrace_core.tasks import in_turns
from operations.console.census import PER_TURN, Condition
from operations.console.pages.lags import seen_whole
from operations.console.pages.partitions import catch_up_on_history, rows_of, tabulate_partitions
from operations.console.pages.traffic import chart_topics, present_rates, visible_topics
from operations.console.tables import Column, tabulate
from operations.console.visit import Visit

_SILENT_AFTER_MS = 1000
_CANARY = [
    Column("Path", "role"),
    Column("Failed", "failures", is_number=True),
    Column("Median", "median_s", is_number=True),
    Column("Slowest", "slowest_s", is_number=True),
    Column("Lost", "lost", is_number=True),
]


async def show(visit: Visit) -> web.Response:
    viewer = visit.viewer
    report, quorum, _ = await asyncio.gather(
        visit.sources.report(), visit.sources.quorum() if viewer.is_operator else _nothing(), catch_up_on_history(visit)
    )
    census = await visit.console.census()
    topics, own, ailing = await visible_topics(visit, census), Counter[Condition](), []
    async for topic in in_turns(census.topics, PER_TURN):
        conditions = census.conditions[topic.id]
        if viewer.sees(topic):
            own.update(conditions)
        if min(conditions).is_ailing and viewer.sees_partitions_of(topic):
            ailing.append(topic)
    findings = list(_of_nodes(census.image, quorum, report)) if viewer.is_operator else []
    findings += _of_partitions(census.totals if viewer.is_operator else own)
    rates, rows = (
        present_rates(report, topics),
        (each for each in rows_of(visit, census, ailing) if each.condition.is_ailing),
    )
    groups = [
        each
        for each in report.groups
        if each.tenant == viewer.tenant and viewer.may(Operation.DESCRIBE, Resource.GROUP, each.group_id)
    ]
    if groups and len(topics) < sum(each.tenant == viewer.tenant for each in census.topics):
        groups = await seen_whole(visit, groups)
    paths = report.canary if viewer.is_operator else []
    return visit.render(
        "overview",
        findings=sorted(findings),
        brokers=[node for node in census.image.nodes.values() if node.is_broker],
        topic_count=len(topics),
        partition_count=own.total(),
        all_partition_count=census.totals.total() if viewer.is_operator else 0,
        report=report,
        rates=rates.values(),
        group_count=len(groups),
        troubled_count=sum(each.trend > Trend.TREND_OK for each in groups),
        charts=await chart_topics(visit, topics, rates),
        ailing=await tabulate_partitions(visit, rows, is_of_one_topic=False, page_size=10),
        canary=await tabulate(
            visit, paths, _CANARY, lambda each: f"{each.role} {each.node_id}", name="c", page_size=10
        ),
        quorum=quorum,
    )


async def _nothing() -> None:
    return None


def _of_nodes(
    image: MetadataImage, quorum: DescribeQuorumResponse | None, report: ReportResponse
) -> Iterator[tuple[str, str]]:
    """Each with its tone."""
    if quorum is None:
        yield "bad", "The quorum has no leader within reach, so what is shown may be out of date."
    for voter in [] if quorum is None else [each for each in quorum.voters if each.id != quorum.leader_id]:
        if voter.silent_ms > _SILENT_AFTER_MS or not voter.last_index:
            yield "warn", f"Voter {voter.id} does not answer."
    for _, node in sorted(image.nodes.items()):
        name = f"{'Broker' if node.is_broker else 'Node'} {node.id}"
        if node.fenced:
            yield "warn", f"{name} at {node.address} is down."
        elif node.disk_failed:
            yield "bad", f"{name} cannot write to its disk."
        elif node.demoted:
            yield "warn", f"{name} is slow, and has been demoted."
    if lost := sum(each.lost for each in report.canary if each.role == "data-plane"):
        yield "bad", f"The canary has lost {lost:,} acknowledged record(s)."


def _of_partitions(counts: Mapping[Condition, int]) -> Iterator[tuple[str, str]]:
    for condition, count in sorted(counts.items()):
        if condition.is_ailing:
            yield condition.tone, f"{count:,} {'partition is' if count == 1 else 'partitions are'} {condition.words}."
