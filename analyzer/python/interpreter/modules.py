"""One of the project's modules, and a name that is imported from one."""

from __future__ import annotations

import builtins
import os
import re
from typing import TYPE_CHECKING

from analyzer.python.runtime.containers import Dict
from analyzer.python.runtime.functions import Scope
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown
from analyzer.python.terms import FALSE, TRUE, constant
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

_MAKES_NAMES = re.compile(r"import \*|globals\(\)|setattr|__getattr__")


class Module(Object):
    """`stem` is its path without `.py` or `/__init__.py`. A package without an `__init__.py` has no `path`."""

    type_name = "module"
    is_unique = True
    scope: Scope

    def __init__(self, name: str, stem: str, path: str | None) -> None:
        self.name = name
        self.stem = stem
        self.path = path
        self.attributes = Dict({"__name__": constant(name), "__file__": constant(os.path.abspath(path or stem))})
        self.attributes.names_settings = True
        # It is as old as the program, whenever it is evaluated.
        self.attributes.entries.born = -id(self)
        self.is_loaded = path is None
        # The modules outside the project from which it imports `*`.
        self.stars: list[str] = []

    def attribute(self, m: Machine, name: str) -> Thing:
        m.imports.load(self)
        if name == "__dict__":
            return self.attributes
        if name in self.attributes.entries and not _is_being_resolved(self.attributes.entries[name]):
            return m.read(self.attributes.entries, name)
        if inner := m.imports.at(os.path.join(self.stem, name), f"{self.name}.{name}"):
            return inner
        if "__getattr__" in self.attributes.entries and not name.startswith("__"):
            found = [self._unknown(m, name)]
            hook = m.read(self.attributes.entries, "__getattr__")
            m.succeeds("Exception", lambda: found.append(m.call(hook, Call((constant(name),)))))
            return found[-1]
        return self._unknown(m, name)

    def has_attribute(self, m: Machine, name: str) -> Value:
        # A program that asks each module of a folder for a class need not have them all evaluated.
        is_file = self.path is not None and not self.is_loaded and not self.path.endswith("__init__.py")
        text = m.invocation.workspace.files.text_of(self.path or "") if is_file else ""
        if text and name not in text and not name.startswith("__") and not _MAKES_NAMES.search(text):
            return FALSE
        m.imports.load(self)
        return TRUE if name in self.attributes.entries else m.unknown()

    def lacks(self, m: Machine, name: str) -> bool:
        """Whether it has no such name, and no way to make or import one that is not seen."""
        m.imports.load(self)
        if self not in m.imports.loaded or self.stars or name in self.attributes.entries or not name.isidentifier():
            return False
        makes_names = re.search(r"globals\(\)|setattr|__getattr__|sys\.modules", self.scope.code.source.text)
        return not makes_names and not m.imports.at(os.path.join(self.stem, name), name)

    def set_attribute(self, m: Machine, name: str, content: Thing) -> None:
        m.imports.load(self)
        self.attributes.put(m, name, content)

    def look_up(self, m: Machine, name: str) -> Thing:
        """A name that its code uses."""
        if name in self.attributes.entries:
            return m.read(self.attributes.entries, name)
        return (
            m.imports.external(name)
            if hasattr(builtins, name) or m.libraries.function(name)
            else self._unknown(m, name)
        )

    def _unknown(self, m: Machine, name: str) -> Thing:
        for star in reversed(self.stars):
            if m.libraries.function(f"{star}.{name}") or len(self.stars) == 1:
                return m.attribute(m.imports.external(star), name)
        return self.member(name)

    def _new_member(self, name: str) -> Unknown:
        return Unknown(f"{self.name}.{name}", owner=self, reason=f"{name} in {self.path or self.stem}")


class Lazy(Object):
    """`from module import name`, until the name is used."""

    def __init__(self, module: Module, name: str) -> None:
        self.module = module
        self.name = name
        self.thing: Thing | None = None
        self.is_resolving = False

    def resolve(self, m: Machine) -> Thing:
        if self.thing is None:
            self.is_resolving = True
            try:
                self.thing = self.module.attribute(m, self.name)
            finally:
                self.is_resolving = False
        return self.thing


def _is_being_resolved(content: object) -> bool:
    return isinstance(content, Lazy) and content.is_resolving
