"""Attributes by name, types, copies, wrappers of functions, and code that is given as a text."""

from __future__ import annotations

import ast
import os
import warnings
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

from analyzer.python.interpreter.modules import Module
from analyzer.python.libraries import FunctionModel, Models
from analyzer.python.libraries.pure import pure
from analyzer.python.libraries.system import FileText
from analyzer.python.runtime.classes import Class, Instance, namespace, new_instance
from analyzer.python.runtime.containers import Container, Dict, NotKnown, Sequence
from analyzer.python.runtime.functions import Descriptor, Function, Partial, Scope
from analyzer.python.runtime.merging import Choice, Maybe
from analyzer.python.runtime.objects import Call, Native, Object, Thing, Unknown, name_of, scalar, text_of
from analyzer.python.sources import Snippet, Unparsable, parse, parse_expression, parse_import
from analyzer.python.terms import FALSE, NONE, TRUE, constant, either, term
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_BUILTIN_TYPES = {"int": int, "float": float, "str": str, "bool": bool, "list": list, "tuple": tuple, "dict": dict}
_BUILTIN_TYPES |= {"set": set, "NoneType": type(None), "bytes": bytes, "type": type, "range": range}
_ROOTS = frozenset(("Dataset", "Module", "Sampler"))
_ABSTRACT = {
    **dict.fromkeys(("Mapping", "MutableMapping", "Dict"), ("dict",)),
    "Sequence": ("list", "tuple", "str"),
    "List": ("list",),
    "Iterable": ("list", "tuple", "str", "dict", "set"),
    **dict.fromkeys(("Number", "Real"), ("int", "float", "bool")),
    "int": ("int", "bool"),
}


@MODELS.function("getattr")
def _getattr(m: Machine, call: Call) -> Thing | None:
    thing, name = call.get(0), call.text(1)
    if name is None:
        if isinstance(thing, Instance):
            thing.attributes.was_listed = True
        return None
    if len(call.args) < 3:
        return m.attribute(thing, name)
    return m.fork(m.has_attribute(thing, name), lambda: m.attribute(thing, name), lambda: call.args[2])


@MODELS.function("hasattr")
def _hasattr(m: Machine, call: Call) -> Thing | None:
    name = call.text(1)
    return None if name is None else m.has_attribute(call.get(0), name)


@MODELS.function("setattr")
def _setattr(m: Machine, call: Call) -> Thing:
    thing = call.get(0)
    if (name := call.text(1)) is not None:
        m.as_object(thing).set_attribute(m, name, call.get(2))
    elif isinstance(thing, Instance | Class | Module):
        thing.attributes.forget(m, Value.unknown(f"the attribute that {m.here.path}:{m.here.line} sets"))
    else:
        m.forget([thing])
    return NONE


@MODELS.function("object.__setattr__")
def _set_plainly(m: Machine, call: Call) -> Thing:
    """It goes past the class's own `__setattr__`, as wrappers and frozen dataclasses must."""
    thing, name = call.get(0), call.text(1)
    if not isinstance(thing, Instance) or name is None or name == "__dict__":
        return _setattr(m, call)
    thing.attributes.put(m, name, call.get(2))
    return NONE


@MODELS.function("object.__getattribute__")
def _get_plainly(m: Machine, call: Call) -> Thing | None:
    thing, name = call.get(0), call.text(1)
    if not isinstance(thing, Instance) or name is None:
        return None
    is_there = name == "__dict__" or name in thing.attributes.entries or thing.cls.find(m, name) is not None
    return thing.attribute(m, name) if is_there else None


@MODELS.function("delattr")
def _delattr(m: Machine, call: Call) -> Thing:
    thing, name = call.get(0), call.text(1)
    if isinstance(thing, Instance) and name is not None:
        thing.attributes.remove(m, name)
    else:
        m.forget([thing])
    return NONE


MODELS.function("globals")(lambda m, call: m.scope.module.attributes)


@MODELS.function("locals", "vars")
def _variables(m: Machine, call: Call) -> Thing:
    if call.args:
        return m.attribute(call.args[0], "__dict__")
    return m.scope.module.attributes if m.scope is m.scope.module.scope else Dict(m.scope.variables)


@MODELS.function("type")
def _type(m: Machine, call: Call) -> Thing | None:
    thing = call.get(0)
    if isinstance(thing, Instance):
        return thing.cls
    name = m.as_object(thing).type_name
    return m.imports.external(name) if name in _BUILTIN_TYPES and len(call.args) == 1 else None


@MODELS.function("callable")
def _callable(m: Machine, call: Call) -> Thing | None:
    thing = call.get(0)
    if isinstance(thing, Function | Class | Partial | Native):
        return TRUE
    return FALSE if isinstance(thing, Container) or (isinstance(thing, Value) and thing.known) else None


@MODELS.function("isinstance")
def _isinstance(m: Machine, call: Call) -> Thing:
    kinds, result = call.get(1), FALSE
    for kind in kinds.content.known if isinstance(kinds, Sequence) else (kinds,):
        result = either(result, is_instance(m, call.get(0), kind))
    return m.unknown() if isinstance(kinds, Sequence) and kinds.content.is_open else result


