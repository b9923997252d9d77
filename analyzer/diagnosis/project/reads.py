"""Where a Python file reads keys, and under which conditions. Nothing is evaluated."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzer.python.sources import Code, Unparsable, last_name, parse
from analyzer.repository import Repository
from analyzer.source import Source

Names = tuple[str, ...]
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Condition(NamedTuple):
    # None where it is no plain test, as in a `try` or a `case`.
    test: ast.expr | None
    holds: bool = True


Conditions = tuple[Condition, ...]


class Read(NamedTuple):
    """`cfg.data.size`, `cfg["data"]["size"]` or `cfg.data.get("size")`."""

    function: Function
    # What the key is read from, as `("cfg", "data")`.
    holder: Names
    key: str
    node: ast.expr
    conditions: Conditions

    @property
    def is_strict(self) -> bool:
        """Whether it fails for a key that is absent."""
        if isinstance(self.node, ast.Call):
            return last_name(self.node.func) == "getattr" and len(self.node.args) == 2
        return isinstance(getattr(self.node, "ctx", None), ast.Load)


class Function:
    """A function's own statements, or a module's."""

    def __init__(self, code: Code, name: str, owner: str, body: Sequence[ast.stmt]) -> None:
        self.code = code
        self.name = name
        # The class whose method it is.
        self.owner = owner
        self.reads: list[Read] = []
        # By the name of what is called, the conditions of each call.
        self.calls: dict[str, list[Conditions]] = {}
        # The variables that stand for a part of a config, as after `data = cfg["data"]`.
        self._aliases: dict[str, Names] = {}
        self._assigned: set[str] = set()
        self._parts(body, ())

    def names(self, node: ast.expr) -> Names:
        """The variable and the keys that lead to a value. Empty for any other expression."""
        if isinstance(node, ast.Name):
            return self._aliases.get(node.id, (node.id,))
        holder, key = _access(node)
        start = self.names(holder) if holder else ()
        return (*start, key) if start else ()

    def _parts(self, nodes: Sequence[ast.AST] | Iterator[ast.AST], conditions: Conditions) -> Conditions:
        """Returns the conditions under which what follows them is reached."""
        for node in nodes:
            if isinstance(node, ast.If):
                conditions = self._branches(node, conditions)
            elif isinstance(node, ast.expr):
                self._expression(node, conditions)
            elif not isinstance(node, _Definition):
                inner = (*conditions, Condition(None)) if _guards_its_parts(node) else conditions
                self._parts(ast.iter_child_nodes(node), inner)
                self._note_alias(node)
        return conditions

    def _branches(self, node: ast.If, conditions: Conditions) -> Conditions:
        self._expression(node.test, conditions)
        is_main = "__main__" in self.code.source.lines[node.lineno - 1]
        self._parts(node.body, conditions if is_main else (*conditions, Condition(node.test)))
        otherwise = self._parts(node.orelse, (*conditions, Condition(node.test, holds=False)))
        if _leaves(node.body[-1]):
            return otherwise
        return (*conditions, Condition(None)) if _may_leave(node) else conditions

    def _note_alias(self, node: ast.AST) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
        for name in (target.id for target in targets if isinstance(target, ast.Name)):
            names = self.names(node.value) if isinstance(node, ast.Assign | ast.AnnAssign) and node.value else ()
            self._aliases.pop(name, None)
            if len(names) > 1 and name not in self._assigned:
                self._aliases[name] = names
            self._assigned.add(name)

    def _expression(self, node: ast.expr, conditions: Conditions) -> None:
        if isinstance(node, ast.BoolOp):
            for part in node.values:
                self._expression(part, conditions)
                conditions = (*conditions, Condition(part, holds=isinstance(node.op, ast.And)))
        elif isinstance(node, ast.IfExp):
            self._expression(node.test, conditions)
            self._expression(node.body, (*conditions, Condition(node.test)))
            self._expression(node.orelse, (*conditions, Condition(node.test, holds=False)))
        elif not isinstance(node, ast.Name | ast.Constant | ast.Lambda):
            holder, key = _access(node)
            if holder and (names := self.names(holder)):
                self.reads.append(Read(self, names, key, node, conditions))
            parts = list(ast.iter_child_nodes(node))
            if any(loop.ifs for loop in getattr(node, "generators", ())):
                conditions = (*conditions, Condition(None))
            if isinstance(node, ast.Call):
                self.calls.setdefault(last_name(node.func), []).append(conditions)
                # A method's name is no key.
                parts[0] = node.func.value if isinstance(node.func, ast.Attribute) else node.func
            self._parts([part for part in parts if part._fields], conditions)


def _guards_its_parts(node: ast.AST) -> bool:
    """Whether a part of the statement may be skipped, or its KeyError be caught."""
    if isinstance(node, ast.With):
        return any("suppress(" in ast.unparse(item) for item in node.items)
    return isinstance(node, ast.Match) or bool(getattr(node, "handlers", None))


def _may_leave(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return any(map(_may_leave, (*node.body, *node.orelse)))
    return _leaves(node)


def _leaves(node: ast.stmt) -> bool:
    """An exit with a message or a status other than 0 is a refusal, and no way around what follows."""
    is_exit = isinstance(node, ast.Expr) and ast.unparse(node) in ("sys.exit(0)", "sys.exit()", "exit(0)", "exit()")
    return is_exit or isinstance(node, ast.Return | ast.Continue)


def _access(node: ast.expr) -> tuple[ast.expr | None, str]:
    """What the node takes a key from, and that key."""
    holder: ast.expr | None = None
    key: ast.expr | None = None
    if isinstance(node, ast.Attribute):
        return node.value, node.attr
    if isinstance(node, ast.Subscript):
        holder, key = node.value, node.slice
    elif isinstance(node, ast.Call) and node.args:
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("get", "pop"):
            holder, key = node.func.value, node.args[0]
        elif last_name(node.func) == "getattr" and len(node.args) > 1:
            holder, key = node.args[:2]
    return (holder, key.value) if isinstance(key, ast.Constant) and isinstance(key.value, str) else (None, "")


def functions_in(repository: Repository, path: str) -> list[Function]:
    """The module itself comes first. There are none in a file that cannot be parsed."""

    def read() -> list[Function]:
        try:
            code = parse(Source(os.path.relpath(repository.absolute(path)), repository.text(path)), repository.files)
            return [Function(code, "", "", code.tree.body), *_functions(code, code.tree.body, "")]
        except (Unparsable, RecursionError):
            return []

    return repository.files.cached(("reading functions", repository.root, path), read)


def _functions(code: Code, body: Sequence[ast.stmt], owner: str) -> Iterator[Function]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(code, node.body, node.name)
        elif isinstance(node, _Definition):
            yield Function(code, node.name, owner, node.body)
            yield from _functions(code, node.body, "")
