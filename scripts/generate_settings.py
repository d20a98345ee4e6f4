"""Writes the tables of `docs/settings.md` from the models that validate the settings."""

import sys
from collections.abc import Mapping
from pathlib import Path

from pydantic import SecretStr
from pydantic.fields import FieldInfo

from headrace_core.dotted import INT64_MAX, as_text, dotted
from headrace_core.fixed_settings import FixedSettings
from headrace_core.security.settings import SecuritySettings
from headrace_core.settings import Settings
from headrace_core.topic_config import TopicConfig
from scripts.pages import replace_table

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"


def table(fields: Mapping[str, FieldInfo]) -> list[str]:
    rows = [f"| `{dotted(name)}` | {_default(field)} | {field.description} |" for name, field in fields.items()]
    return ["| Setting | Default | Meaning |", "|---|---|---|", *rows]


def _default(field: FieldInfo) -> str:
    value = field.default
    if field.default_factory is not None:
        return "it depends"
    if value in (INT64_MAX, sys.float_info.max):
        return "no limit"
    if value == "" or isinstance(value, SecretStr):
        return "none"
    return f"`{as_text(value)}`"


def main() -> None:
    live = {name: field for name, field in Settings.model_fields.items() if name not in FixedSettings.model_fields}
    security = SecuritySettings.model_fields
    for model, fields in {
        FixedSettings: {name: field for name, field in FixedSettings.model_fields.items() if name not in security},
        SecuritySettings: security,
        Settings: live,
        TopicConfig: TopicConfig.model_fields,
    }.items():
        replace_table(PAGE, model.__name__, table(fields))


if __name__ == "__main__":
    main()
