"""The settings of the role `operations`. docs/operations.md explains them."""

import re
import shlex
from typing import Annotated

from pydantic import Field

from headrace_core.dotted import INT32_MAX, INT64_MAX, DottedModel, parsed_by, split_list
from headrace_core.net.addresses import HOST_PATTERN, split_address

_Positive = Annotated[int, Field(ge=1, le=INT32_MAX)]
_Count = Annotated[int, Field(ge=0, le=INT32_MAX)]
_NAMED_CONSOLE = re.compile(rf"(?P<name>[\w.-]{{1,100}})=(?P<url>https?://{HOST_PATTERN}(:[0-9]{{1,5}})?)/?")


def parse_consoles(text: str) -> dict[str, str]:
    """By name, each one's URL."""
    found = [match for each in split_list(text) if (match := _NAMED_CONSOLE.fullmatch(each))]
    if len(consoles := {each["name"]: each["url"] for each in found}) < len(split_list(text)):
        raise ValueError("it takes NAME=http://HOST:PORT or NAME=https://HOST:PORT, with commas and each name once")
    return consoles


class FixedOperationsSettings(DottedModel):
    cluster_region: Annotated[str, Field(max_length=255)] = Field("", description="Where the cluster is, by any name.")
    monitor_enable: bool = Field(
        True, description="Without it, `operations` neither [watches](operations.md) nor steers."
    )
    monitor_interval_ms: Annotated[int, Field(ge=10, le=60_000)] = Field(
        1000, description="Time between two probes of each node. Traffic and groups are surveyed after every fifth."
    )
    console_listener: Annotated[str, parsed_by(lambda text: text and split_address(text))] = Field(
        "", description="Where `operations` serves the [console](console.md), as `HOST:PORT`. By default it does not."
    )
    console_hosts: str = Field(
        "", description="A list of the names by which it is reached without TLS, besides `localhost` and addresses."
    )
    console_cluster_name: Annotated[str, Field(max_length=100)] = Field(
        "local", description="What the console calls its own cluster."
    )
    console_clusters: Annotated[str, parsed_by(parse_consoles)] = Field(
        "", description="A list of [other clusters' consoles](console.md#several-clusters), each as `NAME=URL`."
    )
    capacity_hook: Annotated[str, parsed_by(shlex.split)] = Field(
        "", description="A program and its arguments, which is run to [add and remove nodes](operations.md#capacity)."
    )


class LiveOperationsSettings(DottedModel):
    monitor_window_ms: _Positive = Field(30_000, description="The time over which a group's trend is judged.")
    monitor_demotion_enable: bool = Field(True, description="Take the leaderships from a broker that is an outlier.")
    monitor_outlier_min_delay_ms: _Positive = Field(100, description="A broker that is faster is never an outlier.")
    balancer_enable: bool = Field(False, description="Keep the brokers [even](operations.md#the-balancer) unasked.")
    balancer_tolerance: Annotated[float, Field(ge=0.01, le=10)] = Field(
        0.1, description="Two brokers count as even unless they differ by more than this share of the mean."
    )
    balancer_max_moves: _Positive = Field(10, description="The replicas that it moves at once.")
    balancer_throttle_bytes_per_second: Annotated[int, Field(ge=1, le=INT64_MAX >> 1)] = Field(
        20 << 20, description="What a leader copies for those moves, beyond what is being written to them."
    )
    capacity_headroom: Annotated[float, Field(ge=0, le=0.9)] = Field(
        0.3, description="The share of each resource that is to stay free."
    )
    capacity_grow_after_ms: _Positive = Field(60_000, description="More nodes are needed once use was high this long.")
    capacity_shrink_after_ms: _Positive = Field(900_000, description="And fewer once it was low this long.")
    capacity_min_brokers: _Count = Field(0, description="The fewest that are asked for. With 0, `cluster.brokers`.")
    capacity_max_brokers: _Positive = Field(INT32_MAX, description="The most that are asked for.")
    capacity_min_gateways: _Count = Field(0, description="Likewise. With 0, two, or one for a single broker.")
    capacity_max_gateways: _Positive = Field(INT32_MAX, description="Likewise.")
