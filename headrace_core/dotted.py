"""Models whose fields people write with dots, as Kafka does: the field `segment_bytes` is `segment.bytes`."""

from difflib import get_close_matches

from pydantic import BaseModel, ConfigDict, ValidationError

INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1


def dotted(field_name: str) -> str:
    return field_name.replace("_", ".")


def split_list(text: str) -> list[str]:
    """The distinct items of a setting that is a list."""
    return list(dict.fromkeys(item.strip() for item in text.split(","))) if text.strip() else []


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class DottedModel(BaseModel):
    model_config = ConfigDict(alias_generator=dotted, extra="forbid", frozen=True)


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