def is_instance(m: Machine, thing: Thing, kind: Thing) -> Value:
    if isinstance(thing, Choice):
        return scalar(thing.each(m, lambda one: is_instance(m, one, kind)))
    wanted = name_of(kind).rpartition(".")[2]
    if isinstance(thing, Instance):
        return _is_own_instance(m, thing.cls, kind, wanted)
    own = m.as_object(thing).type_name.rpartition(".")[2]
    if isinstance(thing, Unknown) and thing.is_instance:
        made_by = thing.last_name.removesuffix("()")
        if wanted and made_by == wanted:
            return TRUE
        if _is_scalar_type(wanted) or (made_by.endswith("Dataset") and wanted in _BUILTIN_TYPES):
            return FALSE
    if not own or not (wanted or isinstance(kind, Class)):
        return m.unknown()
    matches = own in _ABSTRACT.get(wanted, (wanted,)) or wanted == "object" or wanted in getattr(thing, "also_is", ())
    if matches or own in _BUILTIN_TYPES or isinstance(kind, Class) or wanted in _BUILTIN_TYPES or own == "function":
        return term(matches, "isinstance", *([thing] if isinstance(thing, Value) else []))
    return m.unknown()


def _is_own_instance(m: Machine, cls: Class, kind: Thing, wanted: str) -> Value:
    names = [name_of(base).rpartition(".")[2] for base in cls.foreign_bases]
    if kind in cls.lineage or (wanted and wanted in (*names, cls.name, "object")):
        return TRUE
    is_plain = all(name in _BUILTIN_TYPES for name in names) and wanted not in _ABSTRACT
    # These have no ancestors in their library. What an abstract class asks for, any class may have.
    if names and all(name_of(base).startswith("torch.") for base in cls.foreign_bases) and {*names} <= _ROOTS:
        is_plain = not name_of(kind).startswith(("collections", "typing"))
    return FALSE if isinstance(kind, Class) or (wanted and (is_plain or _is_scalar_type(wanted))) else m.unknown()


def _is_scalar_type(name: str) -> bool:
    return name in ("int", "float", "bool", "str")


@MODELS.function("issubclass")
def _issubclass(m: Machine, call: Call) -> Thing | None:
    cls, kind = call.get(0), call.get(1)
    if isinstance(cls, Class) and (kind in cls.lineage or isinstance(kind, Class)):
        return constant(kind in cls.lineage)
    return None


def _descriptor(kind: str) -> FunctionModel:
    return lambda m, call: Descriptor(kind, call.get(0), call.args[1] if len(call.args) > 1 else None)


MODELS.functions |= {kind: _descriptor(kind) for kind in ("staticmethod", "classmethod", "property")}
MODELS.functions["functools.cached_property"] = _descriptor("cached_property")
MODELS.function("types.MethodType")(lambda m, call: Partial(call.get(0), call.rest()))
MODELS.function("object.__new__")(new_instance)


@MODELS.function("functools.lru_cache", "functools.cache")
def _cache(m: Machine, call: Call) -> Thing:
    """It matters for a function without arguments, which then gives the same object to every caller."""
    function = call.get(0)
    if isinstance(function, Value):
        return Native(_cache)
    if not isinstance(function, Function) or function.parameters or function.node.args.kwarg:
        return function

    def cached(m: Machine, call: Call) -> Thing:
        if "result" not in function.attributes.entries:
            function.attributes.put(m, "result", m.call(function, call))
        return m.read(function.attributes.entries, "result")

    return Native(cached)


@MODELS.function("functools.reduce")
def _reduce(m: Machine, call: Call) -> Thing | None:
    items = m.elements(call.get(1))
    if items is None or not (items := [*call.args[2:], *items]):
        return None
    return reduce(lambda result, item: m.call(call.get(0), Call((result, item))), items)


@MODELS.function("dir")
def _dir(m: Machine, call: Call) -> Thing | None:
    """Without the names that every object has, which start with underscores."""
    thing = call.get(0)
    if isinstance(thing, Module):
        m.imports.load(thing)
    cls = thing.cls if isinstance(thing, Instance) else thing
    if not isinstance(thing, Instance | Class | Module) or getattr(cls, "foreign_bases", None):
        return None
    holders = [thing.attributes, *(one.attributes for one in getattr(cls, "own_lineage", ()))]
    names = sorted({str(name) for holder in holders for name in holder.entries if not str(name).startswith("__")})
    thing.attributes.was_listed = True
    return Sequence(map(constant, names), is_open=not all(holder.is_exact for holder in holders))


MODELS.function("functools.partial")(lambda m, call: Partial(call.get(0), call.rest()))
MODELS.function("functools.wraps")(lambda m, call: Native(lambda m, inner: inner.get(0)))
MODELS.function("typing.cast")(lambda m, call: call.get(1))


