"""What `headrace group status` says. It is the monitor that judges a group."""

from headrace.cli.tables import LAG_S, Column, print_table, yes_or_no
from headrace.clients.cluster import ClusterClient, topic_name
from headrace.clients.monitor import ask
from headrace.errors import CommandFailed
from headrace_core.enum_names import in_words
from headrace_core.generated.operations_pb2 import ReportRequest, Trend
from headrace_core.rpc.methods import REPORT

_OF_PARTITIONS = (
    *("Topic", "Partition", "Status", "Committed", "End", "Lag"),
    *(LAG_S, Column("Unowned", "unowned", yes_or_no)),
)


async def print_groups(client: ClusterClient, group_id: str | None) -> None:
    report = await ask(client, REPORT, ReportRequest(detailed_group_id=group_id))
    own = [each for each in report.groups if each.tenant == client.caller.tenant and group_id in (None, each.group_id)]
    if group_id is not None and not own:
        raise CommandFailed(f"The monitor has seen no group {group_id!r}.")
    rows = [(each.group_id, in_words(Trend, each.trend), each.lag_records, each.lag_s, each.unowned) for each in own]
    print_table("groups", ("Group", "Status", "Lag", LAG_S, "Unowned"), sorted(rows))
    if group_id is not None:
        partitions = [
            (
                *(
                    topic_name(client.image, each.topic_id).rpartition("/")[2],
                    each.partition,
                    in_words(Trend, each.trend),
                ),
                each.committed_offset if each.committed_offset >= 0 else None,
                *(each.end_offset, each.lag_records, each.lag_s, each.is_unowned),
            )
            for each in own[0].partitions
        ]
        print_table("partitions", _OF_PARTITIONS, sorted(partitions), is_extra=True)
