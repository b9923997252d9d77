"""The command-line parser that a script builds: its flags, and whether it refuses all others."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from analyzer.python.entry import OwnFlag
from analyzer.python.literals import assignment, computed, evaluate
from analyzer.python.modules import Block, Module, keyword, last_name, text_of
from analyzer.python.names import Definition, Project, Target
from analyzer.settings.flags import Arity
from analyzer.values import Origin, Value, plain

_LIBRARIES = ("transformers", "trl")
_STOCK = {"argparse": "ArgumentParser", "transformers": "HfArgumentParser", "trl": "TrlParser"}
_STRICT_METHODS = ("parse_args", "parse_args_into_dataclasses", "parse_args_and_config")
_GROUP_METHODS = ("add_argument_group", "add_mutually_exclusive_group")
_HARMLESS_METHODS = ("add_argument", "set_defaults", "error", "print_help", "print_usage")
_HARMLESS_OPTIONS = ("dataclass_types", "description", "epilog", "formatter_class", "prog", "usage")
_STRICT_OPTIONS = {"return_remaining_strings": False, "fail_with_unknown_args": True}
_SWITCHES = ("store_true", "store_false", "store_const", "append_const", "count", "BooleanOptionalAction")


def parser_calls(project: Project, blocks: Sequence[Block]) -> list[tuple[Module, ast.Call]]:
    calls = ((block.module, call) for block in blocks for call in block.all(ast.Call))
    return [(module, call) for module, call in calls if _makes_parser(project, module, call)]


def _makes_parser(project: Project, module: Module, call: ast.Call) -> bool:
    if not last_name(call.func)[:1].isupper():
        return False
    target = project.resolve(module, call.func)
    names = [name for _, name in project.lineage(target)] if isinstance(target, Definition) else []
    return any(name.endswith(("ArgumentParser", "TrlParser")) for name in (*names, project.name(module, call.func)))


class Parser:
    """Everything that some code adds to its parsers."""

    def __init__(self, project: Project, blocks: Sequence[Block]) -> None:
        self._project = project
        self.name = ""
        self.classes: set[str] = set()
        self.flags: dict[str, OwnFlag] = {}
        # The project's own dataclasses among those that it is given.
        self.own_classes: list[Definition] = []
        # Defaults that `set_defaults` gives to what is no flag of the script's own.
        self.other_defaults: dict[str, Value] = {}
        made = parser_calls(project, blocks)
        self.is_closed = len(made) == 1 and self._is_strict(*made[0]) and not any(map(_mentions_argv, blocks))
        for module, call in made:
            self._read_constructor(module, call)
        calls = [(block.module, call) for block in blocks for call in block.all(ast.Call)] if made else []
        for method, read in (("add_argument", self._read_argument), ("set_defaults", self._read_defaults)):
            for module, call in calls:
                if last_name(call.func) == method:
                    read(module, call)

    def _is_strict(self, module: Module, call: ast.Call) -> bool:
        target = self._project.resolve(module, call.func)
        if not isinstance(target, str) or _STOCK.get(target.partition(".")[0]) != target.rpartition(".")[2]:
            return False
        if any(option.arg not in _HARMLESS_OPTIONS for option in call.keywords):
            return False
        methods = _methods_called(module, call)
        parses = [method for method in methods or () if last_name(method.func) not in _HARMLESS_METHODS]
        return bool(parses) and all(map(_refuses_leftovers, parses))

    def _read_constructor(self, module: Module, call: ast.Call) -> None:
        name = self._project.name(module, call.func)
        if self.name in ("", "ArgumentParser"):
            self.name = name
        given = keyword(call, "dataclass_types")
        node = given.value if given else call.args[0] if call.args else None
        if node is None or name == "ArgumentParser":
            return
        if found := assignment(self._project, module, node):
            module, node, _ = found
        for item in node.elts if isinstance(node, ast.Tuple | ast.List) else [node]:
            target = self._project.resolve(module, item)
            lineage = list(self._project.lineage(target)) if isinstance(target, Definition) else [(target, "")]
            # A class's own fields replace those of its bases.
            for ancestor, _ in reversed(lineage):
                self._read_class(ancestor)

    def _read_class(self, target: Target) -> None:
        if isinstance(target, str) and (library := target.partition(".")[0]) in _LIBRARIES:
            self.classes.add(target.rpartition(".")[2])
            # A copy of the library inside the project may have fields of its own.
            self.is_closed = self.is_closed and not self._project.holds(library)
        elif isinstance(target, Definition) and isinstance(target.node, ast.ClassDef):
            self.own_classes.append(target)
            marks = {last_name(getattr(mark, "func", mark)) for mark in target.node.decorator_list}
            self.is_closed &= marks <= {"dataclass"}
            for statement in target.node.body if marks else ():
                if isinstance(statement, ast.AnnAssign):
                    self._read_field(target.module, statement)
                elif isinstance(statement, ast.If | ast.Try):
                    self.is_closed = False
        else:
            self.is_closed = False

    def _read_field(self, module: Module, field: ast.AnnAssign) -> None:
        name, kind = last_name(field.target), set(re.findall(r"\w+", ast.unparse(field.annotation)))
        options = field.value if isinstance(field.value, ast.Call) else None
        if options and self._project.name(module, options.func) not in ("field", "HfArg"):
            options = None
        if "ClassVar" in kind or (options and self._option(module, options, "init") is False):
            return
        default = self._field_default(module, field, options).but(key=name)
        arity = Arity.MANY if kind & {"list", "List"} or (options and _may_set_nargs(options)) else Arity.ONE
        if kind - {"typing", "Optional", "Union", "None"} == {"bool"}:
            is_optional_null = kind != {"bool"} and default.known and default.data is None
            arity = Arity.ONE if is_optional_null else Arity.OPTIONAL
            if default.data is True or not default.known:
                self.flags[f"no_{name}"] = OwnFlag(Arity.SWITCH, default, name, False)
        for spelling in (name, *(self._aliases(module, options) if options else ())):
            self.flags[_key(spelling)] = OwnFlag(arity, default, name)

    def _field_default(self, module: Module, field: ast.AnnAssign, options: ast.Call | None) -> Value:
        node, span = field.value, module.span(field)
        if options:
            given = keyword(options, "default") or keyword(options, "default_factory")
            node, span = (given.value, module.span(given)) if given else (None, span)
            if given and given.arg == "default_factory":
                node = node.body if isinstance(node, ast.Lambda) else None
        return evaluate(self._project, module, node, span) if node else computed(span)

    def _aliases(self, module: Module, options: ast.Call) -> list[str]:
        metadata = self._option(module, options, "metadata", {})
        aliases = metadata.get("aliases", []) if isinstance(metadata, dict) else None
        aliases = self._option(module, options, "aliases", aliases)
        aliases = aliases if isinstance(aliases, list) else [aliases]
        names = [alias for alias in aliases if isinstance(alias, str)]
        self.is_closed &= names == aliases
        return names

    def _read_argument(self, module: Module, call: ast.Call) -> None:
        spellings = [text for text in map(text_of, call.args) if text and text.startswith("-")]
        if not spellings or len(spellings) < len(call.args) or any(not option.arg for option in call.keywords):
            self.is_closed = False
            return
        longest = next((spelling for spelling in spellings if spelling.startswith("--")), spellings[0])
        dest = str(self._option(module, call, "dest") or _key(longest))
        given = keyword(call, "action")
        action = (text_of(given.value) or last_name(given.value)) if given else "store"
        default, arity = computed(module.span(call), dest), self._arity(module, call, action)
        if given := keyword(call, "default"):
            default = evaluate(self._project, module, given.value, module.span(given), dest)
        elif action in ("store_true", "store_false"):
            default = Value(action == "store_false", Origin.DECLARED, default.spans, dest)
        flag = OwnFlag(arity, default, dest, self._option(module, call, "const", action != "store_false"))
        for key in map(_key, spellings):
            # Of two definitions, only one is run.
            self.flags[key] = flag._replace(default=computed(default.spans[0], dest)) if key in self.flags else flag
            if action == "BooleanOptionalAction":
                self.flags[f"no_{key}"] = flag._replace(bare=False)

    def _arity(self, module: Module, call: ast.Call, action: str) -> Arity:
        count = self._option(module, call, "nargs", 1)
        if action in _SWITCHES or count == 0:
            return Arity.SWITCH
        # A count that is not written out may be `argparse.REMAINDER`, and an action may take any number of words.
        self.is_closed &= count is not None and action in ("store", "append", "extend")
        return Arity.ONE if count == 1 else Arity.OPTIONAL if count == "?" else Arity.MANY

    def _read_defaults(self, module: Module, call: ast.Call) -> None:
        for given in call.keywords:
            span = module.span(given)
            keys = [key for key, flag in self.flags.items() if given.arg in (flag.dest, None)]
            for key in keys:
                default = evaluate(self._project, module, given.value, span) if given.arg else computed(span)
                self.flags[key] = self.flags[key]._replace(default=default.but(key=self.flags[key].dest))
            if given.arg and not keys:
                self.other_defaults[given.arg] = computed(span, given.arg)

    def _option(self, module: Module, call: ast.Call, name: str, absent: object = None) -> object:
        """A keyword's plain value; None if it is computed."""
        given = keyword(call, name)
        return plain(evaluate(self._project, module, given.value, module.span(given))) if given else absent


