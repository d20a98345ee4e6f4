"""The brokers and the other processes, who follows whom, and what one broker holds."""

import asyncio
from typing import NamedTuple

from aiohttp import web

from headrace_core.generated.operations_pb2 import BrokerVitals, Flow, ReportResponse
from headrace_core.metadata.image import Node
from operations.console.census import Census, state_of
from operations.console.charts import chart_both_ways
from operations.console.pages.partitions import catch_up_on_history, rows_of, tabulate_partitions
from operations.console.problems import Problem
from operations.console.tables import Column, tabulate
from operations.console.visit import Visit, parse_number

_UNKNOWN = BrokerVitals(delay_s=-1, busy_share=-1, log_bytes=-1, free_bytes=-1)
_PLACE = [Column("State", "state"), Column("Rack", "node.rack"), Column("Host", "node.address")]
_BROKERS = [
    Column("Broker", "node.id"),
    *_PLACE,
    Column("Leads", "leaders", is_number=True),
    Column("Replicas", "replicas", is_number=True),
    Column("In", "flow.in_rate", is_number=True),
    Column("Out", "flow.out_rate", is_number=True),
    Column("Logs", "vitals.log_bytes", is_number=True),
    Column("Busy", "vitals.busy_share", is_number=True),
    Column("Delay", "vitals.delay_s", is_number=True),
]
_OTHERS = [Column("Node", "node.id"), *_PLACE, Column("Roles", "node.roles")]


class NodeRow(NamedTuple):
    node: Node
    state: str
    tone: str
    leaders: int
    replicas: int
    vitals: BrokerVitals
    flow: Flow


async def show_all(visit: Visit) -> web.Response:
    visit.viewer.require_operator()
    report, census = await visit.sources.report(), await visit.console.census()
    rows = _rows_of(census, report)
    brokers = await tabulate(visit, [each for each in rows if each.node.is_broker], _BROKERS, _words_of, "node.id")
    others = await tabulate(visit, [each for each in rows if not each.node.is_broker], _OTHERS, _words_of, name="n")
    ids = sorted(each.node.id for each in brokers.rows)
    most = max(census.follows.values(), default=1)
    return visit.render("brokers", brokers=brokers, others=others, ids=ids, census=census, most=most)


async def show(visit: Visit) -> web.Response:
    visit.viewer.require_operator()
    broker_id = parse_number("broker", visit.request.match_info["broker"])
    report, _ = await asyncio.gather(visit.sources.report(charts_brokers=True), catch_up_on_history(visit))
    census = await visit.console.census()
    own = next((each for each in _rows_of(census, report) if each.node.id == broker_id and each.node.is_broker), None)
    if own is None:
        raise Problem(404, f"There is no broker {broker_id}.")
    rows = rows_of(visit, census, filter(visit.viewer.sees_partitions_of, census.topics))
    table = await tabulate_partitions(visit, (each for each in rows if broker_id in each.partition.replicas), False)
    charts = chart_both_ways({f"broker {broker_id}": own.vitals.flows}, "In", "Out")
    return visit.render("broker", broker=own, charts=charts, partitions=table)


def _rows_of(census: Census, report: ReportResponse) -> list[NodeRow]:
    rows, found = [], {each.broker_id: each for each in report.brokers}
    for node_id, node in sorted(census.image.nodes.items()):
        vitals = found.get(node_id, _UNKNOWN)
        flow = vitals.flows[-1] if vitals.flows else Flow(in_rate=-1, out_rate=-1)
        rows.append(NodeRow(node, *state_of(node), census.leaders[node_id], census.replicas[node_id], vitals, flow))
    return rows


def _words_of(row: NodeRow) -> str:
    return f"{row.node.id} {row.state} {row.node.rack} {row.node.address} {' '.join(row.node.roles)}"
