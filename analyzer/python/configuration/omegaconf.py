"""OmegaConf. A `${...}` is resolved when it is read, with the resolvers that the program registers."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from analyzer.errors import InputError
from analyzer.python.configuration.annotations import read_annotation
from analyzer.python.configuration.commands import words_of
from analyzer.python.configuration.documents import load, text_in, yaml_with_exponents
from analyzer.python.configuration.nodes import Node
from analyzer.python.libraries import Models
from analyzer.python.libraries.dataclasses import default_of, is_in_init
from analyzer.python.libraries.formatting import format_value, join_parts
from analyzer.python.libraries.reflection import copy_of
from analyzer.python.libraries.system import Environment, File, read_file
from analyzer.python.runtime.classes import Class, Field, Instance
from analyzer.python.runtime.containers import Dict, Sequence, from_document
from analyzer.python.runtime.heap import ABSENT
from analyzer.python.runtime.objects import Call, Thing, Unknown, is_none, scalar, text_of
from analyzer.python.terms import FALSE, NONE, constant
from analyzer.settings.hydra import interpolation
from analyzer.settings.hydra.dotlist import read_dot_list
from analyzer.settings.hydra.trees import MANDATORY
from analyzer.source import HOLE
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_MOST_HOPS = 20


class Resolvers:
    def __init__(self, m: Machine) -> None:
        self.functions: dict[str | None, Thing] = {}
        self.depth = 0


class Config(Node):
    type_name = "omegaconf.DictConfig"
    also_is = ("Mapping", "MutableMapping", "Container")

    def __init__(self, entries: Any = None, opened_by: Value | None = None) -> None:
        super().__init__(entries, opened_by)
        self.parent: Config | None = None
        for content in self.entries.values():
            self._own(content)

    def _own(self, content: object) -> None:
        if isinstance(content, Config) and content is not self and content is not self.root:
            content.parent = self
        for item in content.content.known if isinstance(content, Sequence) else ():
            if isinstance(item, Config) and item is not self.root:
                item.parent = self

    @property
    def cls(self) -> Class | None:
        """The dataclass from which it was made. Such a config takes no further keys."""
        held = self.state.get("class")
        return held if isinstance(held, Class) else None

    def attribute(self, m: Machine, name: str) -> Thing:
        self._require_value(m, name)
        return super().attribute(m, name)

    def item(self, m: Machine, key: Thing) -> Thing:
        self._require_value(m, text_of(key))
        return super().item(m, key)

    def _require_value(self, m: Machine, name: str | None) -> None:
        """`get` and `in` take a `???` for an absent key, and only reading it outright raises."""
        content = self.entries.get(name)
        if isinstance(content, Value) and content.data == MANDATORY and content.key and self.opened_by is None:
            # With no place of its own, the finding is put at the launch, which is what lacks the value.
            m.fail("MissingMandatoryValue", f"Missing mandatory value: {content.key}", content.but(spans=()))

    @property
    def root(self) -> Config:
        node = self
        for _ in range(_MOST_HOPS):
            node = node.parent or node
        return node

    def put(self, m: Machine, key: object, content: Thing) -> None:
        super().put(m, key, structured(m, content) if _is_dataclass(content) else content)
        self._own(self.entries.get(key))

    def copy(self, m: Machine) -> Dict:
        made = super().copy(m)
        assert isinstance(made, Config)
        made.parent = self.parent
        return made

    def get(self, m: Machine, key: Hashable, default: Thing | None = None) -> Thing | None:
        found = super().get(m, key, default)
        if isinstance(found, Config):
            found.parent = self if found is not self.root else found.parent
        return None if found is None else self.resolved(m, found)

    def pairs(self, m: Machine) -> dict[Any, Thing]:
        return {key: self.resolved(m, content) for key, content in super().pairs(m).items()}

    def resolved(self, m: Machine, content: Thing) -> Thing:
        if isinstance(content, Sequence) and any("${" in (text_of(one) or "") for one in content.content.known):
            return Sequence((self.resolved(m, one) for one in content.content.known), is_open=content.content.is_open)
        text, resolvers = text_of(content), m.state(Resolvers)
        if text is None or not (text == MANDATORY or "${" in text):
            return content
        written = scalar(content)
        unknown = Value.unknown(written.key or text, spans=written.spans, key=written.key)
        parsed = None if text == MANDATORY or resolvers.depth > _MOST_HOPS else interpolation.parse_interpolation(text)
        resolvers.depth += 1
        try:
            m.spend()
            found = None if parsed is None else self._evaluate(m, parsed)
        finally:
            resolvers.depth -= 1
        return unknown if found is None or isinstance(found, Unknown) else found

    def _evaluate(self, m: Machine, node: interpolation.Node) -> Thing:
        if isinstance(node, interpolation.Text):
            parts = [self._evaluate(m, part) for part in node.parts]
            return (
                parts[0] if len(parts) == 1 and not node.quoted else join_parts([format_value(m, one) for one in parts])
            )
        if isinstance(node, interpolation.Reference):
            return m.or_unknown(self.select(m, text_of(self._evaluate(m, node.key)), from_root=True))
        if isinstance(node, interpolation.Call):
            name = text_of(self._evaluate(m, node.name))
            call = Call(tuple(self._evaluate(m, argument) for argument in node.arguments))
            if name in ("oc.env", "env") and len(call.args) == 2:
                return m.state(Environment).do_get(m, call)
            if name == "oc.select":
                return m.or_unknown(self.select(m, call.text(0), from_root=True, default=call.get(1)))
            function = m.state(Resolvers).functions.get(name)
            return Unknown() if function is None else m.call(function, call)
        return Unknown() if isinstance(node, list | dict) else constant(node)

    def select(
        self, m: Machine, dotted: str | None, from_root: bool = False, default: Thing | None = None
    ) -> Thing | None:
        if dotted is None:
            return m.unknown()
        path = dotted.lstrip(".")
        start = self.root if from_root and path == dotted else self
        for _ in range(len(dotted) - len(path) - 1):
            start = start.parent or start
        node: Thing | None = start
        for name in path.split("."):
            if not isinstance(node, Dict):
                return default if node is None else m.unknown()
            node = node.get(m, name)
        return default if node is None else node

    def do_merge_with(self, m: Machine, call: Call) -> Thing:
        for other in call.args:
            added = as_config(m, other)
            self._refuse_new_keys(m, added)
            self.merge_in(m, added)
        return NONE

    def _refuse_new_keys(self, m: Machine, added: Config) -> None:
        closing = None if self.cls is None or self.cls.foreign_bases else self.cls
        # A config that is made from a subclass brings that class's keys along.
        for key, content in list(added.entries.items()) if added.cls is None else ():
            held = self.entries.get(key)
            if isinstance(held, Config) and isinstance(content, Config):
                held._refuse_new_keys(m, content)
            elif closing and held is None and (written := _first_written(content)) is not None:
                m.fail("ConfigKeyError", f"Key '{key}' not in '{closing.name}'", written)

    def do_merge_with_dotlist(self, m: Machine, call: Call) -> Thing:
        return self.do_merge_with(m, Call((_from_dot_list(m, call),)))


def _first_written(content: object) -> Value | None:
    """A value that shows where an entry is written. None if code that was not followed may have removed it."""
    if isinstance(content, Dict):
        inner = (_first_written(one) for one in content.entries.values())
        return next((one for one in inner if one is not None), None)
    written = content.source if isinstance(content, Sequence) else content
    return written if isinstance(written, Value) and written.key else None


def _is_dataclass(thing: Thing) -> bool:
    cls = thing.cls if isinstance(thing, Instance) else thing
    return isinstance(cls, Class) and bool(cls.all_fields)


def structured(m: Machine, thing: Thing, depth: int = 6) -> Config:
    """A dataclass, or an instance of one, as a config."""
    made = Config()
    cls = thing.cls if isinstance(thing, Instance) else thing
    assert isinstance(cls, Class)
    m.spend(1 + len(cls.all_fields) // 2)
    for name, field in cls.all_fields.items():
        content = m.attribute(thing, name) if isinstance(thing, Instance) else default_of(m, field)
        if content is None and depth and (inner := read_annotation(m, field.scope, field.annotation).cls):
            # A section that is merged into such a field gets the defaults of its type.
            content = structured(m, inner, depth - 1) if inner.all_fields else None
        made.put(m, name, constant(MANDATORY) if content is None else content)
    if cls.foreign_bases:
        m.store(made.state, "open", m.unknown())
    m.store(made.state, "class", cls)
    return made


def as_config(m: Machine, thing: Thing) -> Config:
    if isinstance(thing, Config):
        return thing
    if _is_dataclass(thing):
        return structured(m, thing)
    made, mapping = Config(), m.as_dict(thing)
    if mapping is not None:
        made.merge_in(m, mapping)
    elif not is_none(thing):
        made.forget(m, Value.unknown(*m.needs_of(thing)))
    return made


@MODELS.function("omegaconf.*.OmegaConf.load")
def _load(m: Machine, call: Call) -> Thing:
    given = call.get(0, "file_")
    return load(
        m, text_in(m, given) if isinstance(given, File) else read_file(m, scalar(given)), yaml_with_exponents, Config
    )


@MODELS.function("omegaconf.*.OmegaConf.create", "omegaconf.*.OmegaConf.structured", "omegaconf.*.DictConfig")
def _create(m: Machine, call: Call) -> Thing:
    given = call.get(0, "obj")
    return given if isinstance(given, Sequence) else copy_of(m, as_config(m, given), {})


@MODELS.function("omegaconf.*.OmegaConf.merge", "omegaconf.*.OmegaConf.unsafe_merge")
def _merge(m: Machine, call: Call) -> Thing:
    first, made = as_config(m, call.get(0)), Config()
    made.merge_in(m, first)
    if first.cls:
        m.store(made.state, "class", first.cls)
    made.do_merge_with(m, Call(call.args[1:]))
    if call.is_open:
        m.forget([made])
    return made


@MODELS.function("omegaconf.*.OmegaConf.from_cli", "omegaconf.*.OmegaConf.from_dotlist")
def _from_dot_list(m: Machine, call: Call) -> Thing:
    words = words_of(m, call.get(0, "dotlist"))
    m.spend(len(words) * 5)
    try:
        settings = read_dot_list(words, None, {})
    except InputError:
        return Config(opened_by=m.unknown())
    made = from_document(settings.tree, "", Config)
    assert isinstance(made, Config)
    m.settings.update(settings.given)
    if hidden := [word for word in words if HOLE in word.text.partition("=")[0]]:
        m.store(made.state, "open", Value.unknown(*hidden[0].needs))
    return made


@MODELS.function("omegaconf.*.OmegaConf.set_struct", "omegaconf.*.open_dict")
def _allow_new_keys(m: Machine, call: Call) -> Thing:
    if isinstance(given := call.get(0), Config) and m.truth(call.get(1, "value")).data is not True:
        m.store(given.state, "class", ABSENT)
    return Unknown(is_library=True)


@MODELS.function("omegaconf.*.OmegaConf.to_object")
def _to_object(m: Machine, call: Call) -> Thing:
    """Makes the dataclass, whose `__post_init__` then checks the settings."""
    given = call.get(0, "cfg")
    if not isinstance(given, Config) or given.cls is None or not given.is_exact:
        return to_container(m, call)
    fields, values = given.cls.all_fields, given.pairs(m)
    keywords = {name: _as_field(m, fields[name], values[name]) for name in fields if name in values}
    return m.call(given.cls, Call((), {name: one for name, one in keywords.items() if is_in_init(fields[name])}))


def _as_field(m: Machine, field: Field, content: Thing) -> Thing:
    """OmegaConf converts a value to its field's type. What that would make of it is not known."""
    if isinstance(content, Config) and content.cls:
        return _to_object(m, Call((content,)))
    wanted = read_annotation(m, field.scope, field.annotation)
    if isinstance(content, Value):
        kind = type(content.data).__name__
        is_kept = content.data is None or wanted.scalar == kind or (wanted.scalar, kind) == ("float", "int")
        return content if is_kept else Value.unknown(field.name, spans=content.spans, key=content.key)
    is_plain = isinstance(content, Sequence) and wanted.scalar
    return to_container(m, Call((content,))) if is_plain else Unknown(is_library=True)


