"""JSON, YAML, TOML and INI files that a program loads. Each value keeps its key and its line."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from analyzer.errors import InputError
from analyzer.python.libraries import Models
from analyzer.python.libraries.reflection import copy_of
from analyzer.python.libraries.system import File, FileText, Path, read_file
from analyzer.python.runtime.containers import Dict, Sequence, from_document
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, is_none, name_of, scalar
from analyzer.python.terms import NONE
from analyzer.settings.documents import MalformedDocument, flatten, read_json, read_toml, read_yaml, with_lines
from analyzer.source import Source, Span
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
# A longer JSON file is data.
_LONGEST_CONFIG = 100_000
_EXPONENT = re.compile(r"[-+]?\d[\d_]{0,20}(?:\.\d{0,20})?[eE][-+]?\d{1,3}")
_TAG = re.compile(r"(?:^|[:-] +)!+(?!float|int|str)\w")
_JSON_TEXT = r'"(?:[^"\\\n]|\\.)*"?'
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


@MODELS.function("json.load", "json.loads", "ujson.load", "orjson.loads")
def _json(m: Machine, call: Call) -> Thing | None:
    pairs_hook = call.get(None, "object_pairs_hook")
    if not call.keywords.keys() <= {"object_hook", "object_pairs_hook", "strict", "encoding"}:
        return None
    if not is_none(pairs_hook) and name_of(pairs_hook) not in ("collections.OrderedDict", "dict"):
        return None
    given = call.get(0)
    if isinstance(given, Unknown) and given.name == "json.dumps()" and given.made_with:
        loaded: Thing | None = copy_of(m, dumped, {}) if isinstance(dumped := given.made_with.get(0), Dict) else None
    elif isinstance((text := text_in(m, given)).data, str) and not isinstance(text, FileText):
        loaded = _inline(m, text, _commented_json if "strict" in call.keywords else read_json)
    else:
        loaded = load(m, text, _commented_json if "strict" in call.keywords else read_json)
    hook = call.get(None, "object_hook")
    return loaded if loaded is None or is_none(hook) else _hooked(m, loaded, hook)


def _hooked(m: Machine, thing: Thing, hook: Thing) -> Thing:
    """The hook is given each dict, innermost first."""
    if isinstance(thing, Sequence):
        return Sequence((_hooked(m, one, hook) for one in thing.content.known), is_open=thing.content.is_open)
    if not isinstance(thing, Dict):
        return thing
    for key, content in thing.pairs(m).items():
        thing.put(m, key, _hooked(m, content, hook))
    return m.call(hook, Call((thing,)))


def _commented_json(source: Source) -> Value:
    """JSON with comments and commas after a last item. Blanks take their places, so that no position moves."""

    def blanked(match: re.Match[str]) -> str:
        return match[0] if match[0].startswith('"') else re.sub(".", " ", match[0])

    text = re.sub(rf"{_JSON_TEXT}|(?://|#).*|/\*[\s\S]*?(?:\*/|\Z)", blanked, source.text)
    try:
        return read_json(Source(source.path, re.sub(rf"{_JSON_TEXT}|,(?=\s*[}}\]])", blanked, text)))
    except MalformedDocument as error:
        # These libraries allow still more.
        raise InputError(str(error)) from error


@MODELS.function(*(f"{package}.{name}" for package in ("json5", "commentjson", "hjson") for name in ("load", "loads")))
def _json_with_comments(m: Machine, call: Call) -> Thing:
    return load(m, text_in(m, call.get(0)), _commented_json)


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


class RuamelYaml(Object):
    """It follows YAML 1.2, in which `1e-4` is a number."""

    def __init__(self, m: Machine, call: Call) -> None:
        pass

    def do_load(self, m: Machine, call: Call) -> Thing:
        given = call.get(0, "stream")
        return load(m, read_file(m, given.text) if isinstance(given, Path) else text_in(m, given), yaml_with_exponents)


for _package in ("ruamel.yaml", "ruamel_yaml"):
    MODELS.function(f"{_package}.YAML")(RuamelYaml)
    MODELS.function(f"{_package}.load", f"{_package}.safe_load")(lambda m, call: RuamelYaml(m, call).do_load(m, call))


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
    return load(m, text if isinstance(text, FileText) else read_file(m, text), read_toml)


def _ini(source: Source) -> Value:
    import configparser

    parser = configparser.ConfigParser()
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        parser.read_string(source.text)
        return with_lines({name: dict(section) for name, section in parser.items()}, source)
    except configparser.Error as error:
        raise InputError(str(error)) from error


class IniParser(Object):
    """Keys keep their letter case, so one that the program spells otherwise is unknown."""

    def __init__(self, m: Machine, call: Call) -> None:
        self.sections = Dict()

    def do_read(self, m: Machine, call: Call) -> Thing:
        given = call.get(0, "filenames")
        loaded = load(m, text_in(m, given) if isinstance(given, File) else read_file(m, scalar(given)), _ini)
        if self.sections.entries or not isinstance(loaded, Dict):
            m.forget([self.sections])
        else:
            self.sections.update(m, loaded)
        return Unknown(is_library=True)

    do_read_file = do_read

    def do_set(self, m: Machine, call: Call) -> Thing:
        m.as_object(self.item(m, call.get(0))).set_item(m, call.get(1), call.get(2))
        return NONE

    def item(self, m: Machine, key: Thing) -> Thing:
        return self._entry(m, self.sections, key)

    def _entry(self, m: Machine, holder: Thing, key: Thing) -> Thing:
        is_there = isinstance(holder, Dict) and holder.contains(m, key).data
        return m.as_object(holder).item(m, key) if is_there else Unknown(is_library=True)

    def do_get(self, m: Machine, call: Call) -> Thing:
        return self._entry(m, self.item(m, call.get(0, "section")), call.get(1, "option"))

    def do_getint(self, m: Machine, call: Call) -> Thing:
        text = scalar(self.do_get(m, call))
        return text.but(data=int(text.data)) if re.fullmatch(r"-?\d{1,18}", str(text.data)) else m.unknown()

    def forget(self, m: Machine, reason: Value) -> list[Thing]:
        return [self.sections]


MODELS.function("configparser.ConfigParser")(IniParser)
