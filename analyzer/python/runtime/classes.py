"""The project's own classes, and their instances."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.limits import MAX_DATASET_STEPS, MAX_NETWORK_STEPS
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.functions import Descriptor, Function, Partial, Scope
from analyzer.python.runtime.heap import Slots
from analyzer.python.runtime.objects import Call, Native, Object, Thing, Unknown, Visit, name_of, scalar
from analyzer.python.terms import FALSE, NONE, TRUE, apply, constant
from analyzer.source import Span
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

# Bases that give an instance no attributes.
_EMPTY_BASES = ("object", "ABC", "Generic", "Generic[]", "Protocol", "Protocol[]")
_DICT_BASES = ("dict", "list", "OrderedDict", "EasyDict", "Namespace")
_ONLY_INSTANCE = "__only_instance__"
_NETWORK_BASES = ("Module", "PreTrainedModel", "ModelMixin", "Sequential")


class Field(NamedTuple):
    """A field of a dataclass."""

    name: str
    annotation: ast.expr
    scope: Scope
    span: Span
    default: Thing | None = None
    factory: Thing | None = None
    # The arguments of `field(...)`, such as `metadata` and `init`.
    options: Call = Call()


class Class(Object):
    type_name = "type"
    is_unique = True

    def __init__(self, name: str, bases: list[Thing], span: Span | None = None) -> None:
        self.name = name
        self.span = span
        self.attributes = Dict({"__name__": constant(name), "__qualname__": constant(name)})
        self.bases = [base for base in bases if name_of(base).rpartition(".")[2] not in _EMPTY_BASES]
        inherited = [one for base in self.bases for one in (base.lineage if isinstance(base, Class) else [base])]
        # Keeping the last of each gives Python's order for all but tangled hierarchies.
        self.lineage: list[Thing] = [self, *reversed({id(one): one for one in reversed(inherited)}.values())]
        self.own_lineage: list[Class] = [one for one in self.lineage if isinstance(one, Class)]
        self.foreign_bases: list[Thing] = [one for one in self.lineage if not isinstance(one, Class)]
        # The scope of its body, and its fields if it is a dataclass.
        self.body: Scope | None = None
        self.fields: dict[str, Field] | None = None
        # What calling it does, where that is not to make an instance, as with an Enum.
        self.constructor: Native | None = None
        self.members: list[Thing] | None = None
        self.subclasses: list[Class] = []
        self._steps_spent = 0
        # Whether its metaclass hands out one instance, however often it is called.
        self.is_singleton: bool = any(isinstance(base, Class) and base.is_singleton for base in bases)

    @property
    def all_fields(self) -> dict[str, Field]:
        return {name: one for owner in reversed(self.own_lineage) for name, one in (owner.fields or {}).items()}

    @property
    def text(self) -> str:
        """The source of its methods, with those that it inherits from the project's classes."""
        methods = (one for owner in self.own_lineage for one in owner.attributes.entries.values())
        return "\n".join(one.scope.code.text_of(one.node) for one in methods if isinstance(one, Function))

    def find(self, m: Machine, name: str, after: Class | None = None) -> Thing | None:
        """An attribute that the project defines, in this class or an ancestor."""
        lineage = self.own_lineage
        for owner in lineage[lineage.index(after) + 1 :] if after in lineage and after else lineage:
            if name in owner.attributes.entries:
                return m.read(owner.attributes.entries, name)
        return None

    def attribute(self, m: Machine, name: str) -> Thing:
        if name == "__dict__":
            return self.attributes
        found = self.find(m, name)
        if isinstance(found, Descriptor) and found.kind in ("staticmethod", "classmethod"):
            return bound(m, found, self, self)
        return self._built_in_attribute(m, name) if found is None else found

    def _built_in_attribute(self, m: Machine, name: str) -> Thing:
        if name == "__new__":
            return Native(new_instance)
        if name == "__subclasses__":
            return Native(self._list_subclasses)
        if name == "__annotations__" and self.body:
            return Dict({name: Unknown(is_library=True) for name in self.body.annotated})
        if name == "__dataclass_fields__" and self.all_fields and not self.foreign_bases:
            fields = m.elements(m.call(m.imports.external("dataclasses.fields"), Call((self,))))
            return Dict(dict(zip(self.all_fields, fields or (), strict=False)))
        return self.member(name)

    def _list_subclasses(self, m: Machine, call: Call) -> Thing:
        m.imports.load_all()
        return Sequence(self.subclasses, is_open=m.imports.is_incomplete)

    def _new_member(self, name: str) -> Unknown:
        base = self.foreign_bases[0] if self.foreign_bases else None
        return Unknown(f"{name_of(base)}().{name}", owner=self, is_library=getattr(base, "is_library", False))

    def has_attribute(self, m: Machine, name: str) -> Value:
        return m.unknown() if self.find(m, name) is None else TRUE

    def set_attribute(self, m: Machine, name: str, content: Thing) -> None:
        self.attributes.put(m, name, content)

    def item(self, m: Machine, key: Thing) -> Thing:
        return self if self.members is None else self.attributes.item(m, key)

    def elements(self, m: Machine) -> list[Thing] | None:
        return self.members

    def call(self, m: Machine, call: Call) -> Thing:
        if self.constructor:
            return self.constructor.call(m, call)
        if self.is_singleton and _ONLY_INSTANCE in self.attributes.entries:
            return m.read(self.attributes.entries, _ONLY_INSTANCE)
        maker = self.find(m, "__new__")
        maker = maker.function if isinstance(maker, Descriptor) else maker
        instance = new_instance(m, Call((self,))) if maker is None else m.call(maker, call.after(self))
        if not isinstance(instance, Instance) or self not in instance.cls.lineage:
            return instance
        if self.is_singleton:
            self.attributes.put(m, _ONLY_INSTANCE, instance)
        self._initialise(m, instance, call)
        return instance

    def _initialise(self, m: Machine, instance: Instance, call: Call) -> None:
        bases, first_step = {name_of(base).rpartition(".")[2] for base in self.foreign_bases}, m.steps
        # A mixture may hold any number of datasets, which all take the same work.
        if "Dataset" in bases and self._steps_spent > MAX_DATASET_STEPS:
            instance.attributes.forget(m, Value.unknown(f"what {self.name} holds, which is past the limit on steps"))
            return
        is_network = not bases.isdisjoint(_NETWORK_BASES) and "Trainer" not in self.name
        with m.aside(MAX_NETWORK_STEPS) if is_network else nullcontext():
            m.call(instance.method(m, "__init__"), call)
        self._steps_spent += m.steps - first_step


