"""The TOML file in which an operator declares a pipeline. Relative paths in it start from its own folder."""

import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from headrace_core.dotted import as_text
from headrace_core.fixed_settings import MAX_PARTITIONS_PER_REQUEST
from headrace_core.metadata.names import TOPIC_NAME_RULE, is_legal_topic_name
from headrace_core.pipeline.errors import PipelineFailed
from headrace_core.pipeline.tiers import Tier


def _check_name(name: str) -> str:
    if not is_legal_topic_name(name):
        raise ValueError(TOPIC_NAME_RULE.replace("A topic's name", "a name").removesuffix("."))
    return name


def _from_own_folder(place: str, info: ValidationInfo) -> str:
    return place if "://" in place else str(Path(str(info.context), place))


def _flattened(table: object) -> object:
    """TOML reads `retention.ms = 5` as a table within a table."""

    def entries(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
        for key, value in table.items():
            yield from (
                entries(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, as_text(value))]
            )

    return dict(entries(table, "")) if isinstance(table, dict) else table


_Name = Annotated[str, AfterValidator(_check_name)]
_Text = Annotated[str, Field(min_length=1)]
_Place = Annotated[_Text, AfterValidator(_from_own_folder)]
_Settings = Annotated[dict[str, str], BeforeValidator(_flattened)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Cluster(_Table):
    bootstrap: _Text
    standby: str | None = None
    capacity_hook: list[str] = []
    client: _Settings = {}
    """For librdkafka. Like `connector` and the hook, it never leaves this file."""
    connector: _Settings = {}
    """For the Java client in Spark's connector."""


class Topic(_Table):
    cluster: str
    tier: Tier = Tier.LOSSLESS
    partitions: Annotated[int, Field(ge=1, le=MAX_PARTITIONS_PER_REQUEST)] = 1
    config: _Settings = {}


class Route(_Table):
    source: str = Field(alias="from")
    fields: _Text
    where: _Text = "true"
    select: Annotated[list[_Text], Field(min_length=1)] = ["*"]
    to_topic: str | None = None
    to_parquet: _Place | None = None
    drop_repeats_within: _Text | None = None
    order_by_time: bool = False

    @model_validator(mode="after")
    def _check_sink(self) -> Self:
        if (self.to_topic is None) == (self.to_parquet is None):
            raise ValueError("it needs either 'to_topic' or 'to_parquet'")
        return self


class Declaration(_Table):
    store: _Place = Field("pipeline-state", validate_default=True)
    store_options: str = ""
    checkpoints: _Place = Field("pipeline-checkpoints", validate_default=True)
    batch_seconds: Annotated[float, Field(gt=0, le=86_400)] = 5
    dead_letters: str | None = None
    clusters: dict[_Name, Cluster]
    topics: dict[_Name, Topic] = {}
    routes: dict[_Name, Route] = {}

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name, cluster in self.clusters.items():
            _require(f"clusters.{name}.standby", cluster.standby, self.clusters.keys() - {name}, "other cluster")
        for name, topic in self.topics.items():
            _require(f"topics.{name}.cluster", topic.cluster, set(self.clusters), "cluster")
        for name, route in self.routes.items():
            _require(f"routes.{name}.from", route.source, set(self.topics), "topic")
            _require(f"routes.{name}.to_topic", route.to_topic, self.topics.keys() - {route.source}, "other topic")
        if self.routes and self.dead_letters is None:
            raise ValueError("routes need 'dead_letters', the topic for events that they cannot parse")
        sources = {each.source for each in self.routes.values()}
        _require("dead_letters", self.dead_letters, self.topics.keys() - sources, "topic without a route")
        return self


def load_declaration(path: Path) -> Declaration:
    """Raises `PipelineFailed`."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Declaration.model_validate(content, context=path.absolute().parent)
    except OSError as error:
        raise PipelineFailed(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PipelineFailed(f"Cannot read {path}: it is not saved as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise PipelineFailed(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")  # A typo is missing too.
        key = ".".join(str(each) for each in problem["loc"] if each != "[key]")
        reason = "there is no such key" if problem["type"] == "extra_forbidden" else problem["msg"]
        reason = reason.removeprefix("Value error, ")
        raise PipelineFailed(f"{path}: {key and f'{key}: '}{reason[0].lower()}{reason[1:]}.") from None


def _require(key: str, name: str | None, declared: set[str], kind: str) -> None:
    if name is not None and name not in declared:
        hint = "".join(f"; the nearest is {each!r}" for each in get_close_matches(name, declared, n=1))
        raise ValueError(f"{key}: there is no {kind} called {name!r}{hint}")
