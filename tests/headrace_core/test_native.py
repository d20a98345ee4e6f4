import ast
import json
from pathlib import Path

import pytest

from headrace_core import native

_FOLDER = Path(native.__file__).parent
_WAITS = ast.Await, ast.AsyncWith, ast.AsyncFor


def waits_during_exceptions(source):
    """The lines where it may wait while it handles an exception. `tasks.in_task_group` says why that matters."""
    lines = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Try):
            inside = (each for statement in (*node.handlers, *node.finalbody) for each in ast.walk(statement))
            lines |= {each.lineno for each in inside if isinstance(each, _WAITS)}
        elif isinstance(node, ast.AsyncWith) and any("TaskGroup" in ast.unparse(each) for each in node.items):
            lines.add(node.lineno)
    return lines


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("try: await a()\n except E: b()", set()),
        ("try: a()\n except E: await b()", {3}),
        ("try: a()\n finally: await b()", {3}),
        ("async with asyncio.TaskGroup(): a()", {2}),
    ],
)
def test_a_wait_during_an_exception_is_found(body, lines):
    assert waits_during_exceptions(f"async def f():\n {body}") == lines


def test_no_compiled_module_waits_during_an_exception():
    modules = json.loads((_FOLDER / "sources.json").read_text())["modules"]
    sources = {name: _FOLDER.parents[1] / f"{name.replace('.', '/')}.py" for name in modules}

    assert "gateway.connection" in sources
    assert {name: lines for name, path in sources.items() if (lines := waits_during_exceptions(path.read_text()))} == {}
