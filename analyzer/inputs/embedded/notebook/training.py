"""Which of a notebook's statements train."""

from __future__ import annotations

import ast
from collections.abc import Iterator


class TrainingFinder:
    """Is shown the cells in order, and remembers the trainers and the training functions that they define."""

    def __init__(self) -> None:
        self._trainers = {"trainer"}
        self._functions = {"unsloth_train", "notebook_launcher"}

    def statements(self, tree: ast.Module) -> Iterator[ast.stmt]:
        for statement in tree.body:
            nodes = list(ast.walk(statement))
            for node in nodes:
                if isinstance(node, ast.Assign) and _builds_trainer(node.value):
                    self._trainers.update(map(_last_name, node.targets))
            if not any(self._trains(node) for node in nodes if isinstance(node, ast.Call)):
                continue
            if isinstance(statement, ast.FunctionDef):
                self._functions.add(statement.name)
            elif not isinstance(statement, ast.ClassDef):
                yield statement

    def _trains(self, call: ast.Call) -> bool:
        name = _last_name(call.func)
        if isinstance(call.func, ast.Attribute):
            # A model's own .train() only switches its mode.
            owner = call.func.value
            is_trainer = _builds_trainer(owner) or _last_name(owner) in self._trainers
            return name == "backward" or (name in ("train", "fit") and is_trainer)
        return name in self._functions


def _builds_trainer(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and _last_name(node.func).endswith("Trainer")


def _last_name(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else "?"