def _key(spelling: str) -> str:
    return spelling.lstrip("-").replace("-", "_")


def _may_set_nargs(field: ast.Call) -> bool:
    """HfArgumentParser hands a field's metadata to `add_argument`."""
    given = keyword(field, "metadata")
    if given is None:
        return False
    return not isinstance(given.value, ast.Dict) or any(not key or text_of(key) == "nargs" for key in given.value.keys)


def _mentions_argv(block: Block) -> bool:
    return any(last_name(node) == "argv" for node in (*block.all(ast.Attribute), *block.all(ast.Name)))


def _refuses_leftovers(call: ast.Call) -> bool:
    strict = (getattr(given.value, "value", None) is _STRICT_OPTIONS.get(str(given.arg), 0) for given in call.keywords)
    return last_name(call.func) in _STRICT_METHODS and not call.args and all(strict)


def _methods_called(module: Module, made: ast.Call) -> list[ast.Call] | None:
    """The calls on a parser and its groups. None if one of them is used in any other way."""
    calls: list[ast.Call] = []
    pending: list[ast.AST] = [made]
    while pending:
        node = pending.pop()
        parent = module.parents[node]
        if isinstance(parent, ast.Attribute) and isinstance(call := module.parents[parent], ast.Call):
            if call.func is not parent:
                return None
            (pending if parent.attr in _GROUP_METHODS else calls).append(call)
        elif isinstance(node, ast.Call) and isinstance(parent, ast.Assign) and len(parent.targets) == 1:
            name = parent.targets[0]
            if not isinstance(name, ast.Name) or len(module.bindings(name)) > 1:
                return None
            pending += module.uses(name)
        else:
            return None
    return calls
