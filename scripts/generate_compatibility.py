"""Writes the table of APIs in `docs/compatibility.md` from the gateway's dispatch table."""

from itertools import zip_longest
from pathlib import Path

from gateway.dispatch import APIS
from gateway.exchange import Api
from scripts.pages import replace_table

PAGE = Path(__file__).parent.parent / "docs" / "compatibility.md"


def _cells(api: Api | None) -> str:
    if api is None:
        return " | | "
    versions = "\N{EN DASH}".join(map(str, sorted({api.min_version, api.max_version})))
    return f"{int(api.key)} | {api.key.name.title().replace('_', '')} | {versions}"


def main() -> None:
    apis = [api for _, api in sorted(APIS.items())]
    half = (len(apis) + 1) // 2
    rows = [f"| {_cells(left)} | | {_cells(right)} |" for left, right in zip_longest(apis[:half], apis[half:])]
    header = ["| Key | API | Versions | | Key | API | Versions |", "|---|---|---|---|---|---|---|"]
    replace_table(PAGE, "gateway/dispatch.py", [*header, *rows])


if __name__ == "__main__":
    main()
