"""The source of the `read` method of a request's structs."""

from scripts.codec.branches import both, branches, indent, tagged_branches
from scripts.codec.schema import Field, Layout, Struct


def read_method(struct: Struct) -> list[str]:
    # Python evaluates arguments in the order written, which is the order of the wire.
    arguments = [f"{name}={value}," for name, field in struct.fields.items() if (value := _untagged(struct, field))]
    body = [
        "flexible = version >= FLEXIBLE_FROM",
        f"result = {struct.name}(",
        *indent(arguments),
        ")",
        "if flexible:",
        *indent(_tagged_fields(struct)),
        "return result",
    ]
    return ["@staticmethod", f'def read(reader: Reader, version: int) -> "{struct.name}":', *indent(body)]


def _untagged(struct: Struct, field: Field) -> str:
    """An expression for the field in any version, or nothing if it is only ever tagged."""
    found = branches(struct, field, tagged=False)
    if not found:
        return ""
    values = [(condition, _value(field, layout)) for condition, layout in found]
    always_read = all(version in field.layouts and field.layouts[version].tag is None for version in struct.versions)
    expression = values.pop(0)[1] if always_read else field.default or "None"
    for condition, value in values:
        expression = f"{_grouped(value)} if {condition} else {_grouped(expression)}"
    return expression


def _grouped(expression: str) -> str:
    return f"({expression})" if " if " in expression else expression


def _tagged_fields(struct: Struct) -> list[str]:
    cases: list[str] = []
    for field, condition, layout in tagged_branches(struct):
        test = both(f"tag == {layout.tag}", condition)
        cases += [f"{'elif' if cases else 'if'} {test}:", f"    result.{field.name} = {_value(field, layout)}"]
    if not cases:
        return ["reader.skip_tagged_fields()"]
    one = ["tag = reader.unsigned_varint()", "stop = reader.begin_tagged_field()", *cases]
    return ["for _ in range(reader.tagged_field_count()):", *indent([*one, "reader.end_tagged_field(stop)"])]


def _value(field: Field, layout: Layout) -> str:
    if not field.is_array:
        return _element(field, layout.kind, layout.nullable)
    element = _element(field, layout.kind, nullable=False)
    if layout.nullable:
        return f"None if (count := reader.nullable_array_length(flexible)) < 0 else [{element} for _ in range(count)]"
    return f"[{element} for _ in range(reader.array_length(flexible))]"


def _element(field: Field, kind: str, nullable: bool) -> str:
    if field.struct is not None:
        value = f"{field.struct.name}.read(reader, version)"
        return f"{value} if reader.struct_is_present() else None" if nullable else value
    if kind in ("string", "blob", "records"):
        return f"reader.{'nullable_' if nullable else ''}{kind}(flexible)"
    return f"reader.{kind}()"
