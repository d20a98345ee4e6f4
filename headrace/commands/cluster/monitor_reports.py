"""What `headrace cluster monitor` and `capacity` say."""

from collections import defaultdict

from headrace.cli.output import say
from headrace.cli.tables import Column, in_megabytes, in_milliseconds, print_table, yes_or_no
from headrace.cli.terminal import progress
from headrace.clients.cluster import ClusterClient, topic_name
from headrace.clients.monitor import ask, report_with_capacity
from headrace_core.generated.operations_pb2 import BrokerVitals, CanaryPath, Flow, ReportRequest
from headrace_core.metadata.image import MetadataImage
from headrace_core.printable import printable
from headrace_core.rpc.methods import REPORT

_OF_THE_CANARY = (
    Column("Canary", "role"),
    *("Node", "Probes"),
    Column("Available", "availability", "{:.1%}".format),
    Column("Median", "median_s", in_milliseconds),
    Column("Slowest", "slowest_s", in_milliseconds),
    "Lost",
)
_OF_BROKERS = (
    "Broker",
    Column("Delay", "delay_s", in_milliseconds),
    Column("Demoted", "demoted", yes_or_no),
    Column("Busy", "busy_share", "{:.0%}".format),
    Column("In", "in_bytes_per_s", lambda rate: f"{rate / 1e6:.2f} MB/s"),
    Column("Out", "out_bytes_per_s", lambda rate: f"{rate / 1e6:.2f} MB/s"),
    Column("Logs", "log_bytes", in_megabytes),
    Column("Free", "free_bytes", lambda size: f"{size / 1e9:.1f} GB"),
)


async def print_monitor(client: ClusterClient) -> None:
    report, image = await ask(client, REPORT, ReportRequest()), client.image
    say(f"The monitor runs on node {report.node_id}.\n", node=report.node_id)
    print_table("canary", _OF_THE_CANARY, map(_canary_row, report.canary))
    brokers = [_broker_row(image, each) for each in sorted(report.brokers, key=lambda each: each.broker_id)]
    print_table("brokers", _OF_BROKERS, brokers, is_extra=True)
    unconsumed = defaultdict(list)
    for each in sorted(report.unconsumed, key=lambda each: each.partition):
        unconsumed[topic_name(image, each.topic_id)].append(each.partition)
    print_table("unconsumed", (Column("Unconsumed", "topic"), "Partitions"), sorted(unconsumed.items()), is_extra=True)


async def print_capacity(client: ClusterClient) -> None:
    with progress("Waiting for the monitor's first measurements"):
        report = await report_with_capacity(client)
    found = report.capacity
    region = f"Region: {printable(report.region)}; headroom" if report.region else "Headroom"
    words = f"{region}: {found.headroom:.0%}; scarcest: {found.scarcest}\n"
    say(words, region=report.region or None, headroom=found.headroom, scarcest=found.scarcest)
    rows = ("data-plane", found.brokers, found.brokers_needed), ("gateway", found.gateways, found.gateways_needed)
    print_table("roles", ("Role", "Nodes", "Needed"), rows)


def _canary_row(path: CanaryPath) -> tuple[object, ...]:
    answered = path.probes - path.failures
    latencies_s = (path.median_s, path.slowest_s) if answered else (None, None)
    return (
        path.role,
        path.node_id,
        path.probes,
        answered / path.probes if path.probes else None,
        *latencies_s,
        path.lost,
    )


def _broker_row(image: MetadataImage, vitals: BrokerVitals) -> tuple[object, ...]:
    is_demoted = (node := image.nodes.get(vitals.broker_id)) is not None and node.demoted
    flow = vitals.flows[-1] if vitals.flows else Flow()
    use = vitals.busy_share, flow.in_rate, flow.out_rate, vitals.log_bytes, vitals.free_bytes
    return vitals.broker_id, vitals.delay_s, is_demoted, *use
