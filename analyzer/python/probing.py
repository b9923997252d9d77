"""Tries one setting's value on the functions that read it, whether or not the evaluation of the launch gets there.

A name is often looked up where no evaluation leads: in a Ray worker, in a model that a library builds, or in a
dataset's `__getitem__`. Of such a function only the statements that depend on the setting are evaluated.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.launch.model import Layout
from analyzer.python.evaluation import deep_recursion
from analyzer.python.interpreter import exceptions, expressions
from analyzer.python.interpreter.machine import Invocation, Machine
from analyzer.python.interpreter.modules import Module
from analyzer.python.interpreter.paths import Finished, OutOfSteps, PathEnded
from analyzer.python.libraries import FunctionModel, Libraries
from analyzer.python.limits import MAX_PROBE_STEPS
from analyzer.python.runtime import containers
from analyzer.python.runtime.events import Called, Stop
from analyzer.python.runtime.functions import Function, Scope
from analyzer.python.runtime.heap import Variables
from analyzer.python.runtime.objects import Call, Native, Thing, Unknown, text_of
from analyzer.python.sources import Code, Unparsable, parse
from analyzer.python.terms import TRUE, constant, term
from analyzer.shell.model import Word
from analyzer.source import HOLE, Span
from analyzer.values import Value

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
_HOLDS_SETTINGS = r"(?i:(?:args?|arguments|conf|config|cfg|opts?|options|params|flags))"
_ONLY_SHOWS = re.compile(r"(?i)error|exception|print|log|info|warn|debug|wandb|path|dir|\.(?:format|join|append)$")


class Refusal(NamedTuple):
    # Empty where it goes on with a default entry of the table that lacks the value.
    exception: str
    span: Span
    # Whether it rests on a registry or a package, to which files that were not evaluated may add names.
    rests_on_registry: bool


class Probe(NamedTuple):
    refusal: Refusal | None = None
    # Whether it has a case for the value, or hands it to code that is not at hand and may know more names.
    may_take: bool = False


def reading_lines(text: str, key: str) -> set[int]:
    """The lines that have `args.name`, `cfg["name"]` or the like."""
    # A search that starts with the name is many times quicker than one that starts with its owner.
    starts = (found.start() for found in re.finditer(rf"{re.escape(key.rpartition('.')[2])}\b(?!\()", text))
    owner = re.compile(rf"""{_owner_pattern(key)}(?:["']\])?(?:\.|\[["']|\.get\(["']|, ["'])$""")
    read = (start for start in starts if text[start - 1] in ".\"'" and owner.search(text[max(start - 60, 0) : start]))
    return {text.count("\n", 0, start) + 1 for start in read}


def _owner_pattern(key: str) -> str:
    """How the name of what holds a setting ends. A name of one word, such as `type`, is told by its section."""
    *sections, name = key.split(".")
    if "_" in name:
        return rf"(?:{_HOLDS_SETTINGS}|self{''.join(f'|{re.escape(one)}' for one in sections[-1:])})"
    return rf"{re.escape(sections[-1])}(?:_{_HOLDS_SETTINGS})?" if sections else _HOLDS_SETTINGS


class _StandIn(Unknown):
    """A variable of which only the name is known. If that is a name for the settings, it has the launch's."""

    def __init__(self, label: str, settings: Mapping[str, list[Value]]) -> None:
        super().__init__(f".{label}")
        self._settings = settings

    def _setting(self, name: str) -> Value | None:
        namesakes = self._settings.get(name, ())
        held = [one for one in namesakes if re.search(f"{_owner_pattern(one.key)}$", self.name)]
        return held[0] if len(held) == 1 else None

    def attribute(self, m: Machine, name: str) -> Thing:
        if name == "get":
            return Native(lambda m, call: self.item(m, call.get(0)))
        setting = None if name in self.assigned else self._setting(name)
        return super().attribute(m, name) if setting is None else setting

    def _new_member(self, name: str) -> Unknown:
        return _StandIn(name, self._settings)

    def has_attribute(self, m: Machine, name: str) -> Value:
        return m.unknown() if self._setting(name) is None else TRUE

    def item(self, m: Machine, key: Thing) -> Thing:
        name = text_of(key)
        is_written_out = name and isinstance(key, Value) and not any(leaf.key for leaf in key.leaves())
        return self.attribute(m, name) if name and is_written_out else super().item(m, key)


def probe(workspace: Workspace, path: str, value: Value, others: Mapping[str, Value] | None) -> Iterator[Probe]:
    """What each function of a file that reads the setting does with this value.

    The `others` decide its conditions. Without them, any setting is taken to switch on what it guards.
    """
    files = workspace.files
    try:
        code = parse(files.cached(("python text", path), lambda: files.read(path)), files)
    except (InputError, Unparsable):
        return
    lines = reading_lines(code.source.text, value.key)
    settings: dict[str, list[Value]] = {}
    for key, one in {**(others or {}), value.key: value}.items():
        if one.known and not isinstance(one.data, list | dict):
            settings.setdefault(key.rpartition(".")[2], []).append(one.but(key=key))
    program = Word(path, code.source.line_span(0))
    invocation = Invocation(program, (Word(HOLE, program.span),), {}, Layout.unknown(), workspace, is_survey=True)
    for function in _functions(code.tree.body):
        if _overlaps(function, lines):
            yield _Slice(Machine(invocation, code), value, lines, is_hopeful=others is None).run(function, settings)


def _functions(body: Sequence[ast.stmt]) -> Iterator[FunctionNode]:
    for node in body:
        if isinstance(node, FunctionNode):
            yield node
        if isinstance(node, FunctionNode | ast.ClassDef):
            yield from _functions(node.body)


def _overlaps(node: ast.stmt | ast.expr, lines: set[int]) -> bool:
    return any(node.lineno <= line <= (node.end_lineno or line) for line in lines)


def _assigned_names(*nodes: ast.AST) -> list[str]:
    names = (part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _changed_names(function: FunctionNode) -> set[str]:
    """Such a table is not whole where it is written out, since the statements that add to it are passed over."""
    changed = set()
    for node in ast.walk(function):
        match node:
            case (
                ast.Subscript(value=ast.Name(name), ctx=ast.Store())
                | ast.AugAssign(target=ast.Name(name))
                | ast.Attribute(ast.Name(name), "update" | "setdefault" | "append" | "extend" | "insert" | "add")
            ):
                changed.add(name)
    return changed


class _Slice:
    """The statements of one function that depend on the setting."""

    def __init__(self, m: Machine, value: Value, lines: set[int], is_hopeful: bool) -> None:
        self.m = m
        self.is_hopeful = is_hopeful
        self.value = value
        self.lines = lines
        # The variables that hold something made from the value.
        self.derived: set[str] = set()
        # Those that it has a part in, such as a pattern's match. A test of one may be a case for the value.
        self.influenced: set[str] = set()
        self.assignments: list[str] = []
        self.parameters: list[str] = []
        # The variables that the function changes after it has made them.
        self.changed: set[str] = set()
        self.has_case = False

    def run(self, node: FunctionNode, settings: Mapping[str, list[Value]]) -> Probe:
        m, module = self.m, self.m.imports.main
        code: Code = module.scope.code
        m.step_limit, m.imports.takes_registries_as_whole = MAX_PROBE_STEPS, True
        m.libraries.added.update({name: self._asking_module(name) for name in ("getattr", "hasattr", "eval")})
        function = Function(node, module.scope, {})
        self.assignments, self.parameters = _assigned_names(node), [one.arg for one in function.parameters]
        self.changed = _changed_names(node)
        shared = (name for name in code.names if re.fullmatch(rf"_*{_HOLDS_SETTINGS}", name))
        variables = Variables(
            {name: _StandIn(name, settings) for name in (*self.parameters, *self.assignments, *shared)}
        )
        with deep_recursion(), suppress(PathEnded, OutOfSteps, Finished, RecursionError):
            m.imports.load_main_as_module()
            m.scope, m.events, m.stops = Scope(module, code, variables, function=function), [], []
            m.imports.has_asked_registry = False
            self._walk(node.body)
        stop = next(filter(self._blames_value, m.stops), None)
        refusal = Refusal(stop.exception, stop.span, m.imports.has_asked_registry) if stop else None
        return Probe(refusal, self.has_case or any(self._hands_on(event.what) for event in m.events))

    def _walk(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            if not self.m.is_sure or any(map(self._blames_value, self.m.stops)):
                return
            self.m.node = node
            if isinstance(node, FunctionNode | ast.ClassDef):
                continue
            if not self.is_hopeful and not self._may_matter([node]) and _may_return(node):
                # Whether the rest is reached depends on it.
                self.m.execute([node])
            elif isinstance(node, ast.For | ast.While | ast.With):
                self._assume_reached(node.body)
            elif isinstance(node, ast.If):
                self._branch(node)
            else:
                self._execute(node)

    def _execute(self, node: ast.stmt) -> None:
        if self._depends(node, self.influenced):
            self.influenced.update(_assigned_names(node))
        is_whole = _only_defines(node) and self.changed.isdisjoint(_assigned_names(node))
        if self._depends(node) or is_whole or _always_fails(node):
            self.m.execute([node])
            held = self.m.scope.variables
            self.derived.update(name for name in _assigned_names(node) if self._is_derived(held.get(name)))
        if isinstance(node, ast.Return | ast.Raise | ast.Continue | ast.Break):
            raise Finished

    def _assume_reached(self, body: Sequence[ast.stmt]) -> None:
        """A `raise` in it has another cause than the tests of the value that lead there."""
        if self._may_matter(body):
            self._walk_under(TRUE, body)

    def _walk_under(self, condition: Value, body: Sequence[ast.stmt]) -> None:
        guards = self.m.guards
        self.m.guards = (*guards, condition)
        self._walk(body)
        self.m.guards = guards

    def _branch(self, node: ast.If, missed: tuple[ast.If, ...] = ()) -> None:
        """`missed` are the tests of the value before an `elif`, none of which held."""
        m = self.m
        tests_value = self._depends(node.test, self.influenced)
        if not self._depends(node, self.influenced):
            return
        condition = expressions.test(m, node.test)
        if not condition.known:
            # Which way the launch takes is not known, so a refusal counts only if the other way ignores the value.
            ways = [way for way in (node.body, node.orelse) if self._may_matter(way)]
            is_switch = not self.is_hopeful and re.search(rf"{_HOLDS_SETTINGS}[.\[]", ast.unparse(node.test))
            if tests_value or is_switch or len(ways) > 1:
                m.execute([node])
            elif ways:
                self._assume_reached(ways[0])
            return
        exceptions.note_case(m, node, condition)
        self.has_case |= bool(condition.data) and tests_value and _picks_out(node.test)
        way = node.body if condition.data else node.orelse
        missed = (*missed, node) if tests_value and not condition.data else ()
        if missed and len(way) == 1 and isinstance(way[0], ast.If) and self._depends(way[0].test):
            self._branch(way[0], missed)
        elif missed and not way and self._leaves_unset(missed):
            m.stops.append(Stop("UnboundLocalError", constant(""), m.scope.code.span(missed[0]), (condition,)))
        elif missed and _takes_default_entry(node):
            m.stops.append(Stop("", constant(""), m.scope.code.span(node), (condition,)))
        else:
            self._walk_under(condition, way)

    def _leaves_unset(self, chain: Sequence[ast.If]) -> bool:
        """Whether each branch assigns a variable that nothing else does, and the statement after them needs it."""
        function = self.m.scope.function
        body = function.node.body if function and isinstance(function.node.body, list) else []
        if len(chain) < 2 or chain[0] not in body:
            return False
        each = [_assigned_names(*branch.body) for branch in chain]
        later = (one for one in body[body.index(chain[0]) + 1 :] if isinstance(one, ast.Assign | ast.Expr | ast.Return))
        read = {part.id for one in later for part in ast.walk(one) if isinstance(part, ast.Name)}
        needed = read.intersection(*each).difference(self.parameters, self.m.imports.main.attributes.entries)
        return any(self.assignments.count(name) == sum(names.count(name) for names in each) for name in needed)

    def _depends(self, node: ast.stmt | ast.expr, variables: set[str] | None = None) -> bool:
        """Whether it reads the setting or one of these variables, by default the derived ones."""
        variables = self.derived if variables is None else variables
        names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name)) if variables else ()
        return _overlaps(node, self.lines) or not variables.isdisjoint(names)

    def _may_matter(self, body: Sequence[ast.stmt]) -> bool:
        return any(self._depends(node, self.influenced) for node in body)

    def _is_derived(self, thing: object) -> bool:
        parts = thing.content.known if isinstance(thing, containers.Sequence) else (thing,)
        leaves = (leaf for part in parts if isinstance(part, Value) for leaf in part.leaves())
        return any(leaf.key == self.value.key and leaf.spans == self.value.spans for leaf in leaves)

    def _blames_value(self, stop: Stop) -> bool:
        is_lookup = not stop.values or stop.exception in ("KeyError", "ValueError", "AttributeError", "NameError")
        causes = stop.values or stop.guards[-1:]
        return is_lookup and any(map(self._is_derived, causes)) and not any(map(_has_single_letter, causes))

    def _hands_on(self, event: object) -> bool:
        if not isinstance(event, Called) or _ONLY_SHOWS.search(event.callee.last_name or event.callee.name):
            return False
        return any(text_of(thing) == self.value.data for thing in event.call.things)

    def _asking_module(self, builtin: str) -> FunctionModel:
        """A package's names count as a registry: `getattr(recipes, name)`."""
        usual = Libraries().function(builtin)

        def model(m: Machine, call: Call) -> Thing | None:
            module, name = (m.scope.module, call.value(0)) if builtin == "eval" else (call.get(0), call.value(1))
            if not (isinstance(module, Module) and self._is_derived(name) and module.lacks(m, str(name.data))):
                return usual(m, call) if usual else None
            m.imports.has_asked_registry = True
            if builtin == "hasattr" or (len(call.args) > 2 and call.value(2).known):
                return term(False if builtin == "hasattr" else call.value(2).data, "among", name)
            exception = "NameError" if builtin == "eval" else "AttributeError"
            return call.args[2] if len(call.args) > 2 else m.fail(exception, "", name)

        return model


def _has_single_letter(value: Value) -> bool:
    """Code that goes through a name letter by letter takes a list of names, of which this is the only item."""
    return (value.operation == "part" and len(str(value.data)) == 1) or any(map(_has_single_letter, value.operands))


def _picks_out(test: ast.expr) -> bool:
    """Whether it holds for some names only, as `"llama" in name` does and `name != "none"` does not."""
    if isinstance(test, ast.BoolOp):
        return any(map(_picks_out, test.values))
    return isinstance(test, ast.Call) or (isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq | ast.In))


def _takes_default_entry(node: ast.If) -> bool:
    """`if name in TABLE: x = TABLE[name]`, and `else: x = TABLE["default"]`."""
    match node:
        case ast.If(ast.Compare(_, [ast.In()], [table]), _, [ast.Assign(value=ast.Subscript(other, ast.Constant()))]):
            return ast.dump(table) == ast.dump(other)
    return False


def _may_return(node: ast.stmt) -> bool:
    return any(isinstance(part, ast.Return) for part in ast.walk(node))


def _always_fails(node: ast.stmt) -> bool:
    return isinstance(node, ast.Raise) or (isinstance(node, ast.Assert) and exceptions.is_constant(node.test))


def _only_defines(node: ast.stmt) -> bool:
    """An import or a table that is written out, in which the value may then be looked up."""
    is_table = isinstance(node, ast.Assign) and isinstance(node.value, ast.Dict | ast.List | ast.Tuple | ast.Set)
    return isinstance(node, ast.Import | ast.ImportFrom) or (is_table and "Call(" not in ast.dump(node))
