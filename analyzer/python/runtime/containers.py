"""Lists, tuples, sets and dicts."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from analyzer.python.limits import MAX_ITEMS
from analyzer.python.runtime.heap import ABSENT, Slots
from analyzer.python.runtime.merging import Items, Maybe, merge
from analyzer.python.runtime.objects import Native, Object, Slice, Thing, Unknown, Visit, integer_of
from analyzer.python.terms import FALSE, NOT_FOLLOWED, TRUE, Role, Symbol, apply, as_setting, constant, either, term
from analyzer.source import Span
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

ANY_KEY = object()
# Calls that use no setting that they are given.
_ONLY_SHOWS = re.compile(r"(?:print|info|debug|warning|dumps?|pformat|init_trackers|wandb\.init|config\.update)$")
_ONLY_READS = re.compile(r"_?(?:items|keys|values|iter|dump|pretty|is|to_(?:yaml|json|str)|__(?:repr|str|len)__)")


class NotKnown(Exception):
    """A thing has a part that is not known."""


class Container(Object):
    # The setting or the config that it is, for its place and its key.
    source: Value | None = None

    def attribute(self, m: Machine, name: str) -> Thing:
        if method := m.libraries.function(f"{'dict' if isinstance(self, Dict) else self.type_name}.{name}"):
            return Native(lambda m, call: m.or_unknown(method(m, call.after(self))))
        return Native(lambda m, call: m.or_unknown(None) if _ONLY_READS.match(name) else m.forget([self]))

    def has_attribute(self, m: Machine, name: str) -> Value:
        kind = {"list": list, "tuple": tuple, "set": set, "dict": dict}.get(self.type_name)
        return constant(hasattr(kind, name)) if kind else m.unknown()

    def fact(self, data: object, operation: str, *operands: Value) -> Value:
        """Something that is known of it, which rests on the setting that it is."""
        return term(data, operation, *operands, *([] if self.source is None else [self.source]))


class Sequence(Container):
    def __init__(self, items: Iterable[Thing] = (), kind: str = "list", is_open: bool = False) -> None:
        known = tuple(items)
        self.type_name = kind
        self.state = Slots({"items": Items(known[:MAX_ITEMS], is_open or len(known) > MAX_ITEMS)})
        # The length of an open one, where that is known, while its content is this.
        self.counted: tuple[Items, Value] | None = None

    @property
    def content(self) -> Items:
        items: Items = self.state["items"]
        return items

    def replace(self, m: Machine, items: Iterable[Thing], is_open: bool = False) -> None:
        known = tuple(items)
        m.spend(len(known) // 50)
        m.store(self.state, "items", Items(known[:MAX_ITEMS], is_open or len(known) > MAX_ITEMS))

    def extend(self, m: Machine, more: list[Thing] | None) -> None:
        """None stands for items that are not known."""
        known, is_open = self.content
        if is_open:
            self.counted = self.made_from = None
            self.note_strays(more or ())
        elif more is None:
            self.replace(m, known, True)
        elif self.type_name == "set":
            distinct = distinct_items([*known, *more])
            self.replace(m, known if distinct is None else distinct, distinct is None)
        else:
            self.replace(m, (*known, *more))

    def elements(self, m: Machine) -> list[Thing] | None:
        m.imports.complete(self.state)
        m.spend(len(self.content.known) // 50)
        return None if self.content.is_open or m.imports.may_lack_entries(self.state) else list(self.content.known)

    def length(self, m: Machine) -> Value:
        if (elements := self.elements(m)) is not None:
            return self.fact(len(elements), "len")
        if not self.counted or self.counted[0] is not self.content:
            self.counted = (self.content, Symbol(Role.LENGTH, self))
        return self.counted[1]

    def truth(self, m: Machine) -> Value:
        if self.content.known:
            return self.fact(True, "bool")
        return m.unknown() if self.elements(m) is None else self.fact(False, "bool")

    def item(self, m: Machine, key: Thing) -> Thing:
        known, is_open = self.content
        if isinstance(key, Slice) and (part := key.plain()) and not is_open:
            m.spend(len(known) // 50)
            return Sequence(known[part], self.type_name)
        index = integer_of(key)
        if index is not None and (0 if is_open else -len(known)) <= index < len(known):
            return known[index]
        if index is not None and not is_open:
            return m.fail("IndexError", f"{self.type_name} index out of range")
        m.risks += 1
        return Unknown(owner=self, key=key, alternatives=() if is_open or isinstance(key, Slice) else known[:8])

    def set_item(self, m: Machine, key: Thing, content: Thing) -> None:
        items: list[Thing] = list(self.content.known)
        index, is_open = integer_of(key), self.content.is_open
        if index is not None and (0 if is_open else -len(items)) <= index < len(items):
            items[index] = content
            self.replace(m, items, is_open)
        elif isinstance(key, Slice) and not is_open and (part := key.plain()) and part.step is None:
            new = m.elements(content)
            items[part] = new or []
            self.replace(m, () if new is None else items, new is None)
        else:
            self.replace(m, (), True)

    def contains(self, m: Machine, item: Thing) -> Value:
        found = self._search(m, item)
        return self._search(m, item) if found.data is False and m.imports.complete(self.state) else found

    def _search(self, m: Machine, item: Thing) -> Value:
        known, is_open = self.content
        m.spend(len(known) // 10)
        values = [one for one in known if isinstance(one, Value)]
        if isinstance(item, Value) and len(values) == len(known):
            found = apply("in", item, *values) if values else FALSE
            if found.known and not found.operands:
                found = term(found.data, "among", item)
        else:
            found = FALSE
            for one in known:
                found = either(found, m.equal(item, one))
        return m.unknown() if (is_open or m.imports.may_lack_entries(self.state)) and found.data is not True else found

    def forget(self, m: Machine, reason: Value) -> list[Thing]:
        known = self.content.known
        if self.type_name != "tuple":
            self.replace(m, (), True)
        return list(known)


class Dict(Container):
    """Also the attributes of an instance and the globals of a module. An open one may have further keys."""

    type_name = "dict"

    def __init__(self, entries: Mapping[Any, Thing] | None = None, opened_by: Value | None = None) -> None:
        self.entries = Slots(entries or {})
        self.state = Slots({} if opened_by is None else {"open": opened_by})
        # What makes the entry for a missing key, as in a defaultdict.
        self.factory: Thing | None = None
        # Whether what is stored under a name is thereby a setting, as with `globals()[key] = value`.
        self.names_settings = False
        # Whether it was read as a whole, so that any entry may have been used.
        self.was_listed = False
        # Where each entry was last assigned, if that is wanted. ANY_KEY is for a key that is not known.
        self.places: dict[Hashable, Span] | None = None

    @property
    def opened_by(self) -> Value | None:
        """An unknown value that says why it may have further keys."""
        reason: Value | Maybe | None = self.state.get("open")
        return reason.content if isinstance(reason, Maybe) else reason

    @property
    def is_exact(self) -> bool:
        return "open" not in self.state and not any(isinstance(one, Maybe) for one in self.entries.values())

    def has(self, m: Machine, key: Hashable) -> bool | None:
        if key not in self.entries:
            m.imports.complete(self.entries, key)
        if key in self.entries:
            return None if isinstance(self.entries[key], Maybe) else True
        return None if "open" in self.state or m.imports.may_lack_entries(self.entries) else False

    def get(self, m: Machine, key: Hashable, default: Thing | None = None) -> Thing | None:
        """`default` if it surely lacks the key."""
        if self.has(m, key) is False:
            return default
        if key not in self.entries:
            return Unknown(owner=self, key=from_key(key), reason=next(iter(self.needs()), ""))
        return m.read(self.entries, key, None if default is None else lambda: default)

    def needs(self) -> tuple[str, ...]:
        return () if self.opened_by is None else self.opened_by.needs

    def put(self, m: Machine, key: Hashable, content: Thing) -> None:
        if len(self.entries) >= MAX_ITEMS and key not in self.entries:
            m.store(self.state, "open", m.unknown())
            return
        if self.names_settings and isinstance(content, Value) and isinstance(key, str):
            content = m.note_setting(as_setting(content, key))
        if self.places is not None:
            self.places[key] = m.here
        m.store(self.entries, key, content)

    def escape(self, m: Machine, callee: Unknown) -> None:
        self.was_listed = self.was_listed or not _ONLY_SHOWS.search(callee.name)

    def remove(self, m: Machine, key: Hashable) -> None:
        m.store(self.entries, key, ABSENT)

    def pairs(self, m: Machine) -> dict[Any, Thing]:
        """The entries that it has or may have."""
        self.was_listed = True
        m.spend(len(self.entries) // 20)
        return {key: m.read(self.entries, key) for key in list(self.entries)}

    def update(self, m: Machine, other: Dict) -> None:
        if other.opened_by is not None:
            self.forget(m, other.opened_by)
        for key, content in other.pairs(m).items():
            if isinstance(other.entries[key], Maybe):
                m.store(self.entries, key, merge(m.unknown(), content, self.entries.get(key, ABSENT)))
            else:
                self.put(m, key, content)

    def blank(self) -> Dict:
        """An empty one of the same kind."""
        return Dict()

    def copy(self, m: Machine) -> Dict:
        copy = self.blank()
        self.was_listed = True
        m.spend(len(self.entries) // 20)
        copy.entries.update(self.entries)
        copy.state.update(self.state)
        copy.factory, copy.source = self.factory, self.source
        return copy

    def item(self, m: Machine, key: Thing) -> Thing:
        plain = to_key(key)
        if plain is ABSENT:
            m.risks += 1
            if self.factory is not None and "open" not in self.state:
                m.store(self.state, "open", m.unknown())
            known = () if "open" in self.state else tuple(self.pairs(m).values())
            return Unknown(owner=self, key=key, alternatives=known[:8], reason=next(iter(m.needs_of(key)), ""))
        if self.has(m, plain) is None:
            m.risks += 1
        if self.factory is not None and self.has(m, plain) is not True:
            self.put(m, plain, m.or_unknown(self.get(m, plain, m.call(self.factory))))
        found = self.get(m, plain)
        return self.missing(m, from_key(plain) if isinstance(key, Object) else key) if found is None else found

    def missing(self, m: Machine, key: Thing) -> Thing:
        # A table that is still empty is filled by code that was not followed, so the key is not to blame.
        is_filled = self.pairs(m) or m.imports.is_probed_registry
        blamed = [one for one in (key if is_filled else None, self.source) if isinstance(one, Value)]
        return m.fail("KeyError", repr(to_key(key)) if isinstance(key, Value) else "", *blamed)

    def set_item(self, m: Machine, key: Thing, content: Thing) -> None:
        if (plain := to_key(key)) is ABSENT:
            self.note_strays([content])
            self.forget(m, m.unknown())
        else:
            self.put(m, plain, content)

    def contains(self, m: Machine, item: Thing) -> Value:
        plain = to_key(item)
        if plain is not ABSENT and plain not in self.entries and m.imports.is_being_filled(self.entries):
            return Value(False, Origin.ASSUMED) if "open" not in self.state else m.unknown()
        found = None if plain is ABSENT else self.has(m, plain)
        if found is None:
            return m.unknown()
        return self.fact(found, "among", *([item] if isinstance(item, Value) else []))

    def elements(self, m: Machine) -> list[Thing] | None:
        m.imports.complete(self.entries)
        if not self.is_exact or m.imports.may_lack_entries(self.entries):
            return None
        self.was_listed = True
        m.spend(len(self.entries) // 20)
        return [from_key(key) for key in self.entries]

    def iterate(self, m: Machine, visit: Visit) -> None:
        if "open" in self.state or self.is_exact:
            super().iterate(m, visit)
            return
        for key, content in list(self.entries.items()):
            m.visit_if(m.unknown() if isinstance(content, Maybe) else TRUE, visit, from_key(key))

    def length(self, m: Machine) -> Value:
        keys = self.elements(m)
        return m.unknown() if keys is None else self.fact(len(keys), "len")

    def truth(self, m: Machine) -> Value:
        if any(not isinstance(one, Maybe) for one in self.entries.values()):
            return TRUE
        return apply("bool", self.length(m))

    def forget(self, m: Machine, reason: Value) -> list[Thing]:
        held: list[Thing] = []
        if self.places is not None and reason.operation != NOT_FOLLOWED:
            self.places[ANY_KEY] = m.here
        self.was_listed = True
        m.spend(len(self.entries) // 5)
        for key, content in list(self.entries.items()):
            thing = content.content if isinstance(content, Maybe) else content
            if isinstance(thing, Value):
                m.store(self.entries, key, Maybe(reason.but(key=thing.key)))
            else:
                held.append(thing)
        if "open" not in self.state:
            m.store(self.state, "open", reason)
        return held


def to_key(thing: Thing) -> Hashable:
    """What a dict files it under; ABSENT if that is not known."""
    if isinstance(thing, Sequence):
        parts = tuple(to_key(one) if isinstance(one, Value) else ABSENT for one in thing.content.known)
        return ABSENT if thing.content.is_open or ABSENT in parts else parts
    if isinstance(thing, Object):
        value = thing.scalar()
        return value.data if value.known else thing if getattr(thing, "is_unique", False) else ABSENT
    key: Hashable = thing.data if thing.known else ABSENT
    return key


def from_key(key: Hashable) -> Thing:
    if isinstance(key, tuple):
        return Sequence(map(from_key, key), "tuple")
    return key if isinstance(key, Object) else constant(key)


def distinct_items(items: Iterable[Thing]) -> list[Thing] | None:
    by_key: dict[Hashable, Thing] = {}
    for item in items:
        by_key.setdefault(to_key(item), item)
    return None if ABSENT in by_key else list(by_key.values())


def to_python(thing: Thing | Maybe, room: list[int] | None = None) -> Any:
    """Plain data. Raises NotKnown, also for what holds itself or is very large."""
    room = [MAX_ITEMS] if room is None else room
    room[0] -= 1 + (len(thing.data) // 10 if isinstance(thing, Value) and isinstance(thing.data, str) else 0)
    if room[0] < 0 or isinstance(thing, Maybe):
        raise NotKnown
    if isinstance(thing, Sequence) and not thing.content.is_open:
        room[0] -= 20
        items = [to_python(one, room) for one in thing.content.known]
        return {"tuple": tuple, "set": frozenset}.get(thing.type_name, list)(items)
    if isinstance(thing, Dict) and "open" not in thing.state and not any(isinstance(k, Object) for k in thing.entries):
        room[0] -= 20
        return {key: to_python(one, room) for key, one in thing.entries.items()}
    if isinstance(thing, Value) and thing.known:
        return thing.data
    raise NotKnown


def from_python(data: object, operation: str, *operands: Value) -> Thing:
    """What a function of plain data returned for these operands."""
    if isinstance(data, list | tuple | set | frozenset):
        kind = "list" if isinstance(data, list) else "tuple" if isinstance(data, tuple) else "set"
        return Sequence((from_python(one, operation, *operands) for one in list(data)[: MAX_ITEMS + 1]), kind)
    if isinstance(data, dict):
        return Dict({key: from_python(one, operation, *operands) for key, one in data.items()})
    is_scalar = data is None or isinstance(data, str | int | float)
    return term(data if is_scalar else None, operation, *operands, known=is_scalar)


def from_document(document: Value, key: str = "", kind: type[Dict] = Dict, named_at: tuple[Span, ...] = ()) -> Thing:
    """A config as Python objects. Each value has its dotted key. `named_at` is where the launch names the file."""
    made: Container
    prefix = f"{key}." if key else ""
    if isinstance(document.data, dict):
        made = kind({name: from_document(one, prefix + name, kind, named_at) for name, one in document.data.items()})
    elif isinstance(document.data, list):
        made = Sequence(from_document(one, f"{prefix}{n}", kind, named_at) for n, one in enumerate(document.data))
    else:
        return document.but(key=key)
    made.source = Value("", document.origin, (*named_at, *document.spans[:1]), key or "config")
    return made


def to_document(thing: Thing | Maybe, depth: int = 6) -> Value:
    """A Value that holds lists and dicts of Values, as settings do."""
    if isinstance(thing, Value):
        return thing
    if isinstance(thing, Sequence | Dict) and depth:
        base = constant(None) if thing.source is None else thing.source
        if isinstance(thing, Dict) and "open" not in thing.state and len(thing.entries) * 4**-depth < 1:
            return base.but(data={str(key): to_document(one, depth - 1) for key, one in thing.entries.items()})
        if isinstance(thing, Sequence) and not thing.content.is_open and len(thing.content.known) < 4**depth:
            return base.but(data=[to_document(one, depth // 2) for one in thing.content.known])
    return Value.unknown() if isinstance(thing, Maybe) else thing.scalar().but()