@MODELS.function("omegaconf.*.OmegaConf.to_container")
def to_container(m: Machine, call: Call) -> Thing:
    given = call.get(0, "cfg")
    m.spend()
    if isinstance(given, Sequence):
        known, is_open = given.content
        return Sequence((to_container(m, Call((one,))) for one in known), is_open=is_open)
    if not isinstance(given, Config):
        return given
    made = Dict(opened_by=given.opened_by)
    made.source = given.source
    made.entries.update({key: to_container(m, Call((one,))) for key, one in given.pairs(m).items()})
    made.entries.update(
        {key: one for key, one in given.entries.items() if not isinstance(one, Value | Dict | Sequence)}
    )
    return made


@MODELS.function("omegaconf.*.OmegaConf.select")
def _select(m: Machine, call: Call) -> Thing | None:
    given = call.get(0, "cfg")
    return (
        given.select(m, call.text(1, "key"), default=call.get(None, "default")) if isinstance(given, Config) else None
    )


@MODELS.function("omegaconf.*.OmegaConf.update")
def _update(m: Machine, call: Call) -> Thing:
    given, key = call.get(0, "cfg"), call.text(1, "key")
    if isinstance(given, Config) and key is not None:
        given.assign(m, key, call.get(2, "value"))
    else:
        m.forget([given])
    return NONE


@MODELS.function("omegaconf.*.OmegaConf.register_new_resolver", "omegaconf.*.OmegaConf.register_resolver")
def _register(m: Machine, call: Call) -> Thing:
    m.state(Resolvers).functions[call.text(0, "name")] = call.get(1, "resolver")
    return NONE


@MODELS.function("omegaconf.*.OmegaConf.is_config", "omegaconf.*.OmegaConf.is_dict")
def _is_config(m: Machine, call: Call) -> Thing | None:
    given = call.get(0)
    if isinstance(given, Config):
        return constant(True)
    return FALSE if type(given) is Dict or (isinstance(given, Value) and given.known) else None


MODELS.constant("omegaconf.MISSING")(lambda m: constant(MANDATORY))
