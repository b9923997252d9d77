"""Dataclasses, named tuples and enums."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from analyzer.python.libraries import Models
from analyzer.python.runtime.classes import Class, Field, Instance
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.heap import ABSENT
from analyzer.python.runtime.objects import Call, Native, Object, Thing, Unknown, is_none, name_of, scalar, text_of
from analyzer.python.terms import FALSE, NONE, TRUE, constant
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()


class FieldCall(Object):
    """What `field(...)` returns."""

    def __init__(self, call: Call) -> None:
        self.options = call


MODELS.function("dataclasses.field")(lambda m, call: FieldCall(call))


@MODELS.function("dataclasses.dataclass")
def dataclass(m: Machine, call: Call) -> Thing:
    cls = call.get(0)
    if is_none(cls):
        return Native(dataclass)
    if not isinstance(cls, Class) or cls.body is None:
        return cls
    cls.fields = {}
    for name, node in cls.body.annotated.items():
        head = node.annotation.value if isinstance(node.annotation, ast.Subscript) else node.annotation
        if getattr(head, "id", getattr(head, "attr", "")) not in ("ClassVar", "KW_ONLY"):
            cls.fields[name] = _field(m, cls, name, node)
    if "__init__" not in cls.attributes.entries:
        cls.attributes.put(m, "__init__", Native(lambda m, call: _initialise(m, cls, call), is_method=True))
    return cls


def _field(m: Machine, cls: Class, name: str, node: ast.AnnAssign) -> Field:
    assert cls.body
    made = Field(name, node.annotation, cls.body, cls.body.code.span(node))
    written = cls.find(m, name)
    if not isinstance(written, FieldCall):
        return made._replace(default=written)
    keywords = written.options.keywords
    m.store(cls.attributes.entries, name, keywords.get("default", ABSENT))
    return made._replace(
        default=keywords.get("default"), factory=keywords.get("default_factory"), options=written.options
    )


def default_of(m: Machine, field: Field) -> Thing | None:
    return field.default if field.factory is None else m.call(field.factory)


def is_in_init(field: Field) -> bool:
    return field.options.value(None, "init", TRUE).data is not False


def _initialise(m: Machine, cls: Class, call: Call) -> Thing:
    instance, fields = call.get(0), cls.all_fields
    if not isinstance(instance, Instance):
        return NONE
    names = [name for name, field in fields.items() if is_in_init(field)]
    given = {**dict(zip(names, call.args[1:], strict=False)), **call.keywords}
    if (extra := [name for name in given if name not in fields]) and not cls.foreign_bases:
        message = f"{cls.name}.__init__() got an unexpected keyword argument '{extra[0]}'"
        source = getattr(given[extra[0]], "source", given[extra[0]])
        m.fail("TypeError", message, *([source] if isinstance(source, Value) else []))
    m.spend(len(fields) // 4)
    for name, field in fields.items():
        if name not in given:
            default = Unknown() if call.is_open else default_of(m, field)
            if default is not None or is_in_init(field):
                given[name] = m.fail("TypeError", f"missing argument '{name}'") if default is None else default
    for name, thing in given.items():
        instance.attributes.put(m, name, thing)
    if cls.foreign_bases and name_of(cls.foreign_bases[0]).endswith(("Arguments", "Config")):
        instance.initialise_base(m, cls.foreign_bases[0], Call((), given, call.is_open))
    instance.special(m, "__post_init__")
    return NONE


def _class_of(thing: Thing) -> Class | None:
    cls = thing.cls if isinstance(thing, Instance) else thing
    return cls if isinstance(cls, Class) and any(one.fields is not None for one in cls.own_lineage) else None


@MODELS.function("dataclasses.is_dataclass")
def _is_dataclass(m: Machine, call: Call) -> Thing | None:
    thing = call.get(0)
    is_plain = isinstance(thing, Sequence | Dict) or (isinstance(thing, Value) and thing.known)
    return (
        TRUE if _class_of(thing) else FALSE if is_plain or name_of(thing) in ("int", "float", "str", "bool") else None
    )


class FieldObject(Object):
    type_name = "dataclasses.Field"

    def __init__(self, field: Field) -> None:
        self.field = field

    def attribute(self, m: Machine, name: str) -> Thing:
        field = self.field
        if name == "type":
            return m.inside(field.scope, lambda: m.evaluate(field.annotation))
        known = {"name": constant(field.name), "init": constant(is_in_init(field)), "default": field.default}
        found = field.options.get(None, name, Dict()) if name == "metadata" else known.get(name)
        return self.member(name) if found is None else found


@MODELS.function("dataclasses.fields")
def _fields(m: Machine, call: Call) -> Thing | None:
    cls = _class_of(call.get(0))
    return cls and Sequence(map(FieldObject, cls.all_fields.values()), "tuple", bool(cls.foreign_bases))


@MODELS.function("dataclasses.asdict")
def as_dict(m: Machine, call: Call) -> Thing | None:
    instance, cls = call.get(0), _class_of(call.get(0))
    if not isinstance(instance, Instance) or cls is None:
        return None
    m.spend(1 + len(cls.all_fields) // 4)
    instance.attributes.was_listed = True
    made = Dict(opened_by=m.unknown() if cls.foreign_bases else None)
    for name in cls.all_fields:
        thing = instance.attribute(m, name)
        made.entries[name] = as_dict(m, Call((thing,))) or thing if isinstance(thing, Instance) else thing
    return made


@MODELS.function("dataclasses.replace")
def _replace(m: Machine, call: Call) -> Thing | None:
    instance, cls = call.get(0), _class_of(call.get(0))
    if not isinstance(instance, Instance) or cls is None or call.is_open:
        return None
    fields = cls.all_fields
    held = instance.attributes.pairs(m)
    kept = {
        name: one for name, one in held.items() if (is_in_init(fields[name]) if name in fields else cls.foreign_bases)
    }
    return m.call(cls, Call((), {**kept, **call.keywords}))


@MODELS.function("typing.NamedTuple.__init_subclass__")
def _typed_named_tuple(m: Machine, call: Call) -> Thing:
    _make_tuples(m, dataclass(m, call))
    return NONE


@MODELS.function("collections.namedtuple")
def _named_tuple(m: Machine, call: Call) -> Thing | None:
    given = call.get(1, "field_names")
    text = text_of(given)
    listed = text.replace(",", " ").split() if text is not None else list(map(text_of, m.elements(given) or [NONE]))
    names = [name for name in listed if name is not None]
    if len(names) < len(listed) or call.is_open or call.keywords.keys() & {"rename", "defaults"}:
        return None
    m.spend(len(names) // 4)
    cls = Class(call.text(0, "typename") or "tuple", [], m.here)
    cls.fields = {name: Field(name, ast.Constant(None), m.scope, m.here) for name in names}
    cls.attributes.put(m, "_fields", Sequence(map(constant, names), "tuple"))
    cls.attributes.put(m, "__init__", Native(lambda m, call: _initialise(m, cls, call), is_method=True))
    _make_tuples(m, cls)
    return cls


def _make_tuples(m: Machine, cls: Thing) -> None:
    def as_tuple(m: Machine, instance: Thing) -> Sequence:
        return Sequence((m.attribute(instance, name) for name in getattr(cls, "all_fields", ())), "tuple")

    def keep_as_tuple(m: Machine, call: Call) -> Thing:
        if isinstance(instance := call.get(0), Instance):
            m.store(instance.state, "base", as_tuple(m, instance))
        return NONE

    m.as_object(cls).set_attribute(m, "__post_init__", Native(keep_as_tuple, is_method=True))

    def fields_of(m: Machine, call: Call) -> Dict:
        return Dict({name: m.attribute(call.get(0), name) for name in getattr(cls, "all_fields", ())})

    def replaced(m: Machine, call: Call) -> Thing:
        if call.is_open:
            return m.or_unknown(None)
        return m.call(m.attribute(call.get(0), "__class__"), Call((), {**fields_of(m, call).pairs(m), **call.keywords}))

    for name, method in (("_asdict", fields_of), ("_replace", replaced)):
        m.as_object(cls).set_attribute(m, name, Native(method, is_method=True))


@MODELS.function(*(f"enum.{name}.__init_subclass__" for name in ("Enum", "IntEnum", "StrEnum")))
def _enum(m: Machine, call: Call) -> Thing:
    cls = call.get(0)
    if not isinstance(cls, Class):
        return NONE
    mixed = any(name_of(base) in ("str", "int", "enum.IntEnum", "enum.StrEnum") for base in cls.foreign_bases)
    members: list[Thing] = []
    cls.members = members
    for name, content in list(cls.attributes.entries.items()):
        if not str(name).startswith("_") and isinstance(content, Value | Sequence | Dict | Unknown | Class | Instance):
            member = Instance(cls, Dict({"name": constant(name), "value": content}))
            if mixed:
                member.state.update(value=scalar(content), base=scalar(content))
            members.append(member)
            cls.attributes.put(m, name, member)
    cls.constructor = Native(lambda m, call: _member_for(m, cls, call.get(0)))
    return NONE


def _member_for(m: Machine, cls: Class, wanted: Thing) -> Thing:
    if wanted in (cls.members or ()):
        return wanted
    matches = [(member, m.equal(m.attribute(member, "value"), wanted)) for member in cls.members or ()]
    if found := [member for member, match in matches if match.data]:
        return found[0]
    if all(match.known for _, match in matches) and isinstance(wanted, Value) and cls.find(m, "_missing_") is None:
        return m.fail("ValueError", f"{wanted.data!r} is not a valid {cls.name}", wanted)
    m.risks += 1
    return m.or_unknown(None)
