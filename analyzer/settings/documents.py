"""YAML and JSON files as trees of Values, each with the line of its key. No object is ever constructed."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

from analyzer.errors import InputError
from analyzer.source import HOLE, Source, Span
from analyzer.values import Origin, Value, parse_number

if TYPE_CHECKING:
    import yaml

MAX_DEPTH = 64
# Counted with every alias written out.
MAX_ENTRIES = 200_000


class MalformedDocument(InputError):
    def __init__(self, span: Span, language: str, cause: str) -> None:
        super().__init__(f"{span.path}:{span.line} is not valid {language}: {cause}.")
        self.span = span
        self.language = language
        self.cause = cause


def read_document(source: Source) -> Value:
    """JSON if the name says so, else YAML. Raises MalformedDocument, or InputError past a limit."""
    return read_json(source) if source.path.lower().endswith(".json") else read_yaml(source)


def entries(document: Value) -> dict[str, Value]:
    """A mapping's entries; none for anything else."""
    return document.data if isinstance(document.data, dict) else {}


def flatten(document: Value, prefix: str = "") -> dict[str, Value]:
    """Every entry that is no mapping, or an empty one, under its dotted key."""
    flat: dict[str, Value] = {}
    for key, value in entries(document).items():
        flat.update(flatten(value, f"{prefix}{key}.") if entries(value) else {prefix + key: value})
    return flat


def _scalar(data: object, span: Span) -> Value:
    if isinstance(data, str) and HOLE in data:
        return Value.unknown("a value that the script fills in", spans=(span,))
    return Value(data, Origin.DECLARED, (span,))


def _too_much(source: Source) -> InputError:
    return InputError(f"{source.path} is past the limit of {MAX_DEPTH} levels or {MAX_ENTRIES} entries for a config.")


def read_json(source: Source) -> Value:
    # An unknown part outside quotes must stay a value of the same length.
    text = re.sub(rf'"(?:[^"\\]|\\.)*"|({HOLE})', lambda match: "0" if match[1] else match[0], source.text)
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
        raise MalformedDocument(source.span(error.pos, error.pos + 1), "JSON", cause) from error
    except RecursionError as error:
        raise _too_much(source) from error
    return _JsonWalk(source, text).value(None, 0)


class _JsonWalk:
    """Finds the places in a text that is known to be valid JSON."""

    def __init__(self, source: Source, text: str) -> None:
        self._source = source
        self._tokens = re.finditer(r'"(?:[^"\\]|\\.)*"|[\[\]{}]|[^\s\[\]{}:,"]+', text)
        self._token = next(self._tokens)
        self._entries = 0

    def _take(self) -> re.Match[str]:
        token, self._token = self._token, next(self._tokens, self._token)
        return token

    def value(self, key: re.Match[str] | None, depth: int) -> Value:
        self._entries += 1
        if depth > MAX_DEPTH or self._entries > MAX_ENTRIES:
            raise _too_much(self._source)
        token = self._take()
        span = self._source.span((key or token).start(), token.end())
        if token[0] == "{":
            mapping: dict[str, Value] = {}
            while (name := self._take())[0] != "}":
                mapping[json.loads(name[0])] = self.value(name, depth + 1)
            return Value(mapping, Origin.DECLARED, (span,))
        if token[0] == "[":
            items = []
            while self._token[0] != "]":
                items.append(self.value(None, depth + 1))
            self._take()
            return Value(items, Origin.DECLARED, (span,))
        if HOLE in self._source.text[token.start() : token.end()]:
            return _scalar(HOLE, span)
        return _scalar(json.loads(token[0], parse_int=_number, parse_float=_number, parse_constant=str), span)


def _number(text: str) -> int | float | str:
    return text if (number := parse_number(text)) is None else number


def read_yaml(source: Source) -> Value:
    """Scalars have PyYAML's types, so `1e-6` is a text and a bare `NO` is false."""
    import yaml

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        # The C composer recurses without a guard, so the depth is checked on the events first.
        depth = 0
        for event in yaml.parse(source.text, Loader=loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise _too_much(source)
        root = yaml.compose(source.text, Loader=loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read")
        span = source.line_span(mark.line if mark else 0)
        if span.text.lstrip(" ").startswith("\t"):
            cause = "it is indented with a tab"
        raise MalformedDocument(span, "YAML", cause) from error
    return _scalar(None, source.line_span(0)) if root is None else _YamlWalk(source).value(root, root, 0)


class _YamlWalk:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._entries = 0

    def value(self, node: yaml.Node, key: yaml.Node, depth: int) -> Value:
        self._entries += 1
        if depth > MAX_DEPTH or self._entries > MAX_ENTRIES:
            raise _too_much(self._source)
        span = self._span(key).through(self._span(node))
        kind = getattr(node, "id", "")
        if kind == "sequence":
            return Value([self.value(item, item, depth + 1) for item in node.value], Origin.DECLARED, (span,))
        if kind == "mapping":
            return Value(self._mapping(node, depth), Origin.DECLARED, (span,))
        return _scalar(_typed(node.tag.rpartition(":")[2], node.value), span)

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, Value]:
        merged: dict[str, Value] = {}
        own: dict[str, Value] = {}
        for key, item in node.value:
            value = self.value(item, key, depth + 1)
            if key.tag.endswith(":merge"):
                for base in value.data if isinstance(value.data, list) else [value]:
                    merged = entries(base) | merged
            elif isinstance(key.value, str):
                own[key.value] = value
        return merged | own

    def _span(self, node: yaml.Node) -> Span:
        start, end = node.start_mark, node.end_mark
        offset = self._source.offset
        if start.line != end.line:
            return self._source.line_span(start.line)
        return self._source.span(offset(start.line, start.column), offset(end.line, end.column))


def _typed(tag: str, text: str) -> Any:
    if tag == "null":
        return None
    if tag == "bool":
        return text.lower() in ("true", "yes", "on")
    if tag == "int" and re.fullmatch(r"0[0-7]{1,20}", text):
        return int(text, 8)
    return _number(text) if tag in ("int", "float") else text
