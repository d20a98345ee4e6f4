"""The source of the `write` method of a response's structs."""

from scripts.codec.branches import both, branches, indent, tagged_branches
from scripts.codec.schema import Field, Layout, Struct


def write_method(struct: Struct) -> list[str]:
    body = ["flexible = version >= FLEXIBLE_FROM"]
    open_condition = ""
    for field in struct.fields.values():
        for condition, layout in branches(struct, field, tagged=False):
            if condition and condition != open_condition:
                body.append(f"if {condition}:")
            open_condition = condition
            body += indent(_value(field, layout)) if condition else _value(field, layout)
    body += ["if flexible:", *indent(_tagged_fields(struct))]
    return ["def write(self, writer: Writer, version: int) -> None:", *indent(body)]


def _tagged_fields(struct: Struct) -> list[str]:
    """A tagged field that holds its default is left out."""
    tests, flags, fields = [], [], []
    for field, condition, layout in tagged_branches(struct):
        flag = f"has_{field.name}"
        tests.append(f"{flag} = {both(condition, _differs(field, f'self.{field.name}'))}")
        flags.append(f"(1 if {flag} else 0)")
        begin = f"start = writer.begin_tagged_field({layout.tag})"
        fields += [f"if {flag}:", *indent([begin, *_value(field, layout), "writer.end_tagged_field(start)"])]
    count = flags[0][1:-1] if len(flags) == 1 else " + ".join(flags) or "0"
    return [*tests, f"writer.unsigned_varint({count})", *fields]


def _differs(field: Field, value: str) -> str:
    """A condition that holds when `value` is not the field's default."""
    if field.default == "None":
        return f"{value} is not None"
    if field.is_array:
        test = f"len({value}) > 0"
    elif field.struct is not None:
        test = f"({' or '.join(_differs(part, f'{value}.{name}') for name, part in field.struct.fields.items())})"
    else:
        return {"False": value, "True": f"not {value}"}.get(field.default, f"{value} != {field.default}")
    return f"({value} is None or {test})" if field.nullable else test


def _value(field: Field, layout: Layout) -> list[str]:
    value = f"self.{field.name}"
    if field.nullable and not layout.nullable:
        value = _or_empty(value, field, layout)
    if field.is_array:
        each = f"{field.name}_item"
        lines = [f"writer.length(len({value}), flexible)", f"for {each} in {value}:"]
        lines += indent([_element(each, layout.kind)])
        null = "writer.length(-1, flexible)"
    elif field.struct is not None:
        lines = [*(["writer.int8(1)"] if layout.nullable else []), _element(value, layout.kind)]
        null = "writer.int8(-1)"
    else:
        return [_element(value, "error_code" if field.name.endswith("error_code") else layout.kind)]
    return [f"if {value} is None:", f"    {null}", "else:", *indent(lines)] if layout.nullable else lines


def _or_empty(value: str, field: Field, layout: Layout) -> str:
    """Replaces None, in a version that has no null."""
    if field.is_array:
        return f"{value} or []"
    if field.struct is not None:
        return f"({value} or {field.struct.name}())"
    return f'{value} or ""' if layout.kind == "string" else f'{value} or b""'


def _element(value: str, kind: str) -> str:
    if kind == "struct":
        return f"{value}.write(writer, version)"
    flexible = ", flexible" if kind in ("string", "blob", "records") else ""
    return f"writer.{kind}({value}{flexible})"
