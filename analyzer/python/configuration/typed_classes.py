"""Classes whose annotations are settings without being dataclasses: pydantic, attrs and Tap. Also dacite."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from analyzer.python.configuration.annotations import read_annotation
from analyzer.python.configuration.commands import words_of
from analyzer.python.configuration.nested import TAP, Reading
from analyzer.python.libraries import Models
from analyzer.python.libraries.dataclasses import FieldCall, as_dict, dataclass
from analyzer.python.runtime.classes import Class, Instance
from analyzer.python.runtime.containers import Dict
from analyzer.python.runtime.functions import Descriptor, Function
from analyzer.python.runtime.objects import Call, Native, Thing, Unknown, scalar
from analyzer.python.sources import last_name
from analyzer.python.terms import NONE
from analyzer.values import Value, parse_number

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()


def _typed(m: Machine, cls: Class, given: Call) -> Call:
    """A dict for a field whose type is a class with fields becomes one of those, and a number's text a number."""
    keywords = {}
    for name, field in cls.all_fields.items():
        if name in given.keywords:
            thing, kind = given.keywords[name], read_annotation(m, field.scope, field.annotation)
            if kind.cls and kind.cls.all_fields and isinstance(thing, Dict):
                thing = _from_dict(m, Call((kind.cls, thing))) or thing
            elif isinstance(thing, Dict) and not re.search(r"(?i)dict|any|mapping", ast.unparse(field.annotation)):
                # The library chooses among the classes of a union.
                thing = m.or_unknown(None)
            elif kind.scalar in ("int", "float") and isinstance(thing, Value) and isinstance(thing.data, str):
                number = parse_number(thing.data)
                thing = m.unknown() if number is None else thing.but(data=number)
            keywords[name] = thing
    return Call(given.args, keywords, given.is_open)


@MODELS.function("dacite.from_dict")
def _from_dict(m: Machine, call: Call) -> Thing | None:
    cls, given = call.get(0, "data_class"), m.as_dict(call.get(1, "data"))
    if not isinstance(cls, Class) or given is None:
        return None
    keywords = {str(name): one for name, one in given.pairs(m).items()}
    return m.call(cls, _typed(m, cls, Call((), keywords, given.opened_by is not None)))


@MODELS.function("pydantic.Field", "attrs.field", "attr.field", "attr.ib")
def _field(m: Machine, call: Call) -> Thing:
    keywords = dict(call.keywords)
    if call.args and scalar(call.args[0]).known:
        keywords["default"] = call.args[0]
    if "factory" in keywords:
        keywords["default_factory"] = keywords.pop("factory")
    if not keywords.keys().isdisjoint(("alias", "validation_alias", "converter")):
        keywords["default"] = m.unknown()
    return FieldCall(Call((), keywords))


MODELS.function("attrs.define", "attrs.frozen", "attr.define", "pydantic.dataclasses.dataclass")(dataclass)


def _decorators(cls: Class) -> Iterator[tuple[Function, ast.Call]]:
    for thing in (one for owner in cls.own_lineage for one in owner.attributes.entries.values()):
        function = thing.function if isinstance(thing, Descriptor) else thing
        if isinstance(function, Function) and isinstance(function.node, ast.FunctionDef):
            yield from ((function, one) for one in function.node.decorator_list if isinstance(one, ast.Call))


def _validate(m: Machine, instance: Instance, given: Call) -> None:
    """A validator may change what it checks. A field's is not called for its default."""
    held = instance.attributes
    for function, decorator in _decorators(instance.cls):
        kind, parameters = last_name(decorator.func), [one.arg for one in function.parameters]
        if kind == "model_validator" and parameters == ["self"]:
            m.call(function, Call((instance,)))
        elif kind in ("model_validator", "root_validator"):
            held.forget(m, m.unknown())
        elif kind in ("field_validator", "validator"):
            further = [Unknown(is_library=True) for _ in parameters[2:]]
            for name in given.keywords.keys() & {getattr(one, "value", "") for one in decorator.args}:
                held.put(m, name, m.call(function, Call((instance.cls, given.keywords[name], *further))))


@MODELS.function("pydantic.BaseModel.__init_subclass__")
def _model_class(m: Machine, call: Call) -> Thing:
    cls = call.get(0)
    if not isinstance(cls, Class) or "__init__" in cls.attributes.entries:
        return NONE
    dataclass(m, call)
    fill = m.read(cls.attributes.entries, "__init__")

    def initialise(m: Machine, given: Call) -> Thing:
        given = _typed(m, cls, given)
        m.call(fill, given)
        if isinstance(instance := given.get(0), Instance):
            _validate(m, instance, given)
            instance.special(m, "model_post_init", NONE)
        return NONE

    cls.set_attribute(m, "__init__", Native(initialise, is_method=True))
    for name in ("model_validate", "parse_obj"):
        cls.set_attribute(m, name, Native(lambda m, given: m.or_unknown(_from_dict(m, given.after(cls)))))
    for name in ("model_dump", "dict"):
        cls.set_attribute(m, name, Native(lambda m, given: m.or_unknown(as_dict(m, given)), is_method=True))
    return NONE


def _parse_with_tap(m: Machine, call: Call) -> Thing:
    instance = call.get(0)
    if not isinstance(instance, Instance):
        return Unknown()
    reading = Reading(m, TAP)
    reading.declare(instance.cls, "", None)
    if instance.cls.find(m, "configure") is not None:
        reading.parser.do_set_defaults(m, Call(is_open=True))
    words = words_of(m, call.get(1, "args"))
    # A class variable without a type is a flag too.
    for name in (word.text[2:].partition("=")[0] for word in words if word.text.startswith("--")):
        instance.attributes.put(m, name, m.unknown())
    for name, thing in reading.parse(words).pairs(m).items():
        instance.attributes.put(m, name, thing)
    instance.attributes.names_settings = True
    instance.special(m, "process_args")
    return instance


@MODELS.function("tap.Tap.__init_subclass__")
def _tap_class(m: Machine, call: Call) -> Thing:
    cls = call.get(0)
    if isinstance(cls, Class) and "__init__" not in cls.attributes.entries:
        dataclass(m, call)
        cls.attributes.remove(m, "__init__")
        if cls.find(m, "parse_args") is None:
            cls.set_attribute(m, "parse_args", Native(_parse_with_tap, is_method=True))
    return NONE
