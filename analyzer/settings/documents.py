"""YAML, JSON and TOML files as trees of Values, each with the line of its key. No object is ever constructed."""

from __future__ import annotations

import json
import re
import sys
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.source import HOLE, Excerpt, Source, Span
from analyzer.values import Origin, Value, parse_number

if TYPE_CHECKING:
    import yaml

MAX_DEPTH = 64
# Counted with every alias written out.
MAX_ENTRIES = 20_000


class MalformedDocument(InputError):
    def __init__(self, span: Span, language: str, cause: str) -> None:
        super().__init__(f"{span.path}:{span.line} is not valid {language}: {cause}.")
        self.span = span
        self.language = language
        self.cause = cause


def read_document(source: Source, files: Files | None = None) -> Value:
    """Raises MalformedDocument, or InputError past a limit.

    With `files`, a text is parsed once in an analysis: every run of a sweep reads the same configs.
    """
    if files is None or isinstance(source, Excerpt):
        return _read(source)
    outcome = files.cached(("document", source.path, source.first_line, source.text), lambda: _outcome(source))
    if isinstance(outcome, InputError):
        raise outcome.with_traceback(None)
    return outcome


def _outcome(source: Source) -> Value | InputError:
    try:
        return _read(source)
    except InputError as error:
        return error


def _read(source: Source) -> Value:
    """A config inside another file, such as a README, is JSON if it starts with a brace."""
    name, has_brace = source.path.lower(), source.text.lstrip().startswith("{")
    if name.endswith(".toml"):
        return read_toml(source)
    if name.endswith(".json") or (has_brace and isinstance(source, Excerpt) and not name.endswith((".yaml", ".yml"))):
        return read_json(source)
    if has_brace:
        # DeepSpeed reads JSON whatever the file's ending, and YAML would take its `5e8` for a text.
        with suppress(MalformedDocument):
            return read_json(source)
    return read_yaml(source)


def repeated_keys(document: Value) -> Iterator[tuple[str, Value]]:
    """The keys, at any depth, that a mapping has twice. Each value's spans are its own line and the earlier one."""
    children = enumerate(document.data) if isinstance(document.data, list) else entries(document).items()
    for name, value in children:
        if len(value.spans) > 1:
            yield str(name), value
        yield from repeated_keys(value)


def _put(mapping: dict[str, Value], name: str, value: Value) -> None:
    """Of a repeated key the last value counts. It keeps the earlier places after its own."""
    mapping[name] = value.but(spans=(*value.spans, mapping[name].spans[0])) if name in mapping else value


def entries(document: Value) -> dict[str, Value]:
    """A mapping's entries; none for anything else."""
    return document.data if isinstance(document.data, dict) else {}


def flatten(document: Value, prefix: str = "") -> dict[str, Value]:
    """Every entry that is no mapping, or an empty one, under its dotted key."""
    flat: dict[str, Value] = {}
    for key, value in entries(document).items():
        if value.data and isinstance(value.data, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def _scalar(data: object, span: Span) -> Value:
    if isinstance(data, str) and HOLE in data:
        return Value.unknown("a value that the script fills in", spans=(span,))
    return Value(data, Origin.DECLARED, (span,))


def _too_much(source: Source) -> InputError:
    return InputError(f"{source.path} is past the limit of {MAX_DEPTH} levels or {MAX_ENTRIES:,} entries for a config.")


def read_json(source: Source) -> Value:
    # An unknown part outside quotes becomes a digit, so that the text parses and no position moves.
    text = source.text
    if HOLE in text:
        text = re.sub(rf'"(?:[^"\\]|\\.)*"?|({HOLE})', lambda match: "1" if match[1] else match[0], text)
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
        raise MalformedDocument(source.span(error.pos, error.pos + 1), "JSON", cause) from error
    except RecursionError as error:
        raise _too_much(source) from error
    return _JsonWalk(source, text).value(None, 0)


class _JsonWalk:
    """Builds the Values of a text that is known to be valid JSON, each with its position."""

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
                _put(mapping, json.loads(name[0]), self.value(name, depth + 1))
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


def read_toml(source: Source) -> Value:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return with_lines(tomllib.loads(source.text), source)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).partition(" (at ")
        line = int(found[1]) if (found := re.match(r"line (\d+)", place)) else source.text.rstrip().count("\n") + 1
        cause = "a key is written twice" if "overwrite" in cause else cause[0].lower() + cause[1:]
        raise MalformedDocument(source.line_span(line - 1), "TOML", cause) from error
    except (RecursionError, ValueError) as error:
        raise _too_much(source) from error


