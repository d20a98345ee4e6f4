import ast
from pathlib import Path

import pytest

_ROOT = Path(__file__).parents[2]
_WAITS = ast.Await, ast.AsyncWith, ast.AsyncFor


def hot_sources():
    """Importing `setup.py` would start a build."""
    statements = ast.parse((_ROOT / "setup.py").read_text()).body
    (table,) = (each.value for each in statements if ast.unparse(each).startswith("HOT_MODULES ="))
    for folder, names in zip(table.keys, table.values, strict=True):
        yield from (f"{folder.value}/{each.value}.py" for each in ast.walk(names) if isinstance(each, ast.Constant))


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
    waits = {each: waits_during_exceptions((_ROOT / each).read_text()) for each in hot_sources()}

    assert {"gateway/connection.py", "data_plane/log/appender.py"} <= waits.keys()
    assert {source: lines for source, lines in waits.items() if lines} == {}
