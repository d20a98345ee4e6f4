"""Writes the tables of `docs/settings.md` from the models that validate the settings."""

import re
from pathlib import Path

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from headrace_core.dotted import INT64_MAX, dotted
from headrace_core.settings import Settings
from headrace_core.topic_config import TopicConfig

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"


def table(model: type[BaseModel]) -> str:
    rows = [
        f"| `{dotted(name)}` | {_default(field)} | {field.description} |" for name, field in model.model_fields.items()
    ]
    return "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows])


def _default(field: FieldInfo) -> str:
    value = field.default
    if field.default_factory is not None:
        return "it depends"
    if value == INT64_MAX:
        return "no limit"
    if value == "" or isinstance(value, SecretStr):
        return "none"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def main() -> None:
    page = PAGE.read_text()
    for model in (Settings, TopicConfig):
        marker = f"<!-- `make generate` writes this table from {model.__name__}. -->\n"
        before, after = page.split(marker)
        page = before + marker + table(model) + "\n" + re.sub(r"\A(\|.*\n)*", "", after)
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