@MODELS.constant("typing.TYPE_CHECKING")
def _type_checking(m: Machine) -> Thing:
    """A package that replaces itself with a lazy module shows type checkers what it imports when asked."""
    return TRUE if "sys.modules[__name__] =" in m.scope.code.source.text else FALSE


@MODELS.function("types.SimpleNamespace")
def make_namespace(m: Machine, call: Call) -> Thing:
    return namespace(Dict(call.keywords, m.unknown() if call.is_open else None))


def copy_of(m: Machine, thing: Thing, copies: dict[int, Thing] | None) -> Thing:
    """A deep copy, or without `copies` a shallow one."""
    if copies is not None and id(thing) in copies:
        return copies[id(thing)]
    m.spend()
    made: Object
    if isinstance(thing, Choice):
        return thing.each(m, lambda one: copy_of(m, one, copies))
    if isinstance(thing, Sequence):
        known, is_open = thing.content
        return Sequence((one if copies is None else copy_of(m, one, copies) for one in known), thing.type_name, is_open)
    if isinstance(thing, Dict):
        was_listed = thing.was_listed
        made = filled = thing.copy(m)
        thing.was_listed = was_listed
    elif isinstance(thing, Instance) and not thing.is_unique:
        made = Instance(thing.cls, filled := thing.attributes.copy(m))
        made.state.update(
            {key: copy_of(m, one, copies) for key, one in thing.state.items() if not isinstance(one, Maybe)}
        )
    else:
        return thing
    if copies is not None:
        copies[id(thing)] = made
        for key, content in list(filled.entries.items()):
            if isinstance(content, Object):
                filled.entries[key] = copy_of(m, content, copies)
    return made


MODELS.function("copy.copy")(lambda m, call: copy_of(m, call.get(0), None))
MODELS.function("copy.deepcopy")(lambda m, call: copy_of(m, call.get(0), {}))


@MODELS.function("importlib.import_module")
def _import_module(m: Machine, call: Call) -> Thing:
    name, package = call.text(0, "name"), call.text(1, "package")
    if name is None or not name.replace(".", "_").replace("-", "_").isidentifier():
        m.imports.is_incomplete = True
        return Unknown(reason=f"the module that {m.here.path}:{m.here.line} imports")
    dotted = name.lstrip(".")
    level = len(name) - len(dotted)
    in_package = m.imports.find(f"{package}.{dotted}") if level == 1 and package else None
    module = in_package or m.imports.find(dotted, level) or m.imports.external(dotted)
    if isinstance(module, Module):
        m.imports.note_imported(module)
    else:
        m.risks += 1
    return module


@MODELS.function("__import__")
def _import(m: Machine, call: Call) -> Thing:
    module, name = _import_module(m, Call((call.get(0, "name"),))), call.text(0, "name")
    gives_top = name and m.truth(call.get(3, "fromlist")).data in (None, False)
    return m.imports.module(name.partition(".")[0]) if name and gives_top else module


def _literal(text: str) -> object:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(text)
    except (RecursionError, MemoryError) as error:
        raise NotKnown from error


MODELS.functions["ast.literal_eval"] = pure(_literal, "literal")


@MODELS.function("eval")
def _eval(m: Machine, call: Call) -> Thing | None:
    text = call.text(0)
    tree = None if text is None or len(call.args) > 1 else parse_expression(text)
    if tree is None:
        m.risks += 1
        return Unknown(reason=f"the code that {m.here.path}:{m.here.line} evaluates")
    m.spend(len(text or "") // 10)
    # A name in it that the program lacks raises a NameError, which is often caught.
    m.risks += 1 if any(isinstance(node, ast.Name) for node in ast.walk(tree)) else 0
    result = m.inside(replace(m.scope, code=Snippet(m.scope.code, m.here)), lambda: m.evaluate(tree))
    return term(result.data, "eval", call.value(0)) if isinstance(result, Value) and result.known else result


MODELS.function("compile")(lambda m, call: call.get(0))


@MODELS.function("exec")
def _exec(m: Machine, call: Call) -> Thing:
    """The code of a file is followed, as nanoGPT's configurator needs."""
    text, into = call.get(0), m.as_dict(call.args[-1]) if len(call.args) > 1 else m.scope.module.attributes
    if len(call.args) == 1 and (statement := parse_import(text_of(text) or "")):
        m.inside(m.scope.module.scope, lambda: m.imports.execute(statement))
        return NONE
    try:
        if not isinstance(text, FileText) or into is None or len(m.callers) > 20:
            raise Unparsable
        code = parse(text.source, m.invocation.workspace.files)
    except Unparsable:
        (into or m.scope.module.attributes).forget(m, Value.unknown(f"the code that {m.here.path}:{m.here.line} runs"))
        return NONE
    callers, module = m.callers, m.scope.module
    m.callers = (*callers, m.here)
    if into is not module.attributes:
        module = Module(os.path.basename(code.source.path), code.source.path, None)
        module.attributes = into
        module.scope = Scope(module, code, into.entries)
    try:
        m.inside(Scope(module, code, into.entries), lambda: m.execute(code.tree.body))
    finally:
        m.callers = callers
    return NONE
