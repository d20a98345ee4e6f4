"""Rules that turn the name in a certificate, a Kerberos name or an address into a user's name, in Kafka's syntax."""

import re
from collections.abc import Callable, Iterator

Rule = Callable[[str], str | None]
"""Gives None for a name that it does not match."""

_PART = r"(?:\\.|[^\\/])*"
_PLAIN_RULE = re.compile(
    rf"\s*(?:DEFAULT|RULE:(?P<pattern>{_PART})/(?P<replacement>{_PART})/(?P<case>[LU]?))\s*(?:,|$)"
)
_KERBEROS_RULE = re.compile(
    r"\s*(?:DEFAULT|RULE:\[(?P<count>[0-9]):(?P<format>[^\]]*)\](?:\((?P<filter>[^)]*)\))?"
    r"(?:s/(?P<pattern>[^/]*)/(?P<replacement>[^/]*)/(?P<all>g?))?/?(?P<case>[LU]?))\s*(?:,|$)"
)
_REFERENCE = re.compile(r"\\(.)|\$([0-9])")
_CASES: dict[str, Callable[[str], str]] = {"": str, "L": str.lower, "U": str.upper}


def plain_rules(text: str, default: Rule = str) -> Rule:
    """`RULE:pattern/replacement/[LU]` or `DEFAULT`, with commas. Raises `ValueError`."""

    def rule_of(given: re.Match[str]) -> Rule:
        pattern = _compile(given["pattern"], given["replacement"])

        def apply(name: str) -> str | None:
            found = pattern.fullmatch(name)
            return found and _CASES[given["case"]](_expand(given["replacement"], found.group))

        return apply

    return _first_of([default if each["pattern"] is None else rule_of(each) for each in _split(text, _PLAIN_RULE)])


def kerberos_rules(text: str, own_realm: str = "") -> Rule:
    """Those of MIT's `auth_to_local`. Raises `ValueError`."""

    def default(name: str) -> str | None:
        realm, first, *_ = _components(name)
        return first if realm == own_realm else None

    def rule_of(given: re.Match[str]) -> Rule:
        wanted, pattern = (
            _compile(given["filter"] or ".*", ""),
            _compile(given["pattern"] or "", given["replacement"] or ""),
        )
        _check_references(given["format"], int(given["count"]))

        def apply(name: str) -> str | None:
            components = _components(name)
            if len(components) != 1 + int(given["count"]):
                return None
            if not wanted.fullmatch(result := _expand(given["format"], components.__getitem__)):
                return None
            count = 0 if given["all"] else 1
            result = pattern.sub(lambda found: _expand(given["replacement"] or "", found.group), result, count)
            return _CASES[given["case"]](result)

        return apply

    return _first_of([default if each["count"] is None else rule_of(each) for each in _split(text, _KERBEROS_RULE)])


def _components(kerberos_name: str) -> list[str]:
    """The realm comes first."""
    name, _, realm = kerberos_name.rpartition("@")
    return [realm, *name.split("/")]


def _split(text: str, syntax: re.Pattern[str]) -> Iterator[re.Match[str]]:
    position = 0
    while position == 0 or position < len(text):
        if (found := syntax.match(text, position)) is None:
            raise ValueError(f"no rule starts at {text[position:][:40]!r}")
        position = found.end()
        yield found


def _first_of(rules: list[Rule]) -> Rule:
    return lambda name: next((result for rule in rules if (result := rule(name)) is not None), None)


def _compile(pattern: str, replacement: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression ({error.msg})") from None
    _check_references(replacement, compiled.groups)
    return compiled


def _check_references(template: str, highest: int) -> None:
    if any(int(number or 0) > highest for _, number in _REFERENCE.findall(template)):
        raise ValueError(f"{template!r} refers to more than its rule has")


def _expand(template: str, part: Callable[[int], str | None]) -> str:
    """As Java does: `$1` is a part, and a backslash quotes."""
    return _REFERENCE.sub(lambda found: found[1] or part(int(found[2])) or "", template)