def new_instance(m: Machine, call: Call) -> Thing:
    """`object.__new__`."""
    cls = call.get(0)
    if not isinstance(cls, Class):
        return m.or_unknown(None)
    instance = Instance(cls)
    instance.base(m)
    if len(call.things) > 1:
        # A library's class, such as a tuple, is filled from the other arguments.
        instance.attributes.forget(m, m.unknown())
    return instance


class Instance(Object):
    """If its class extends one from a library, `base` is the model or the unknown object that stands for that part."""

    def __init__(self, cls: Class, attributes: Dict | None = None) -> None:
        self.cls = cls
        self.attributes = attributes or Dict()
        self.state = Slots()
        self.is_unique = cls.members is not None

    def base(self, m: Machine) -> Object | None:
        if "base" in self.state:
            return m.as_object(m.read(self.state, "base"))
        if not self.cls.foreign_bases:
            return None
        first = self.cls.foreign_bases[0]
        if name_of(first).rpartition(".")[2] in _DICT_BASES:
            self.state["base"] = m.call(first)
        else:
            self.state["base"] = Unknown(
                f"{name_of(first)}()", owner=self, is_library=getattr(first, "is_library", False)
            )
        return self.base(m)

    def initialise_base(self, m: Machine, base: Thing, call: Call) -> Thing:
        m.subclass_instances.append(self)
        try:
            m.store(self.state, "base", m.call(base, call))
        finally:
            m.subclass_instances.pop()
        return NONE

    def method(self, m: Machine, name: str, after: Class | None = None) -> Thing:
        """An attribute of its class, or with `after` of `super()`."""
        if (found := self.cls.find(m, name, after)) is not None:
            return bound(m, found, self, self.cls)
        if name == "__init__":
            bases = self.cls.foreign_bases
            return Native(lambda m, call: self.initialise_base(m, bases[0], call) if bases else NONE)
        if name == "__setattr__":
            return Native(self._set_plainly)
        base = self.base(m)
        return self.member(name) if base is None else base.attribute(m, name)

    def _set_plainly(self, m: Machine, call: Call) -> Thing:
        self.attributes.set_item(m, call.get(0), call.get(1))
        return NONE

    def special(self, m: Machine, name: str, *args: Thing) -> Thing | None:
        """The result of a method such as `__len__`, if the project defines it."""
        found = self.cls.find(m, name)
        return None if found is None else m.call(bound(m, found, self, self.cls), Call(args))

    def attribute(self, m: Machine, name: str) -> Thing:
        if name in ("__dict__", "__class__"):
            return self.attributes if name == "__dict__" else self.cls
        inherited = self.cls.find(m, name)
        if name in self.attributes.entries:
            fallback: Callable[[], Thing] | None = None
            if inherited is not None:
                fallback = lambda: bound(m, inherited, self, self.cls)  # noqa: E731
            return m.read(self.attributes.entries, name, fallback)
        if isinstance(inherited, Descriptor) and inherited.kind == "cached_property":
            self.attributes.put(m, name, bound(m, inherited, self, self.cls))
            return m.read(self.attributes.entries, name)
        if inherited is not None and not (isinstance(inherited, Value) and "open" in self.attributes.state):
            return bound(m, inherited, self, self.cls)
        if (reason := self.attributes.opened_by) is not None:
            return Unknown(f".{name}", owner=self, reason=next(iter(reason.needs), ""))
        return self._absent_attribute(m, name)

    def _absent_attribute(self, m: Machine, name: str) -> Thing:
        base = self.base(m)
        if base is not None and base.has_attribute(m, name).data is not False:
            return base.attribute(m, name)
        if (found := self.special(m, "__getattr__", constant(name))) is not None:
            return found
        if name in ("__annotations__", "__dataclass_fields__"):
            return self.cls.attribute(m, name)
        if name.startswith("__"):
            return self.member(name)
        source = self.attributes.source
        message = f"'{self.cls.name}' object has no attribute '{name}'"
        return m.fail("AttributeError", message, *([] if source is None else [source]))

    def has_attribute(self, m: Machine, name: str) -> Value:
        if self.cls.find(m, name) is not None or (own := self.attributes.has(m, name)):
            return TRUE
        if own is None or name.startswith("__"):
            return m.unknown()
        if self.cls.find(m, "__getattr__") is not None:
            return m.succeeds("AttributeError", lambda: self.attribute(m, name))
        base = self.base(m)
        return FALSE if base is None else base.has_attribute(m, name)

    def set_attribute(self, m: Machine, name: str, content: Thing) -> None:
        found = self.cls.find(m, name)
        if name == "__dict__":
            self.attributes = m.as_dict(content) or Dict(opened_by=m.unknown())
        elif isinstance(found, Descriptor) and found.setter is not None:
            m.call(found.setter, Call((self, content)))
        elif self.special(m, "__setattr__", constant(name), content) is None:
            self.attributes.put(m, name, content)

    def call(self, m: Machine, call: Call) -> Thing:
        return m.call(self.method(m, "__call__"), call)

    def item(self, m: Machine, key: Thing) -> Thing:
        if (found := self.special(m, "__getitem__", key)) is not None:
            return found
        base = self.base(m)
        if isinstance(base, Dict) and self.cls.find(m, "__missing__") is not None:
            return m.fork(base.contains(m, key), lambda: base.item(m, key), lambda: self.special(m, "__missing__", key))
        return base.item(m, key) if base else super().item(m, key)

    def set_item(self, m: Machine, key: Thing, content: Thing) -> None:
        if self.special(m, "__setitem__", key, content) is None and (base := self.base(m)):
            base.set_item(m, key, content)

    def contains(self, m: Machine, item: Thing) -> Value:
        if (found := self.special(m, "__contains__", item)) is not None:
            return m.truth(found)
        return base.contains(m, item) if (base := self.base(m)) else m.unknown()

    def length(self, m: Machine) -> Value:
        if (found := self.special(m, "__len__")) is not None:
            return scalar(found)
        return base.length(m) if (base := self.base(m)) else super().length(m)

    def truth(self, m: Machine) -> Value:
        for name in ("__bool__", "__len__"):
            if (found := self.special(m, name)) is not None:
                return apply("bool", m.truth(found))
        base = self.base(m)
        return TRUE if base is None or isinstance(base, Unknown) else base.truth(m)

    def scalar(self) -> Value:
        value = self.state.get("value")
        return value if isinstance(value, Value) else super().scalar()

    def elements(self, m: Machine) -> list[Thing] | None:
        base = self.base(m)
        return base.elements(m) if base and self.cls.find(m, "__iter__") is None else None

    def iterate(self, m: Machine, visit: Visit) -> None:
        iterator = self.special(m, "__iter__")
        if iterator is self and self.cls.find(m, "__next__") is not None:
            m.repeat(self, m.unknown(), lambda index: visit(m.or_unknown(self.special(m, "__next__"))))
        elif iterator is not None and iterator is not self:
            m.as_object(iterator).iterate(m, visit)
        elif (base := self.base(m)) and not isinstance(base, Unknown):
            base.iterate(m, visit)
        else:
            super().iterate(m, visit)

    def enter(self, m: Machine, body: Visit) -> None:
        entered = self.special(m, "__enter__")
        body(self if entered is None else entered)
        self.special(m, "__exit__", NONE, NONE, NONE)

    def escape(self, m: Machine, callee: Unknown) -> None:
        self.attributes.escape(m, callee)
        if isinstance(base := self.state.get("base"), Object):
            base.escape(m, callee)

    def forget(self, m: Machine, reason: Value) -> list[Thing]:
        return [self.attributes, *(one for one in self.state.values() if isinstance(one, Object))]