def with_lines(data: object, source: Source) -> Value:
    """TOML's and INI's parsers give no places, so each key is looked for from its table's line on."""
    headers: dict[str, list[int]] = {}
    assignments: dict[str, list[int]] = {}
    for index, line in enumerate(source.lines):
        lines_by_key = headers if line.lstrip().startswith("[") else assignments
        for key in re.findall(r'[^\s.\[\]"]+', re.split("[=#]", line, maxsplit=1)[0]):
            lines_by_key.setdefault(key, []).append(index)

    def line_of(key: str, content: object, start: int) -> int:
        # A table is looked for among the headers first, since an earlier table may have a key of its name.
        for lines_by_key in (headers, assignments) if isinstance(content, dict) else (assignments, headers):
            lines = lines_by_key.get(key, [])
            if (position := bisect_left(lines, start)) < len(lines):
                return lines[position]
        return start

    def placed(content: object, line: int) -> Value:
        if isinstance(content, dict):
            content = {key: placed(one, line_of(key, one, line)) for key, one in content.items()}
        elif isinstance(content, list):
            content = [placed(one, line) for one in content]
        elif not isinstance(content, str | int | float):
            return Value.unknown(spans=(source.line_span(line),))
        return Value(content, Origin.DECLARED, (source.line_span(line),))

    return placed(data, 0)


def read_yaml(source: Source) -> Value:
    """Scalars have PyYAML's types, so `1e-6` is a text and a bare `NO` is false."""
    import yaml

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        # The C composer recurses without a guard, so the depth is checked on the events first.
        depth = 0
        for count, event in enumerate(yaml.parse(source.text, Loader=loader)):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            # An entry is at most three events: its key, and the start and end of its value.
            if depth > MAX_DEPTH or count > 3 * MAX_ENTRIES:
                raise _too_much(source)
        root = yaml.compose(source.text, Loader=loader)
    except yaml.YAMLError as error:
        raise _malformed(source, error) from error
    return _scalar(None, source.line_span(0)) if root is None else _YamlWalk(source).value(root, root, 0)


def _malformed(source: Source, error: yaml.YAMLError) -> MalformedDocument:
    mark = getattr(error, "problem_mark", None)
    place = mark.index if mark else source.text.find(chr(max(getattr(error, "character", 0), 0)))
    span = _line_at(source, max(min(place, len(source.text.rstrip()) - 1), 0))
    cause = str(getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read"))
    if span.text.lstrip(" ").startswith("\t"):
        cause = "it is indented with a tab"
    elif "another document" in cause:
        cause = "it holds more than one document"
    elif earlier := _earlier_mistake(source, error, cause, max(place, 0)):
        span, cause = _line_at(source, earlier[0]), earlier[1]
    return MalformedDocument(span, "YAML", cause)


def _earlier_mistake(source: Source, error: yaml.YAMLError, cause: str, place: int) -> tuple[int, str] | None:
    """The parser notices some mistakes only lines later. This gives their own place and cause."""
    text, opening = source.text, getattr(error, "context_mark", None)
    if marker := re.search(r"(?m)^<{7} ", text):
        return marker.start(), "a merge conflict's markers are left in it"
    if opening and "quoted scalar" in str(getattr(error, "context", "")) and "end of stream" in cause:
        return opening.index, "this quote is never closed"
    before = list(re.finditer(r"(?m)^( *)([^\s#].*)", text[: text.rfind("\n", 0, place) + 1]))
    if before and "<document start>" in cause and before[0][1]:
        return before[0].start(), "its first key is indented further than the later ones"
    if before and "mapping values" in cause and not re.search(r":(?:\s|$)|^-", before[-1][2]):
        return before[-1].start(), "this line is neither a key with its colon nor a comment"
    return None


def _line_at(source: Source, index: int) -> Span:
    """YAML's own line numbers are of no use: it also ends a line at a lone carriage return and at U+2028."""
    return source.line_span(source.line_index(index))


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
            elif key.tag.endswith(":str") and isinstance(key.value, str):
                _put(own, key.value, value)
            elif isinstance(key.value, str):
                # OmegaConf lets a key that is no text, such as a number, be repeated.
                own[key.value] = value
        return merged | own

    def _span(self, node: yaml.Node) -> Span:
        span = self._source.span(node.start_mark.index, node.end_mark.index)
        is_one_line = node.start_mark.line == node.end_mark.line
        return span if is_one_line else _line_at(self._source, node.start_mark.index)


def _typed(tag: str, text: str) -> Any:
    if tag == "null":
        return None
    if tag == "bool":
        return text.lower() in ("true", "yes", "on")
    if tag not in ("int", "float"):
        return text
    digits = text.replace("_", "")
    if tag == "int" and re.fullmatch(r"[-+]?0(?:[0-7]{1,20}|x[\da-fA-F]{1,15}|b[01]{1,62})", digits):
        return int(digits, 0 if "x" in digits or "b" in digits else 8)
    if re.fullmatch(r"\d{1,9}(?::\d\d?){1,3}", digits):
        # A time such as `1:30` is a number in base 60.
        return sum(int(part) * 60**power for power, part in enumerate(reversed(digits.split(":"))))
    return text if (number := parse_number(digits)) is None else number
