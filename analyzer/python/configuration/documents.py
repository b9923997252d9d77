"""JSON, YAML and TOML files that a program loads. Each value keeps its key and its line."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from analyzer.errors import InputError
from analyzer.python.libraries import Models
from analyzer.python.libraries.system import File, FileText, read_file
from analyzer.python.runtime.containers import Dict, from_document
from analyzer.python.runtime.objects import Call, Thing, Unknown, name_of, scalar
from analyzer.settings.documents import MalformedDocument, flatten, read_json, read_yaml
from analyzer.source import Source, Span
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
# A longer JSON file is data.
_LONGEST_CONFIG = 100_000
_EXPONENT = re.compile(r"[-+]?\d[\d_]{0,20}(?:\.\d{0,20})?[eE][-+]?\d{1,3}")
_TAG = re.compile(r"(?:^|[:-] +)!+(?!float|int|str)\w")
Reader = Callable[[Source], Value]


class Loaded(NamedTuple):
    """The event of loading a config file."""

    path: Value
    document: Value


def read_config(m: Machine, text: Value, reader: Reader) -> Value | None:
    """The document in a file's text. None if it is not at hand."""
    if not isinstance(text, FileText) or len(text.source.text) > _LONGEST_CONFIG:
        m.risks += 1
        return None
    source = text.source
    outcome = m.invocation.workspace.files.cached((reader, source.path, source.text), lambda: _outcome(reader, source))
    if isinstance(outcome, MalformedDocument) and source.path.endswith((".json", ".yaml", ".yml")):
        m.fail("ValueError", str(outcome).rstrip("."), text.path, Value("", spans=(outcome.span,)))
    if isinstance(outcome, InputError):
        m.risks += 1
        return None
    m.spend(len(source.lines) // 4)
    m.record(Loaded(text.path, outcome))
    if named_at(text):
        for key, value in flatten(outcome).items():
            m.settings.setdefault(key, value.but(key=key))
    return outcome


def _outcome(reader: Reader, source: Source) -> Value | InputError:
    try:
        return reader(source)
    except InputError as error:
        return error


def named_at(text: Value) -> tuple[Span, ...]:
    return next((leaf.spans[:1] for leaf in text.path.leaves() if leaf.key), ()) if isinstance(text, FileText) else ()


def read_beside(m: Machine, path: Value) -> Value:
    """The text of a file whose path was worked out from another file's, and needs no search."""
    try:
        return FileText(m.invocation.workspace.files.read(str(path)), path)
    except InputError:
        return Value.unknown(str(path))


def text_in(m: Machine, given: Thing) -> Value:
    return read_file(m, given.path) if isinstance(given, File) else scalar(given)


def load(m: Machine, text: Value, reader: Reader, kind: type[Dict] = Dict) -> Thing:
    document = read_config(m, text, reader)
    if document is None:
        return Unknown(reason=next(iter(text.needs), "a file that is not read"))
    return from_document(document, "", kind, named_at(text))


def _changed(value: Value, change: Callable[[Value], Value]) -> Value:
    if value.spans and value.spans[0].path.endswith((".yaml", ".yml")) and _TAG.search(value.spans[0].text):
        return Value.unknown("what a YAML tag builds", spans=value.spans)
    if isinstance(value.data, dict):
        return value.but(data={key: _changed(one, change) for key, one in value.data.items()})
    return (
        value.but(data=[_changed(one, change) for one in value.data]) if isinstance(value.data, list) else change(value)
    )


def plain_yaml(source: Source) -> Value:
    return _changed(read_yaml(source), lambda value: value)


def yaml_with_exponents(source: Source) -> Value:
    """Loaders other than PyYAML's own read `1e-4` as a number."""
    return with_exponents(read_yaml(source))


def with_exponents(document: Value) -> Value:
    return _changed(document, _with_exponent)


def _with_exponent(value: Value) -> Value:
    is_number = isinstance(value.data, str) and _EXPONENT.fullmatch(value.data)
    return value.but(data=float(value.data.replace("_", ""))) if is_number else value


def toml(source: Source) -> Value:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return _placed(tomllib.loads(source.text), source, 0)
    except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
        raise InputError(str(error)) from error


def _placed(data: object, source: Source, line: int) -> Value:
    """The parser gives no places, so each key is looked for from its table's line on."""
    if isinstance(data, dict):
        data = {key: _placed(one, source, _line_of(key, source, line)) for key, one in data.items()}
    elif isinstance(data, list):
        data = [_placed(one, source, line) for one in data]
    elif not isinstance(data, str | int | float):
        return Value.unknown()
    return Value(data, Origin.DECLARED, (source.line_span(line),))


def _line_of(key: str, source: Source, start: int) -> int:
    lines = source.lines[start : start + 500]
    return start + next((n for n, line in enumerate(lines) if key in re.split(r"[\s.\[\]\"]+", line.split("=")[0])), 0)


@MODELS.function("json.load", "json.loads")
def _json(m: Machine, call: Call) -> Thing | None:
    if call.keywords:
        return None
    text = text_in(m, call.get(0))
    if isinstance(text.data, str) and not isinstance(text, FileText):
        return _inline(m, text, read_json)
    return load(m, text, read_json)


@MODELS.function("yaml.load", "yaml.safe_load", "yaml.full_load", "yaml.unsafe_load")
def _yaml(m: Machine, call: Call) -> Thing | None:
    text = text_in(m, call.get(0, "stream"))
    is_stock = len(call.things) == 1 or name_of(call.things[1]).startswith("yaml.")
    reader = plain_yaml if is_stock and "add_implicit_resolver" not in m.scope.code.source.text else yaml_with_exponents
    return (
        _inline(m, text, reader)
        if isinstance(text.data, str) and not isinstance(text, FileText)
        else load(m, text, reader)
    )


def _inline(m: Machine, text: Value, reader: Reader) -> Thing | None:
    """A document in an argument."""
    m.spend(len(text.data) // 10)
    document = _outcome(reader, Source(m.here.path, text.data))
    if isinstance(document, InputError):
        cause = document.cause if isinstance(document, MalformedDocument) else ""
        return m.fail("JSONDecodeError", f"the text is not valid JSON: {cause}", text) if reader is read_json else None
    return from_document(at_place_of(document, text))


def read_argument(m: Machine, word: Value) -> Thing:
    """A word of the command line, read as YAML."""
    if not isinstance(word.data, str):
        return word
    read = _inline(m, word, yaml_with_exponents)
    return word.but(data=read.data) if isinstance(read, Value) and read.known else word if read is None else read


def at_place_of(document: Value, text: Value) -> Value:
    spans = next((leaf.spans for leaf in text.leaves() if leaf.spans), ())
    data = document.data
    if isinstance(data, dict):
        data = {key: at_place_of(one, text) for key, one in data.items()}
    elif isinstance(data, list):
        data = [at_place_of(one, text) for one in data]
    return document.but(data=data, spans=spans)


@MODELS.function("toml.load", "toml.loads", "tomli.load", "tomli.loads", "tomllib.load", "tomllib.loads")
def _toml(m: Machine, call: Call) -> Thing:
    text = text_in(m, call.get(0))
    return load(m, text if isinstance(text, FileText) else read_file(m, text), toml)
