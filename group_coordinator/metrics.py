"""The metrics of the shards that one coordinator has loaded. Lag takes a call to each broker that leads."""

from collections import Counter
from collections.abc import Iterable

from group_coordinator.groups import Groups
from headrace_core.broker.ends import find_ends
from headrace_core.coordinator.machine import Machine
from headrace_core.services import Services
from headrace_core.telemetry import metrics

_MAX_LAG_SERIES = 1000


async def read_groups(machines: Iterable[Machine], services: Services) -> list[metrics.Reading]:
    groups = [group for machine in machines if isinstance(machine, Groups) for group in machine.groups()]
    keys = {key for group in groups for key in group.offsets.committed}
    ends = await find_ends(keys, services.view.image, services.brokers)
    lags: Counter[tuple[str, str, str]] = Counter()
    for group in groups:
        for key, committed in group.offsets.committed.items():
            # A client may commit any number. A negative one means none, and could take the lag past OTLP's 64 bits.
            if committed.offset >= 0 and key in ends and (topic := services.view.image.topics.get(key[0])) is not None:
                lags[group.tenant, group.id[: metrics.MAX_LABEL_CHARACTERS], topic.name] += max(
                    0, ends[key] - committed.offset
                )
    return [
        metrics.GROUPS(len(groups)),
        *(
            metrics.GROUP_LAG(lag, tenant=tenant, group=group_id, topic=topic_name)
            for (tenant, group_id, topic_name), lag in lags.most_common(_MAX_LAG_SERIES)
        ),
    ]
