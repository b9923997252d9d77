"""Follows a name to its definition, through the project's own modules."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from analyzer.errors import InputError
from analyzer.files import Files, Workspace
from analyzer.python.modules import Binding, Imported, Module, last_name

MAX_MODULES = 32
MAX_HOPS = 12
MAX_ANCESTORS = 32
# These are known by their names, also where the project is a checkout of one.
_FRAMEWORKS = frozenset(
    (
        *("accelerate", "axolotl", "deepspeed", "lightning", "llamafactory", "megatron", "openrlhf", "peft"),
        *("pytorch_lightning", "swift", "torch", "torchtune", "transformers", "trl", "verl", "vllm"),
    )
)


class Definition(NamedTuple):
    """A class, a function, an assignment or a parameter in the project."""

    module: Module
    node: ast.AST

    @property
    def assigned(self) -> ast.expr | None:
        return self.node.value if isinstance(self.node, ast.Assign | ast.AnnAssign) else None


# A text is the dotted name of something outside the project. None is a name that may be several things.
Target = Definition | str | None


class Project:
    """The modules that an entry file can import, each read when a name first leads to it."""

    def __init__(self, files: Files, entry: Module, packages: int) -> None:
        """`packages` is the number of packages above the entry file that `python -m` named."""
        self._files = files
        self._entry = entry
        self._packages = packages
        self._modules: dict[str, Module | None] = {}
        self._members: dict[tuple[Module, str], Target] = {}

    @property
    def modules(self) -> list[Module]:
        return [self._entry, *filter(None, self._modules.values())]

    def holds(self, package: str) -> bool:
        return any(self._file(os.path.join(root, package)) for root in self._roots)

    def resolve(self, module: Module, node: ast.AST, hops: int = 0) -> Target:
        """What a name or a dotted name stands for. `Alias = Name` is seen through."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if not isinstance(node, ast.Name):
            return None
        if bindings := module.bindings(node):
            return self._follow(module, bindings, attributes, hops)
        return None if attributes else self._member(module, node.id, hops)

    def name(self, module: Module, node: ast.AST) -> str:
        """The last part of the name under which something is defined, or else the one written."""
        target = self.resolve(module, node)
        if isinstance(target, str):
            return target.rpartition(".")[2]
        return getattr(target.node, "name", last_name(node)) if target else last_name(node)

    def lineage(self, start: Definition) -> Iterator[tuple[Target, str]]:
        """A class and its ancestors, each before its own bases, with their names."""
        pending: list[tuple[Target, str]] = [(start, getattr(start.node, "name", ""))]
        for _ in range(MAX_ANCESTORS):
            if not pending:
                return
            target, name = pending.pop()
            yield target, name
            if isinstance(target, Definition) and isinstance(target.node, ast.ClassDef):
                for base in reversed(target.node.bases):
                    base = base.value if isinstance(base, ast.Subscript) else base
                    if last_name(base) != "object":
                        pending.append(self._base(target.module, target.node, base))
        yield None, ""

    def _base(self, module: Module, child: ast.ClassDef, base: ast.expr) -> tuple[Target, str]:
        if isinstance(base, ast.Name) and base.id == child.name:
            # `class Trainer(Trainer)` extends what the name stood for until then.
            earlier = [binding for binding in module.bindings(base) if binding is not child]
            return self._follow(module, earlier, [], 0), base.id
        return self.resolve(module, base), self.name(module, base)

    def _follow(self, module: Module, bindings: list[Binding], attributes: list[str], hops: int) -> Target:
        if bindings and isinstance(last := bindings[-1], ast.ClassDef) and last.name in map(last_name, last.bases):
            bindings = [last]
        if len(set(bindings)) != 1 or hops > MAX_HOPS:
            return None
        binding = bindings[0]
        if isinstance(binding, Imported):
            return self._import(module, [*binding.dotted.split("."), *attributes], binding.level, hops + 1)
        if attributes:
            return None
        definition = Definition(module, binding)
        if isinstance(alias := definition.assigned, ast.Name | ast.Attribute) and last_name(alias)[0].isupper():
            target = self.resolve(module, alias, hops + 1)
            if isinstance(target, str) or (target and isinstance(target.node, ast.ClassDef)):
                return target
        return definition

    def _import(self, importer: Module, parts: list[str], level: int, hops: int) -> Target:
        home = self._load(importer, parts[:-1], level)
        return self._member(home, parts[-1], hops) if home else "." * level + ".".join(parts)

    def _member(self, module: Module, name: str, hops: int) -> Target:
        if (module, name) not in self._members:
            # Modules may import each other.
            self._members[module, name] = None
            self._members[module, name] = self._find_member(module, name, hops)
        return self._members[module, name]

    def _find_member(self, module: Module, name: str, hops: int) -> Target:
        if bindings := module.globals.look_up(name):
            return self._follow(module, bindings, [], hops)
        homes = (self._load(module, star.dotted.split("."), star.level) for star in reversed(module.stars))
        return next(filter(None, (self._member(home, name, hops + 1) for home in homes if home)), None)

    def _load(self, importer: Module, parts: list[str], level: int) -> Module | None:
        if level:
            roots = [os.path.join(os.path.dirname(importer.source.path), *[os.pardir] * (level - 1))]
        elif not parts or parts[0] in _FRAMEWORKS or parts[0] in sys.stdlib_module_names:
            return None
        else:
            roots = self._roots
        path = next(filter(None, (self._file(os.path.join(root, *parts)) for root in roots)), None)
        if path and path not in self._modules and len(self._modules) < MAX_MODULES:
            try:
                self._modules[path] = Module.parse(self._files.read(path))
            except InputError:
                self._modules[path] = None
        return self._modules.get(path or "")

    def _file(self, stem: str) -> str | None:
        paths = (os.path.normpath(os.path.join(stem, "__init__.py")), os.path.normpath(stem) + ".py")
        return next(filter(self._files.is_file, paths), None)

    @cached_property
    def _roots(self) -> list[str]:
        """Where an installed project or a PYTHONPATH would have its packages."""
        path = self._entry.source.path
        top = os.path.normpath(os.path.join(os.path.dirname(path), *[os.pardir] * self._packages))
        folders = dict.fromkeys((top, *Workspace(self._files, path).folders()))
        sources = filter(self._files.is_folder, (os.path.join(folder, "src") for folder in folders))
        return [*folders, *sources]
