"""Charts of what flows through the busiest topics and brokers."""

import heapq
from collections.abc import Mapping, Sequence

from aiohttp import web

from headrace_core.generated.operations_pb2 import Flow, ReportResponse
from headrace_core.metadata.image import Topic
from headrace_core.tasks import in_turns
from operations.console.census import PER_TURN, Census
from operations.console.charts import MAX_SERIES, Chart, chart_both_ways
from operations.console.visit import Visit


async def show(visit: Visit) -> web.Response:
    viewer, search = visit.viewer, visit.text("q").lower()
    report = await visit.sources.report(charts_brokers=viewer.is_operator)
    topics = await visible_topics(visit, await visit.console.census())
    topics = [each for each in topics if search in each.name.lower()]
    by_topic = await chart_topics(visit, topics, present_rates(report, topics))
    busiest = heapq.nlargest(MAX_SERIES, report.brokers, key=lambda each: sum(map(_sum_of, each.flows[-1:])))
    flows = {f"broker {each.broker_id}": each.flows for each in sorted(busiest, key=lambda each: each.broker_id)}
    by_broker = chart_both_ways(flows, "Into brokers", "Out of brokers") if viewer.is_operator else []
    return visit.render("traffic", by_topic=by_topic, by_broker=by_broker, most=MAX_SERIES)


async def visible_topics(visit: Visit, census: Census) -> list[Topic]:
    return [topic async for topic in in_turns(census.topics, PER_TURN) if visit.viewer.sees(topic)]


def present_rates(report: ReportResponse, topics: Sequence[Topic]) -> dict[bytes, Flow]:
    """By topic id, of those topics that have any traffic."""
    wanted = {each.id for each in topics}
    return {each.topic_id: each.flows[-1] for each in report.topics if each.flows and each.topic_id in wanted}


async def chart_topics(visit: Visit, topics: Sequence[Topic], rates: Mapping[bytes, Flow]) -> list[Chart]:
    """Of the busiest, in the order of their names, so that each keeps its colour."""
    busiest = heapq.nlargest(MAX_SERIES, topics, key=lambda each: _sum_of(rates[each.id]) if each.id in rates else 0)
    names = {each.id: each.name for each in busiest}
    report = await visit.sources.report(charted_topic_ids=names) if names and not visit.sources.lacks_monitor else None
    flows = {names[each.topic_id]: each.flows for each in (report.topics if report else []) if each.topic_id in names}
    flows = {name: own for name, own in flows.items() if any(map(_sum_of, own))} or flows
    return chart_both_ways(dict(sorted(flows.items())), "Produced", "Consumed")


def _sum_of(flow: Flow) -> float:
    return flow.in_rate + flow.out_rate
