"""f-strings, `%` and `format`. A text with unknown parts is the operation `text`, whose operands are its parts."""

from __future__ import annotations

import re
import string
from typing import TYPE_CHECKING

from analyzer.python.runtime.containers import Container, NotKnown, Sequence, to_python
from analyzer.python.runtime.objects import Call, Thing, scalar
from analyzer.python.terms import apply, constant, term
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

_PERCENT = re.compile(r"%(?:\((\w+)\))?([-+ #0]{0,5}\d{0,3}(?:\.\d{0,3})?[a-zA-Z%])")


def join_parts(parts: list[Value]) -> Value:
    return apply("text", *parts)


def format_value(m: Machine, thing: Thing, specification: Value | None = None, conversion: str = "") -> Value:
    """A number that is not known stands for its own text, so that the part can still be told."""
    value = scalar(thing)
    form = "" if specification is None else specification.data
    try:
        data = to_python(thing) if isinstance(thing, Container) and thing.type_name != "set" else to_python(value)
    except NotKnown:
        m.risks += 1
        return value
    if (
        not isinstance(form, str)
        or re.search(r"\d{4}", form)
        or (thing is not value and not isinstance(thing, Container))
    ):
        return m.unknown() if thing is value else value.but(data=None, known=False)
    operands = [value] if value.known else []
    try:
        text = format({"r": repr, "a": ascii, "s": str}[conversion](data) if conversion else data, form)
    except (ValueError, TypeError, OverflowError, KeyError) as error:
        return scalar(m.fail(type(error).__name__, str(error)))
    return term(text, "text" if not form and conversion in ("", "s") and operands else "format", *operands)


def format_percent(m: Machine, template: str, given: Thing) -> Value:
    is_tuple = isinstance(given, Sequence) and given.type_name == "tuple"
    items = m.elements(given) if is_tuple else [given]
    parts: list[Value] = []
    end = 0
    for match in _PERCENT.finditer(template):
        parts.append(constant(template[end : match.start()]))
        end = match.end()
        if match[2] == "%":
            parts.append(constant("%"))
        elif match[1]:
            parts.append(_one_percent(m, match[2], m.as_object(given).item(m, constant(match[1]))))
            items = []
        elif items:
            parts.append(_one_percent(m, match[2], items.pop(0)))
        else:
            parts.append(m.unknown())
    if items or "%" in _PERCENT.sub("", template) or not all(part.known for part in parts):
        m.risks += 1
    if items or "%" in _PERCENT.sub("", template):
        return m.unknown()
    return join_parts([*parts, constant(template[end:])])


def _one_percent(m: Machine, form: str, thing: Thing) -> Value:
    if form in ("s", "r"):
        return format_value(m, thing, None, form)
    value = scalar(thing)
    if not value.known:
        return value
    try:
        return term(f"%{form}" % value.data, "format", value)
    except (ValueError, TypeError, OverflowError) as error:
        return scalar(m.fail(type(error).__name__, str(error)))


def format_braces(m: Machine, template: str, call: Call) -> Value:
    parts: list[Value] = []
    position = 0
    try:
        pieces = list(string.Formatter().parse(template))
    except ValueError:
        return m.unknown()
    for literal, name, form, conversion in pieces:
        parts.append(constant(literal))
        if name is None:
            continue
        index = position if not name else int(name) if name.isdecimal() and len(name) < 5 else None
        position += 0 if name else 1
        thing = call.get(index, name, m.unknown())
        parts.append(format_value(m, thing, m.unknown() if "{" in (form or "") else constant(form), conversion or ""))
    return join_parts(parts)


def _flattened(text: Value) -> list[Value]:
    is_joined = text.operation == "text" and not text.known
    return [part for operand in text.operands for part in _flattened(operand)] if is_joined else [text]


def format_partly_known(m: Machine, template: Value, call: Call) -> Value:
    """A template that holds numbers which are not known, such as the epoch or a field's width."""
    marked = ""
    holes: dict[str, Value] = {}
    for part in _flattened(template):
        if part.known:
            marked += str(part.data)
        else:
            holes[name := f"hole{len(holes)}"] = part
            # In a field it can only be a width, which pads the text and no more.
            marked += "" if marked.rfind("{") > marked.rfind("}") else f"{{{name}}}"
    text = format_braces(m, marked, call._replace(keywords={**call.keywords, **holes}))
    return join_parts([text, m.unknown()]) if text.known else text
