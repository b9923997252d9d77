"""Modules that a program finds by their path, or by listing one of its own folders."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from analyzer.python.interpreter.modules import Module
from analyzer.python.libraries import Models
from analyzer.python.runtime.classes import namespace
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.objects import Call, Native, Object, Thing, text_of
from analyzer.python.terms import constant
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_MOST_LISTED = 200


def _module_at(m: Machine, path: Value) -> Module | None:
    text = text_of(path) or ""
    found = m.invocation.workspace.find(text) if text.endswith(".py") else None
    if found is None:
        return None
    stem = found.removesuffix(".py").removesuffix(f"{os.sep}__init__")
    return m.imports.at(stem, os.path.basename(stem))


class Source(Object):
    """A module's spec, or its loader."""

    def __init__(self, module: Module) -> None:
        self.module = module

    def attribute(self, m: Machine, name: str) -> Thing:
        return self if name == "loader" else super().attribute(m, name)

    def do_load_module(self, m: Machine, call: Call) -> Thing:
        m.imports.load(self.module)
        return self.module

    do_exec_module = do_load_module


@MODELS.function("importlib.util.spec_from_file_location", "importlib.machinery.SourceFileLoader")
def _source(m: Machine, call: Call) -> Thing | None:
    module = _module_at(m, call.value(1, "location"))
    return module and Source(module)


MODELS.function("importlib.util.module_from_spec")(lambda m, call: getattr(call.get(0), "module", None))
MODELS.function("imp.load_source")(lambda m, call: _module_at(m, call.value(1)))


@MODELS.function("runpy.run_path")
def _run_path(m: Machine, call: Call) -> Thing | None:
    module = _module_at(m, call.value(0)) if len(call.things) == 1 else None
    return module and module.attribute(m, "__dict__")


@MODELS.function("pydoc.locate")
def _locate(m: Machine, call: Call) -> Thing | None:
    home, _, name = (call.text(0) or "").rpartition(".")
    return m.attribute(m.imports.module(home), name) if home else None


class Loaded(Object):
    """`sys.modules`."""

    def item(self, m: Machine, key: Thing) -> Thing:
        name, own = text_of(key), m.scope.module
        return own if name == own.name else (m.imports.find(name) if name else None) or super().item(m, key)


MODELS.constant("sys.modules")(lambda m: Loaded())


def _listed(m: Machine, folder: Value) -> list[str] | None:
    """The names in a folder of code that is found from `__file__`. Any other may hold more when the job runs."""
    path, files = text_of(folder) or "", m.invocation.workspace.files
    names = files.list_folder(path) if os.path.isabs(path) and not any(leaf.key for leaf in folder.leaves()) else []
    is_code = len(names) <= _MOST_LISTED and 2 * sum(name.endswith(".py") for name in names) > len(names)
    return names if is_code or "__init__.py" in names[:_MOST_LISTED] else None


@MODELS.function("os.listdir")
def _list_folder(m: Machine, call: Call) -> Thing | None:
    names = _listed(m, call.value(0, "path"))
    return None if names is None else Sequence(map(constant, names))


@MODELS.function("os.scandir")
def _scan_folder(m: Machine, call: Call) -> Thing | None:
    folder, files = call.value(0, "path"), m.invocation.workspace.files

    def entry(name: str) -> Thing:
        path = os.path.join(folder.data, name)
        is_file = Native(lambda m, call: constant(files.is_file(path)))
        is_dir = Native(lambda m, call: constant(files.is_folder(path)))
        return namespace(Dict({"name": constant(name), "path": constant(path), "is_file": is_file, "is_dir": is_dir}))

    names = _listed(m, folder)
    return None if names is None else Sequence(map(entry, names))
