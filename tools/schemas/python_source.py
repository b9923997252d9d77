"""Classes, fields and literals in a release's Python files."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from tools.schemas.sources import Files

# One declaration of a setting, with the keys of a table's entry.
Entry = dict[str, Any]
Group = dict[str, Entry]
KINDS = {"int": "int", "float": "float", "str": "text", "bool": "bool"}
COMPUTED = object()


def literal(node: ast.AST | None) -> Any:
    try:
        return COMPUTED if node is None else ast.literal_eval(node)
    except (ValueError, TypeError):
        return COMPUTED


def keywords(node: ast.AST | None) -> dict[str, ast.expr]:
    """The keywords of a call, or the items of a dict with texts for keys."""
    if isinstance(node, ast.Dict):
        return {literal(key): value for key, value in zip(node.keys, node.values, strict=True)}
    return {one.arg: one.value for one in node.keywords if one.arg} if isinstance(node, ast.Call) else {}


def last_name(node: ast.AST) -> str:
    return ast.unparse(node).partition("[")[0].rpartition(".")[2]


def items(node: ast.Subscript) -> list[ast.expr]:
    return list(node.slice.elts) if isinstance(node.slice, ast.Tuple) else [node.slice]


def members(annotation: ast.expr) -> list[ast.expr]:
    """The alternatives of a union in their order, None among them."""
    if isinstance(annotation, ast.BinOp):
        return members(annotation.left) + members(annotation.right)
    if isinstance(annotation, ast.Subscript) and last_name(annotation) in ("Union", "Optional"):
        inner = [member for item in items(annotation) for member in members(item)]
        return [*inner, ast.Constant(None)] if last_name(annotation) == "Optional" else inner
    return [annotation]


def without_none(alternatives: list[ast.expr]) -> list[ast.expr]:
    return [one for one in alternatives if ast.unparse(one) != "None"]


def with_default(entry: Entry, default: object) -> Entry:
    is_plain = default is None or isinstance(default, str | int) or (isinstance(default, float) and abs(default) < 1e30)
    return entry | {"default": default} if is_plain else entry


class Field(NamedTuple):
    name: str
    annotation: ast.expr
    default: object
    # What `field(...)` or `Field(...)` is given.
    options: dict[str, ast.expr]


class Source:
    def __init__(self, files: Files) -> None:
        self.trees = {path: ast.parse(text) for path, text in files.items() if path.endswith(".py")}
        self.all_classes = [
            node for tree in self.trees.values() for node in tree.body if isinstance(node, ast.ClassDef)
        ]
        # Of two classes with one name, the shorter is a stub that forwards to the other.
        self.classes = {node.name: node for node in sorted(self.all_classes, key=lambda one: len(own_fields(one)))}

    def nodes(self) -> Iterator[ast.AST]:
        return (node for tree in self.trees.values() for node in ast.walk(tree))

    def fields(self, name: str, *, without: str = "") -> list[Field]:
        """A class's fields, those of its bases first, less those of the base `without`."""
        if name not in self.classes or name == without:
            return []
        bases = [base for base in map(last_name, self.classes[name].bases) if base != name]
        inherited = [field for base in reversed(bases) for field in self.fields(base, without=without)]
        return list({field.name: field for field in (*inherited, *own_fields(self.classes[name]))}.values())

    def choices(self, annotation: ast.expr) -> list[str]:
        """The values of a Literal or an enum, as they are typed. Empty for another type, or if one is computed."""
        values: list[object] = []
        name = last_name(annotation)
        if isinstance(annotation, ast.Subscript) and name == "Literal":
            values = [literal(item) for item in items(annotation)]
        elif name in self.classes and any("Enum" in ast.unparse(base) for base in self.classes[name].bases):
            values = [literal(node.value) for node in self.classes[name].body if isinstance(node, ast.Assign)]
        return [] if COMPUTED in values else [str(value) for value in values]

    def typed(self, annotation: ast.expr) -> Entry:
        if choices := self.choices(annotation):
            return {"choices": choices}
        return {"kind": KINDS[last_name(annotation)]} if last_name(annotation) in KINDS else {}


def own_fields(node: ast.ClassDef) -> list[Field]:
    found = []
    for statement in node.body:
        if not isinstance(statement, ast.AnnAssign) or "ClassVar" in ast.unparse(statement.annotation):
            continue
        default, options = statement.value, {}
        if isinstance(default, ast.Call) and last_name(default.func).lower() == "field":
            options = keywords(default)
            default = default.args[0] if default.args else options.get("default")
        name = ast.unparse(statement.target)
        if not name.startswith("_") and literal(options.get("init")) is not False:
            found.append(Field(name, statement.annotation, literal(default), options))
    return found
