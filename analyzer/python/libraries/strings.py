"""The methods of `str`."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from analyzer.python.libraries import Models
from analyzer.python.libraries.formatting import format_braces, format_partly_known, format_percent, join_parts
from analyzer.python.libraries.pure import pure
from analyzer.python.libraries.system import OtherName
from analyzer.python.limits import MAX_TEXT_LENGTH
from analyzer.python.runtime.containers import NotKnown
from analyzer.python.runtime.objects import Call, Thing, scalar
from analyzer.python.terms import term
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_PLAIN_METHODS = (
    *("lower", "upper", "title", "capitalize", "casefold", "strip", "lstrip", "rstrip", "split", "rsplit", "count"),
    *("splitlines", "partition", "rpartition", "startswith", "endswith", "find", "rfind", "index", "rindex"),
    *("removeprefix", "removesuffix", "isdigit", "isnumeric", "isdecimal", "isalpha", "isalnum", "isupper", "islower"),
    *("isspace", "isidentifier"),
)


def _replace(text: str, old: str, new: str, count: int = -1) -> str:
    if (text.count(old) + 1) * len(new) > 2 * MAX_TEXT_LENGTH:
        raise NotKnown
    return text.replace(old, new, count)


MODELS.functions |= {f"str.{name}": pure(getattr(str, name), name) for name in _PLAIN_METHODS}
MODELS.functions |= {"str.replace": pure(_replace, "replace"), "shlex.split": pure(shlex.split, "split")}


@MODELS.function("str.startswith")
def _starts_with(m: Machine, call: Call) -> Thing | None:
    """The start of `--out=$UNKNOWN` is known."""
    text, prefix = call.value(0), call.text(1)
    if isinstance(text, OtherName) and prefix is not None and not text.may_start_with(prefix):
        return Value(False, Origin.ASSUMED)
    start = text.operands[0].data if text.operation == "text" and text.operands and not text.known else None
    if isinstance(start, str) and prefix is not None and len(prefix) <= len(start) and len(call.args) == 2:
        return term(start.startswith(prefix), "startswith", text.operands[0])
    return pure(str.startswith, "startswith")(m, call)


@MODELS.function("str.format")
def _format(m: Machine, call: Call) -> Thing | None:
    template = call.text(0)
    if template is None:
        return format_partly_known(m, call.value(0), call.rest())
    return format_braces(m, template, call.rest())


@MODELS.function("str.__mod__")
def _percent(m: Machine, call: Call) -> Thing | None:
    template = call.text(0)
    return None if template is None else format_percent(m, template, call.get(1))


@MODELS.function("str.join")
def _join(m: Machine, call: Call) -> Thing | None:
    items = m.elements(call.get(1))
    parts = [part for item in items or () for part in (call.value(0), scalar(item))][1:]
    if any(part.known and not isinstance(part.data, str) for part in parts):
        return m.fail("TypeError", "join takes texts only")
    if items is None or not all(part.known for part in parts):
        m.risks += 1
    if items is None or sum(len(part.data or "") for part in parts) > MAX_TEXT_LENGTH:
        return join_parts([m.unknown()])
    return join_parts(parts)
