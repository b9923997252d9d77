"""The settings that a config function returns, as in `--module llama3 --config llama3_8b`.

Such a function nests calls of config classes, or changes the result of another function in its file. Anything else
gives unknown settings.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping

from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.python.sources import Code, Unparsable, last_name, parse
from analyzer.settings.documents import entries
from analyzer.values import MAX_NUMBER, Origin, Value

_MOST_CALLS = 50
_ARITHMETIC: Mapping[type, Callable[[Value, Value], Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def read_recipe(module: str, function: str, workspace: Workspace) -> Value:
    """A tree of settings, or an unknown value where the function is not at hand."""
    path = module.replace(".", "/")
    folders = (f"torchtitan/models/{path}", f"torchtitan/experiments/{path}", path)
    unread = Value.unknown(f"the config function {function}")
    try:
        paths = (*(f"{folder}/config_registry.py" for folder in folders), f"{path}.py")
        source = next(filter(None, map(workspace.read, paths)), None)
        return _Reader(parse(source, workspace.files), unread).call(function, [], {}) if source else unread
    except (InputError, Unparsable, RecursionError):
        return unread


class _Reader:
    def __init__(self, code: Code, unread: Value) -> None:
        self._code, self._unread = code, unread
        self._functions = {node.name: node for node in code.tree.body if isinstance(node, ast.FunctionDef)}
        self._calls = 0

    def call(self, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        function = self._functions.get(name)
        self._calls += 1
        if function is None or function.decorator_list or self._calls > _MOST_CALLS:
            return self._unread
        parameters = [parameter.arg for parameter in function.args.args]
        defaults = (self._value(node, {}) for node in reversed(function.args.defaults))
        names = dict(zip(reversed(parameters), defaults, strict=False))
        names |= dict(zip(parameters, arguments, strict=False)) | keywords
        for statement in function.body:
            if isinstance(statement, ast.Return):
                return self._value(statement.value, names)
            if isinstance(statement, ast.Assign):
                value = self._value(statement.value, names)
                for target in statement.targets:
                    self._store(target, value, names)
            elif any(isinstance(node, ast.Return) for node in ast.walk(statement)):
                break
            elif not isinstance(statement, ast.Assert):
                self._forget(statement, names)
        return self._unread

    def _value(self, node: ast.expr | None, names: dict[str, Value]) -> Value:
        if isinstance(node, ast.Constant) and (not isinstance(node.value, int) or node.value < MAX_NUMBER):
            return Value(node.value, Origin.DECLARED, (self._code.span(node),))
        if isinstance(node, ast.Name):
            return names.get(node.id, self._unread)
        if isinstance(node, ast.Attribute):
            return entries(self._value(node.value, names)).get(node.attr, self._unread)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return self._number(self._value(node.operand, names) * -1, node)
        if isinstance(node, ast.BinOp) and (compute := _ARITHMETIC.get(type(node.op))):
            return self._number(compute(self._value(node.left, names), self._value(node.right, names)), node)
        return self._result(node, names) if isinstance(node, ast.Call) else self._unread

    def _number(self, result: Value, node: ast.expr) -> Value:
        if result.number is None or not -MAX_NUMBER < result.number < MAX_NUMBER:
            return self._unread
        return Value(result.number, Origin.DECLARED, (self._code.span(node),))

    def _result(self, call: ast.Call, names: dict[str, Value]) -> Value:
        if any(keyword.arg is None for keyword in call.keywords):
            return self._unread
        arguments = [self._value(node, names) for node in call.args]
        keywords = {str(keyword.arg): self._value(keyword.value, names) for keyword in call.keywords}
        name = last_name(call.func)
        if name == "replace" and arguments and isinstance(arguments[0].data, dict):
            return Value(arguments[0].data | keywords)
        if isinstance(call.func, ast.Name) and name in self._functions:
            return self.call(name, arguments, keywords)
        return Value(keywords) if name.endswith("Config") and not arguments else self._unread

    def _store(self, target: ast.expr, value: Value, names: dict[str, Value]) -> None:
        if isinstance(target, ast.Name):
            names[target.id] = value
        elif isinstance(target, ast.Attribute):
            self._section(target.value, names)[target.attr] = value
        elif isinstance(target, ast.Tuple):
            for item in target.elts:
                self._store(item, self._unread, names)

    def _section(self, node: ast.expr, names: dict[str, Value]) -> dict[str, Value]:
        """The fields of `config.training`. A section that the config left at its default is made here."""
        if isinstance(node, ast.Attribute):
            return entries(self._section(node.value, names).setdefault(node.attr, Value({})))
        return entries(self._value(node, names))

    def _forget(self, statement: ast.stmt, names: dict[str, Value]) -> None:
        """Makes unknown what a branch, a loop or a helper's call may change."""
        for node in ast.walk(statement):
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
                self._store(node, self._unread, names)
            elif isinstance(node, ast.Call):
                for given in (*node.args, *(keyword.value for keyword in node.keywords)):
                    if isinstance(given, ast.Name | ast.Attribute) and entries(self._value(given, names)):
                        self._store(given, self._unread, names)
