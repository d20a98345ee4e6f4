"""Turns what each version does with a field into the fewest tests of `version`."""

from itertools import groupby

from scripts.codec.schema import Field, Layout, Struct


def branches(struct: Struct, field: Field, *, tagged: bool) -> list[tuple[str, Layout]]:
    """The field's tagged or its untagged layouts, each with the condition under which it applies.

    The conditions exclude each other. One that is empty always holds.
    """
    versions = sorted(struct.versions)
    found = []
    for layout, run in groupby(versions, field.layouts.get):
        first, *rest = run
        if layout is not None and (layout.tag is not None) == tagged:
            found.append((_condition(first, rest[-1] if rest else first, versions), layout))
    return found


def tagged_branches(struct: Struct) -> list[tuple[Field, str, Layout]]:
    """All the tagged fields of a struct in rising order of tag, as the wire format demands."""
    found = [(field, *branch) for field in struct.fields.values() for branch in branches(struct, field, tagged=True)]
    return sorted(found, key=lambda branch: branch[2].tag or 0)


def both(first: str, second: str) -> str:
    return " and ".join(condition for condition in (first, second) if condition)


def indent(lines: list[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def _condition(first: int, last: int, versions: list[int]) -> str:
    if last == versions[-1]:
        return "" if first == versions[0] else f"version >= {first}"
    if first == versions[0]:
        return f"version <= {last}"
    return f"version == {first}" if first == last else f"{first} <= version <= {last}"
