"""Models whose fields people write with dots, as Kafka does: the field `segment_bytes` is `segment.bytes`."""

import re
from collections.abc import Callable
from difflib import get_close_matches

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1
_SYNTAX: dict[object, tuple[str, str]] = {
    int: ("[+-]?[0-9]+", "it is a whole number"),
    float: ("[^_]+", "it is a number"),
    bool: ("(?i)true|false", "it is true or false"),
}


def dotted(field_name: str) -> str:
    return field_name.replace("_", ".")


def split_list(text: str) -> list[str]:
    """The distinct items of a setting that is a list."""
    return list(dict.fromkeys(item.strip() for item in text.split(","))) if text.strip() else []


def as_text(value: object) -> str:
    if isinstance(value, float):
        return str(value).replace("e+", "E")
    return str(value).lower() if isinstance(value, bool) else str(value)


class DottedModel(BaseModel):
    # Most of these models are only parts of `Settings`, and a validator for each would slow every start.
    model_config = ConfigDict(alias_generator=dotted, extra="forbid", frozen=True, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_kafka_does(cls, value: object, info: ValidationInfo) -> object:
        """pydantic alone would take `1_0` for a number and `yes` for true."""
        if not isinstance(value, str):
            return value
        pattern, rule = _SYNTAX.get(cls.model_fields[str(info.field_name)].annotation, ("(?s).*", ""))
        if not re.fullmatch(pattern, value.strip()):
            raise ValueError(rule)
        return value.strip()


def explain(error: ValidationError, model: type[BaseModel], noun: str) -> str:
    """One sentence about the first bad value, which names the nearest valid key for an unknown one."""
    problem = error.errors()[0]
    reason = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return reason
    key = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        (nearest,) = get_close_matches(key[:100], map(dotted, model.model_fields), n=1, cutoff=0)
        return f"Headrace has no {noun} {key[:100]!r}; the nearest is {nearest!r}."
    return f"The {noun} {key!r} cannot be {problem['input']!r:.100}: {reason[0].lower()}{reason[1:]}."


def parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)
