"""One Python file: its tree, its places, and what each name in it is bound to."""

from __future__ import annotations

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

from analyzer.source import Source, Span

# A tree takes up to 300 times the memory of its text. A longer file counts as not at hand.
MAX_MODULE_LENGTH = 500_000

Node = TypeVar("Node", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef


class Imported(NamedTuple):
    """A dotted name, with the number of dots before it."""

    dotted: str
    level: int = 0


# The statement or parameter that gives a name its value. A bare ast.Name is a loop's variable or the like.
Binding = Imported | ast.AST


class Scope:
    def __init__(self, parent: Scope | None = None, is_class: bool = False) -> None:
        # A class's names are not visible in its methods.
        self.parent: Scope | None = parent.parent if parent and parent.is_class else parent
        self.is_class: bool = is_class
        self.bindings: dict[str, list[Binding]] = {}

    def bind(self, name: str, binding: Binding) -> None:
        self.bindings.setdefault(name, []).append(binding)

    def look_up(self, name: str) -> list[Binding]:
        return self.bindings.get(name) or (self.parent.look_up(name) if self.parent else [])


class Block:
    """A statement at a module's top level, with its nodes by type."""

    def __init__(self, module: Module, statement: ast.stmt) -> None:
        self.module = module
        self.statement = statement
        self.nodes: dict[type, list[ast.AST]] = defaultdict(list)

    def all(self, kind: type[Node]) -> list[Node]:
        return self.nodes.get(kind, [])  # type: ignore[return-value]


class Module:
    """A parsed file. Its functions and classes are walked only when asked for, since most never are."""

    def __init__(self, source: Source, tree: ast.Module, is_main: bool) -> None:
        self.source = source
        self.statements = [statement for statement in tree.body if is_main or not _is_main_guard(statement)]
        self.globals = Scope()
        self.stars: list[Imported] = []
        self.imports: set[str] = set()
        self.parents: dict[ast.AST, ast.AST] = {}
        self._scopes: dict[ast.Name, Scope] = {}
        self._blocks: dict[ast.stmt, Block] = {}
        for statement in self.statements:
            if isinstance(statement, Function | ast.ClassDef):
                self.globals.bind(statement.name, statement)
            else:
                self.block(statement)

    @staticmethod
    def parse(source: Source, is_main: bool = False) -> Module | None:
        if len(source.text) > MAX_MODULE_LENGTH:
            return None
        try:
            return Module(source, _tree(source.text), is_main)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None

    @cached_property
    def blocks(self) -> list[Block]:
        return [self.block(statement) for statement in self.statements]

    def block(self, node: ast.AST) -> Block:
        """The top-level statement that holds a node."""
        while node in self.parents:
            node = self.parents[node]
        assert isinstance(node, ast.stmt)
        if node not in self._blocks:
            self._blocks[node] = Block(self, node)
            self._walk(self._blocks[node])
        return self._blocks[node]

    def bindings(self, name: ast.Name) -> list[Binding]:
        return self._scopes.get(name, self.globals).look_up(name.id)

    def uses(self, name: ast.Name) -> list[ast.Name]:
        """Every place that reads the same variable."""
        same = (other for block in self.blocks for other in block.all(ast.Name) if other.id == name.id)
        return [use for use in same if isinstance(use.ctx, ast.Load) and self.bindings(use) is self.bindings(name)]

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> Span:
        """A node's place, cut at the end of its first line."""
        line = self.source.lines[min(node.lineno, len(self.source.lines)) - 1].rstrip().encode(errors="replace")
        last = node.end_col_offset if node.end_lineno == node.lineno else None
        # Python counts columns in bytes.
        columns = (len(line[:end].decode(errors="replace")) for end in (node.col_offset, last))
        return self.source.span(*(self.source.offset(node.lineno - 1, column) for column in columns))

    def _walk(self, block: Block) -> None:
        pending: list[tuple[ast.AST, Scope]] = [(block.statement, self.globals)]
        while pending:
            node, scope = pending.pop()
            block.nodes[type(node)].append(node)
            if type(node) is ast.Name:
                self._scopes[node] = scope
                if type(node.ctx) is not ast.Load:
                    self._assign(node, scope)
                continue
            if type(node) in _BINDERS:
                scope = self._enter(node, scope, is_top=node is block.statement)
            for child in reversed(list(_children(node))):
                self.parents[child] = node
                pending.append((child, scope))

    def _assign(self, name: ast.Name, scope: Scope) -> None:
        parent = self.parents[name]
        if not isinstance(parent, ast.AnnAssign) or parent.value:
            scope.bind(name.id, parent if isinstance(parent, ast.Assign | ast.AnnAssign) else name)

    def _enter(self, node: ast.AST, scope: Scope, is_top: bool) -> Scope:
        """Binds the names that a node defines, and gives the scope of its children."""
        if isinstance(node, ast.arg):
            scope.bind(node.arg, node)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            outer = self.globals if isinstance(node, ast.Global) else scope.parent or scope
            for name in node.names:
                scope.bindings[name] = outer.look_up(name) or outer.bindings.setdefault(name, [])
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self._import(node, scope)
        else:
            if isinstance(node, Function | ast.ClassDef) and not is_top:
                scope.bind(node.name, node)
            return Scope(scope, isinstance(node, ast.ClassDef))
        return scope

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        package, level = (node.module or "", node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
        for alias in node.names:
            parts = [part for part in (*package.split("."), *alias.name.split(".")) if part not in ("", "*")]
            if not level:
                self.imports.update(".".join(parts[: end + 1]) for end in range(len(parts)))
            if alias.name == "*":
                self.stars.append(Imported(package, level))
            elif isinstance(node, ast.Import) and not alias.asname:
                scope.bind(parts[0], Imported(parts[0]))
            else:
                scope.bind(alias.asname or alias.name, Imported(".".join(parts), level))


# A project's entry scripts import the same few modules.
@lru_cache(maxsize=32)
def _tree(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


_BINDERS = frozenset(
    (
        *(ast.arg, ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom),
        *(ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef),
    )
)


def _children(node: ast.AST) -> Iterator[ast.AST]:
    """Less constants and contexts, which are half of all nodes and are only ever reached from their parents."""
    for field in node._fields:
        content = getattr(node, field, None)
        for child in content if type(content) is list else (content,):
            if isinstance(child, ast.AST) and child._fields and type(child) is not ast.Constant:
                yield child


def _is_main_guard(statement: ast.stmt) -> bool:
    test = statement.test if isinstance(statement, ast.If) else None
    return isinstance(test, ast.Compare) and last_name(test.left) == "__name__" and isinstance(test.ops[0], ast.Eq)


def last_name(node: ast.AST | None) -> str:
    """`c` for `c` and for `a.b.c`, and nothing for any other expression."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def keyword(call: ast.Call, name: str) -> ast.keyword | None:
    return next((given for given in call.keywords if given.arg == name), None)


def text_of(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
