"""The project's own modules. Each is evaluated when a name in it is first needed."""

from __future__ import annotations

import ast
import builtins
import os
import re
import sys
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING

from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.python.interpreter.modules import Lazy, Module
from analyzer.python.interpreter.paths import OutOfSteps, PathEnded
from analyzer.python.interpreter.registries import registering_files
from analyzer.python.libraries import is_well_known, never_followed
from analyzer.python.limits import MAX_MODULES, MAX_STEPS, MAX_TOTAL_LENGTH
from analyzer.python.runtime.functions import Scope
from analyzer.python.runtime.heap import Slots
from analyzer.python.runtime.objects import Thing, Unknown
from analyzer.python.sources import Code, Unparsable, parse
from analyzer.python.terms import constant
from analyzer.source import HOLE

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

# A cache is filled by its own module alone.
_PUBLIC_ASSIGNMENT = re.compile(r"(?i)\s*(?!\w*(?:initiali[sz]ed|cache|logger|warned))[a-z]\w*(?::| =)")
# Modules that may only add to a registry leave room for those that the program surely uses.
_SHARE_OF_REGISTRIES = 0.7


class Imports:
    def __init__(self, m: Machine, code: Code) -> None:
        self._m = m
        self._files = m.invocation.workspace.files
        path = code.source.path
        self.main = Module("__main__", os.path.splitext(path)[0], path)
        self.main.scope = Scope(self.main, code, self.main.attributes.entries)
        self.main.is_loaded = True
        # Every dotted name that the evaluated modules import, with its prefixes.
        self.names: set[str] = set()
        self.loaded: list[Module] = [self.main]
        # How many of the roots are the entry file's folder, or were added to `sys.path`.
        self._sure_roots = 1
        self._modules: dict[str, Module | None] = {}
        self._externals: dict[str, Unknown] = {}
        self._waiting: dict[Module, None] = {}
        # The dicts, lists and parsers that other modules may add to, each with the file that has made it.
        self._registries: dict[int, str] = {}
        self._depth = 0
        self._is_completing = False
        # Whether the files that name a registry's key are being read.
        self._is_searching = False
        self.is_incomplete = False
        # Whether a relative import leads nowhere.
        self.has_unknown_modules = False
        # A probe evaluates no module for the sake of a registry, and only notes that one was asked.
        self.takes_registries_as_whole = False
        self.has_asked_registry = False

    @cached_property
    def _roots(self) -> list[str]:
        """Python's own search path, and then where an installed project would have its packages."""
        invocation, path = self._m.invocation, self.main.path or ""
        depth = invocation.module.count(".") + (1 if invocation.module and path.endswith("__main__.py") else 0)
        top = os.path.normpath(os.path.join(os.path.dirname(path), *[os.pardir] * depth))
        named = invocation.environment["PYTHONPATH"].text.split(":") if "PYTHONPATH" in invocation.environment else []
        found = (invocation.workspace.find_folder(one) for one in named if one and HOLE not in one)
        folders = dict.fromkeys((top, *filter(None, found), *Workspace(self._files, path).folders()))
        return [*folders, *filter(self._files.is_folder, (os.path.join(folder, "src") for folder in folders))]

    def add_root(self, folder: str, index: int | None) -> None:
        """`sys.path.insert`, or without an index `append`. That still comes before the folders that are guessed."""
        self._roots.insert(self._sure_roots if index is None or index < 0 else min(index, self._sure_roots), folder)
        self._sure_roots += 1

    def external(self, dotted: str) -> Thing:
        top, *rest = dotted.split(".")
        if top not in self._externals:
            is_known = is_well_known(top) or hasattr(builtins, top)
            self._externals[top] = Unknown(top, is_library=is_known, reason="" if is_known else f"the module {top}")
        thing: Thing = self._externals[top]
        for name in rest:
            thing = self._m.attribute(thing, name)
        return thing

    def at(self, stem: str, name: str) -> Module | None:
        stem = os.path.normpath(stem)
        if stem not in self._modules:
            path = self._files.cached(("python module", stem), lambda: self._file(stem))
            self._modules[stem] = None if path is None else Module(name, stem, path or None)
        return self._modules[stem]

    def _file(self, stem: str) -> str | None:
        """Empty for a folder without an `__init__.py`."""
        path = next(filter(self._files.is_file, (os.path.join(stem, "__init__.py"), f"{stem}.py")), None)
        return os.path.normpath(path) if path else "" if self._files.is_folder(stem) else None

    def find(self, dotted: str, level: int = 0) -> Module | None:
        """One of the project's modules."""
        parts = dotted.split(".") if dotted else []
        if level:
            home = os.path.dirname(self._m.scope.code.source.path)
            return self.at(os.path.join(home or os.curdir, *[os.pardir] * (level - 1), *parts), dotted)
        if not parts or parts[0] in sys.stdlib_module_names or never_followed(parts[0]):
            return None
        roots = tuple(self._roots)
        stem = self._files.cached(("python import", dotted, roots), lambda: self._search(parts, roots))
        return None if stem is None else self.at(stem, dotted)

    def _search(self, parts: list[str], roots: tuple[str, ...]) -> str | None:
        found = [one for root in roots if (one := self.at(os.path.join(root, *parts), ".".join(parts)))]
        # A folder of data named `datasets` does not hide the library.
        return next(
            (one.stem for one in found if one.path), None if is_well_known(parts[0]) or not found else found[0].stem
        )

    def holds(self, package: str) -> bool:
        """Whether the project has its own copy of a package."""
        return any((one := self.at(os.path.join(root, package), package)) and one.path for root in self._roots)

    def module(self, dotted: str) -> Thing:
        """What `importlib.import_module` gives."""
        return self.find(dotted) or self.external(dotted)

    def note_imported(self, module: Module) -> None:
        """It is evaluated when a name in it is needed, or an entry of a registry."""
        self._waiting[module] = None

    def execute(self, node: ast.Import | ast.ImportFrom) -> None:
        m = self._m
        for alias in node.names:
            dotted = alias.name if isinstance(node, ast.Import) else node.module or ""
            level = node.level if isinstance(node, ast.ImportFrom) else 0
            module = self.find(dotted, level)
            if module:
                self._waiting[module] = None
            elif dotted.partition(".")[0] not in sys.stdlib_module_names:
                # It may not be installed.
                m.risks += 1
                self.has_unknown_modules = self.has_unknown_modules or level > 0
            if not level:
                parts = f"{dotted}.{alias.name}".split(".") if isinstance(node, ast.ImportFrom) else dotted.split(".")
                self.names.update(".".join(parts[: end + 1]) for end in range(len(parts)))
            if isinstance(node, ast.Import):
                name = dotted if alias.asname else dotted.partition(".")[0]
                thing = (self.find(name) if module else None) or self.external(name)
                m.assign(ast.Name(alias.asname or name), thing)
            elif alias.name == "*":
                self._import_all(module, dotted)
            else:
                m.assign(ast.Name(alias.asname or alias.name), self._member(module, dotted, alias.name, level))

    def _member(self, module: Module | None, dotted: str, name: str, level: int) -> Thing:
        if module is None:
            return Unknown(name, reason=f"the module .{dotted}") if level else self.external(f"{dotted}.{name}")
        if inner := self.at(os.path.join(module.stem, name), f"{module.name}.{name}"):
            self._waiting[inner] = None
        lazy = Lazy(module, name)
        # Two paths can be merged only by what the names stand for.
        return lazy.resolve(self._m) if self._m.handlers and self._m.scope.function else lazy

    def _import_all(self, module: Module | None, dotted: str) -> None:
        m, into = self._m, self._m.scope.module
        if module is None:
            into.stars.append(dotted)
            return
        self.load(module)
        into.stars += module.stars
        entries = module.attributes.entries
        listed = m.elements(m.read(entries, "__all__")) if "__all__" in entries else None
        names = {getattr(one, "data", None) for one in listed or ()}
        m.spend(len(entries) // 20)
        for name, content in list(entries.items()):
            if name in names if listed else not str(name).startswith("_"):
                m.store(into.attributes.entries, name, content)

    def load(self, module: Module) -> None:
        if module.is_loaded or module.path is None:
            return
        if self._is_completing and not self._is_searching and self._is_full(_SHARE_OF_REGISTRIES):
            self.is_incomplete = True
            return
        module.is_loaded = True
        if code := self._read(module.path):
            module.scope = Scope(module, code, module.attributes.entries)
            self.loaded.append(module)
            self._run(module)
        else:
            self.is_incomplete = True

    def load_main_as_module(self) -> None:
        self.main.attributes.entries["__name__"] = constant(os.path.basename(self.main.stem))
        self._run(self.main)

    def _is_full(self, share: float = 1) -> bool:
        length = sum(len(one.scope.code.source.text) for one in self.loaded)
        return len(self.loaded) >= MAX_MODULES * share or length > MAX_TOTAL_LENGTH * share

    def _read(self, path: str) -> Code | None:
        if self._is_full():
            limit = f"{MAX_MODULES} or {MAX_TOTAL_LENGTH:,} characters"
            self._m.note_gap(f"some modules were not read: the limit is {limit}")
            return None
        try:
            return parse(self._files.cached(("python text", path), lambda: self._files.read(path)), self._files)
        except (InputError, Unparsable) as error:
            self._m.note_gap(str(error).rstrip("."))
            return None

    def _run(self, module: Module) -> None:
        """As if at the start of the program: no branch that is open now undoes it."""
        m = self._m
        names = ("conditions", "loops", "contexts", "guards", "handlers", "jumps", "carried", "risks", "heap")
        outer = {name: getattr(m, name) for name in (*names, "stops", "requirements")}
        limit = m.step_limit
        if m.is_aside:
            # Others may need the module, so the small allowance of an aside must not cut it short.
            m.step_limit = MAX_STEPS
        is_sure = m.is_sure and not m.handlers and not self._is_completing
        self._depth += 1
        m.conditions, m.loops, m.contexts, m.guards, m.handlers = (), (), (), (), ()
        m.jumps, m.carried, m.heap = [], frozenset(), type(m.heap)()
        if not is_sure:
            m.stops, m.requirements = [], []
        try:
            with m.allowance(MAX_STEPS // 4):
                m.inside(module.scope, lambda: m.reach(m.end, lambda: m.execute(module.scope.code.tree.body)))
        except (PathEnded, OutOfSteps, RecursionError):
            self.is_incomplete = True
        finally:
            self._depth -= 1
            m.step_limit = limit
            for name, content in outer.items():
                setattr(m, name, content)

    def note_container(self, slots: Slots, is_empty: bool) -> None:
        """A registry is an empty one under a public name, or one in a module that defines a way to register."""
        if self._depth:
            m = self._m
            is_public = m.scope.function is None and _PUBLIC_ASSIGNMENT.match(m.here.text)
            if (is_empty and is_public) or (m.scope.code.has_registry and (is_empty or m.scope.function is None)):
                self._registries[slots.born] = m.scope.code.source.path

    def is_being_filled(self, slots: Slots) -> bool:
        """Whether a module that is being imported asks a registry, as it does before it adds to one."""
        return self._depth > 0 and slots.born in self._registries

    def complete(self, slots: Slots, key: Hashable = None) -> bool:
        """Evaluates the modules that are imported and not yet used, if this is a registry. Returns whether any was."""
        if slots.born not in self._registries or self._is_completing:
            return False
        self.has_asked_registry = True
        if self._m.invocation.is_survey:
            self.is_incomplete = self.is_incomplete or any(not module.is_loaded for module in self._waiting)
            return False
        homes = (self._registries[slots.born], self.main.path or "")
        paths = registering_files(self._files, homes, key) if isinstance(key, str) else []
        count = len(self.loaded)
        if len(paths) == 1:
            self._load_files(paths)
        if key not in slots:
            self.load_all()
        # A program may import every file of a folder, or more modules than the limit allows.
        if key not in slots and self.is_incomplete:
            self._load_files(paths)
        return len(self.loaded) > count

    def _load_files(self, paths: list[str]) -> None:
        self._is_completing = self._is_searching = True
        try:
            for path in paths:
                stem = path.removesuffix(".py").removesuffix(f"{os.sep}__init__")
                if module := self.at(stem, os.path.relpath(stem).replace(os.sep, ".")):
                    self.load(module)
        finally:
            self._is_completing = self._is_searching = False

    def load_all(self) -> bool:
        """Evaluates every module that is imported. Returns whether any had not been."""
        count, self._is_completing = len(self.loaded), True
        try:
            with self._m.allowance(MAX_STEPS // 3):
                while self._waiting:
                    module = next(iter(self._waiting))
                    del self._waiting[module]
                    self._load_with_packages(module)
        finally:
            self._is_completing = False
        return len(self.loaded) > count

    def _load_with_packages(self, module: Module) -> None:
        package = self.at(os.path.dirname(module.stem) or os.curdir, module.name.rpartition(".")[0])
        if package and package.path and not package.is_loaded and "." in module.name:
            self._load_with_packages(package)
        self.load(module)

    @property
    def is_probed_registry(self) -> bool:
        return self.takes_registries_as_whole and self.has_asked_registry

    def may_lack_entries(self, slots: Slots) -> bool:
        """Whether this is a registry to which a module that could not be evaluated may add."""
        is_partial = (self.is_incomplete or self._is_completing) and not self.takes_registries_as_whole
        return is_partial and slots.born in self._registries
