"""Tables in the manual that are written from the code."""

import re
from pathlib import Path


def replace_table(page: Path, source: str, rows: list[str]) -> None:
    marker = f"<!-- `make generate` writes this table from {source}. -->\n"
    before, after = page.read_text().split(marker)
    page.write_text(before + marker + "\n".join(rows) + "\n" + re.sub(r"\A(\|.*\n)*", "", after))
