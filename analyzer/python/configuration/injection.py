"""Sacred and gin, which supply a function's arguments from a config."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING

from analyzer.python.configuration.commands import Parsed, record_parse, words_of
from analyzer.python.configuration.functions import literal_or_text
from analyzer.python.libraries import Models
from analyzer.python.libraries.system import FileText, read_file
from analyzer.python.runtime.classes import Class
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.functions import Function, Scope
from analyzer.python.runtime.objects import Call, Native, Object, Thing, Unknown, is_none, scalar, text_of
from analyzer.python.terms import NONE
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.schema import Schema
from analyzer.shell.model import Word
from analyzer.source import HOLE
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_BINDING = re.compile(r"([\w./]+) *= *([^#]*)")
_INCLUDE = re.compile(r"""include +["'](.+?)["']""")
_MOST_INCLUDES = 20


def _supplied(m: Machine, function: Function, call: Call, values: Dict) -> Call:
    """The call, with the config's values for the parameters that it leaves out."""
    absent = (one.arg for one in function.parameters[len(call.args) :] if one.arg not in call.keywords)
    found = {name: values.get(m, name) for name in absent}
    return call._replace(keywords={name: one for name, one in found.items() if one is not None} | dict(call.keywords))


class Experiment(Object):
    """From sacred/initialize.py, 0.8: the words after `with` are named configs, and updates that outrank them."""

    def __init__(self, m: Machine, call: Call) -> None:
        self.configs: list[Thing] = []
        self.named: dict[str, Thing] = {}
        self.main: Thing = Unknown()
        self.values = Dict(opened_by=m.unknown())

    def do_config(self, m: Machine, call: Call) -> Thing:
        self.configs.append(call.get(0))
        return call.get(0)

    do_add_config = do_config_hook = do_config

    def do_named_config(self, m: Machine, call: Call) -> Thing:
        self.named[getattr(call.get(0), "name", "")] = call.get(0)
        return call.get(0)

    def do_capture(self, m: Machine, call: Call) -> Thing:
        function = call.get(0)
        if not isinstance(function, Function):
            return Unknown()
        return Native(lambda m, given: m.call(function, _supplied(m, function, given, self.values)))

    def do_main(self, m: Machine, call: Call) -> Thing:
        self.main = self.do_capture(m, call)
        return self.main

    def do_automain(self, m: Machine, call: Call) -> Thing:
        self.do_main(m, call)
        if m.scope.module is m.imports.main:
            self.do_run_commandline(m, Call())
        return self.main

    def do_run_commandline(self, m: Machine, call: Call) -> Thing:
        words = words_of(m, call.get(0, "argv"))
        start = next((index for index, word in enumerate(words) if word.text == "with"), len(words))
        if any(not word.text.startswith("-") for word in words[:start][:1]):
            # It is another command, such as `print_config`.
            return Unknown()
        config = self._config(m, words[start + 1 :])
        record_parse(m, Parsed("sacred", Schema("", (), is_whole=False), Verdict()))
        self.values = config.copy(m)
        self.values.entries.update(_config=config, _run=Unknown(is_library=True), _log=Unknown(is_library=True))
        return m.call(self.main)

    def _config(self, m: Machine, words: list[Word]) -> Dict:
        fixed, preset = Dict(), Dict()
        for word in words:
            key, equals, text = word.text.partition("=")
            if equals and HOLE not in key and "." not in key:
                fixed.put(m, key, literal_or_text(m, Call((word.value(text, key),))))
        for word in words:
            key = word.text.partition("=")[0]
            if key not in fixed.entries:
                preset.update(m, _scope_of(m, self.named.get(key, NONE), fixed))
        preset.update(m, fixed)
        config = Dict()
        config.names_settings = True
        for function in self.configs:
            config.update(m, _scope_of(m, function, preset))
        config.update(m, preset)
        return config


def _scope_of(m: Machine, function: Thing, fixed: Dict) -> Dict:
    """A config function's variables. An assignment to one that is fixed has no effect."""
    if not isinstance(function, Function) or function.parameters or isinstance(function.node, ast.Lambda):
        return Dict(opened_by=m.unknown())
    variables, home = Dict(), function.scope
    scope = Scope(home.module, home.code, variables.entries, None, function)
    for statement in function.node.body:
        m.inside(scope, lambda: m.execute([statement]))  # noqa: B023
        for name in fixed.entries.keys() & variables.entries.keys():
            m.store(variables.entries, name, fixed.entries[name])
    return variables


MODELS.function("sacred.*.Experiment")(Experiment)


class Bindings:
    """By the last part of a configurable's name, what gin's files bind. Macros are under the empty name."""

    def __init__(self, m: Machine) -> None:
        self.bound = Dict()
        self.bound.entries.born = self.bound.state.born = -id(self)
        self.files = 0

    def take_file(self, m: Machine, path: Value) -> None:
        text = read_file(m, path)
        self.files += 1
        if not isinstance(text, FileText) or self.files > _MOST_INCLUDES:
            self.bound.forget(m, Value.unknown(*text.needs))
            return
        block = ""
        for index, line in enumerate(text.source.lines):
            # The indented lines after `train:` bind its parameters.
            block = block if line[:1] in " \t#" else f"{line.strip()[:-1]}." if line.rstrip().endswith(":") else ""
            written = Value(line.strip(), Origin.DECLARED, (text.source.line_span(index),))
            self.take_line(m, written, block)

    def take_line(self, m: Machine, line: Value, block: str = "") -> None:
        m.spend()
        if not line.known:
            self.bound.forget(m, line)
        elif included := _INCLUDE.match(str(line)):
            self.take_file(m, line.but(data=included[1]))
        elif binding := _BINDING.match(str(line)):
            scope, _, name = (block + binding[1]).rpartition("/")
            key, text = ".".join(name.split(".")[-2:]), binding[2].strip()
            value = literal_or_text(m, Call((line.but(data=text, key=key),)))
            # Which calls a scope covers is not followed, nor what a reference builds.
            is_read = not scope and (text.startswith("%") or text_of(value) != text)
            self.bound.put(m, key, value if is_read else Unknown(reason=f"what gin binds to {key}"))

    def values(self, m: Machine, name: str) -> Dict:
        own = {str(key): one for key, one in self.bound.pairs(m).items() if str(key).startswith(f"{name}.")}
        return Dict({key[len(name) + 1 :]: self._expanded(m, one) for key, one in own.items()}, self.bound.opened_by)

    def _expanded(self, m: Machine, thing: Thing) -> Thing:
        for _ in range(_MOST_INCLUDES):
            if not (text := text_of(thing) or "").startswith("%"):
                return m.note_setting(thing) if isinstance(thing, Value) else thing
            thing = m.or_unknown(self.bound.get(m, text[1:]))
        return m.unknown()


def _each(m: Machine, given: Thing) -> list[Value]:
    listed = m.elements(given) if isinstance(given, Sequence) else [] if is_none(given) else [given]
    return [m.unknown()] if listed is None else [scalar(one) for one in listed]


@MODELS.function("gin.parse_config_file", "gin.parse_config_files_and_bindings")
def _parse_files(m: Machine, call: Call) -> Thing:
    for path in _each(m, call.get(0, "config_files", call.get(None, "config_file"))):
        m.state(Bindings).take_file(m, path)
    return _parse_bindings(m, Call((call.get(1, "bindings"),)))


@MODELS.function("gin.parse_config")
def _parse_bindings(m: Machine, call: Call) -> Thing:
    for text in _each(m, call.get(0, "bindings")):
        for line in str(text).splitlines() if text.known else [""]:
            m.state(Bindings).take_line(m, text.but(data=line.strip()) if text.known else text)
    return NONE


@MODELS.function("gin.bind_parameter")
def _bind(m: Machine, call: Call) -> Thing:
    key = call.text(0, "binding_key")
    m.state(Bindings).bound.set_item(m, m.unknown() if key is None or "/" in key else call.get(0), call.get(1, "value"))
    return NONE


@MODELS.function("gin.configurable")
def _configurable(m: Machine, options: Call) -> Thing:
    def decorate(m: Machine, call: Call) -> Thing:
        target = call.get(0)
        function = target.find(m, "__init__") if isinstance(target, Class) else target
        name = options.text(0, "name_or_fn") or getattr(target, "name", "")
        if not isinstance(function, Function):
            return Unknown(reason=f"what gin binds to {name}")

        def wrapper(m: Machine, given: Call) -> Thing:
            return m.call(function, _supplied(m, function, given, m.state(Bindings).values(m, name)))

        if not isinstance(target, Class):
            return Native(wrapper, is_method=True)
        target.set_attribute(m, "__init__", Native(wrapper, is_method=True))
        return target

    return decorate(m, options) if isinstance(options.get(0), Function | Class) else Native(decorate)