class Super(Object):
    def __init__(self, after: Class, receiver: Thing) -> None:
        self.after = after
        self.receiver = receiver

    def attribute(self, m: Machine, name: str) -> Thing:
        if isinstance(self.receiver, Instance):
            return self.receiver.method(m, name, self.after)
        if isinstance(self.receiver, Class) and (found := self.receiver.find(m, name, self.after)) is not None:
            return bound(m, found, self.receiver, self.receiver) if isinstance(found, Descriptor) else found
        return Native(new_instance) if name == "__new__" else self.after.member(name)


def bound(m: Machine, found: Thing, receiver: Thing, cls: Class) -> Thing:
    """What a class's attribute gives when it is reached through an instance."""
    if isinstance(found, Function) or (isinstance(found, Native) and found.is_method):
        return Partial(found, Call((receiver,)))
    if isinstance(found, Unknown) and found.name in ("dict.__getitem__", "dict.get", "dict.__setitem__"):
        return Partial(found, Call((receiver,)))
    if not isinstance(found, Descriptor):
        return found
    if found.kind == "staticmethod":
        return found.function
    if found.kind == "classmethod":
        return Partial(found.function, Call((cls,)))
    return m.call(found.function, Call((receiver,)))


def namespace(attributes: Dict, name: str = "Namespace") -> Instance:
    """An object that is nothing but its attributes."""
    return Instance(Class(name, []), attributes)
