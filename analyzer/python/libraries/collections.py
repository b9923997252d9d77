"""The constructors and methods of lists, tuples, sets and dicts. A method that is not here makes its object unknown."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from analyzer.python.libraries import FunctionModel, Models
from analyzer.python.libraries.builtins import sort
from analyzer.python.libraries.pure import pure
from analyzer.python.runtime.containers import Dict, Sequence, distinct_items, to_key
from analyzer.python.runtime.heap import ABSENT
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, Visit, integer_of, is_none
from analyzer.python.terms import NONE, constant, term
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
Receiver = TypeVar("Receiver", Sequence, Dict)


def _method(kind: type[Receiver], *names: str) -> Callable[[Callable[[Machine, Receiver, Call], Thing | None]], None]:
    def register(method: Callable[[Machine, Receiver, Call], Thing | None]) -> None:
        def model(m: Machine, call: Call) -> Thing | None:
            receiver = m.as_dict(call.get(0)) or call.get(0)
            return method(m, receiver, call.rest()) if isinstance(receiver, kind) else None

        MODELS.function(*names)(model)

    return register


def _constructor(kind: str) -> FunctionModel:
    def model(m: Machine, call: Call) -> Thing:
        items = m.elements(call.args[0]) if call.args else []
        items = distinct_items(items) if kind == "set" and items else items
        made = Sequence(items or (), kind, items is None)
        if items is None and kind != "set":
            made.counted, made.made_from = (made.content, m.length(call.args[0])), call.args[0]
        return made

    return model


MODELS.functions |= {kind: _constructor(kind) for kind in ("list", "tuple", "set")}
MODELS.functions["frozenset"] = _constructor("set")
MODELS.functions |= {f"{kind}.index": pure(lambda items, one: items.index(one), "index") for kind in ("list", "tuple")}
MODELS.functions |= {f"{kind}.count": pure(lambda items, one: items.count(one), "count") for kind in ("list", "tuple")}


@_method(Sequence, "list.append", "set.add")
def _append(m: Machine, items: Sequence, call: Call) -> Thing:
    items.extend(m, [call.get(0)])
    return NONE


@_method(Sequence, "list.extend", "set.update")
def _extend(m: Machine, items: Sequence, call: Call) -> Thing:
    for more in call.args:
        items.extend(m, m.elements(more))
    return NONE


@_method(Sequence, "list.copy", "set.copy", "set.union")
def _copy(m: Machine, items: Sequence, call: Call) -> Thing:
    copy = Sequence(items.content.known, items.type_name, items.content.is_open)
    for more in call.args:
        copy.extend(m, m.elements(more))
    return copy


def _filtered(keeps_members: bool) -> Callable[[Machine, Sequence, Call], Thing]:
    def method(m: Machine, items: Sequence, call: Call) -> Thing:
        own, others = items.elements(m), m.elements(call.get(0))
        keys = set(map(to_key, others or ()))
        if own is None or others is None or ABSENT in keys or len(call.args) != 1:
            return Sequence((), "set", True)
        return Sequence((one for one in own if (to_key(one) in keys) == keeps_members), "set")

    return method


_method(Sequence, "set.intersection")(_filtered(True))
_method(Sequence, "set.difference")(_filtered(False))


@_method(Sequence, "list.insert")
def _insert(m: Machine, items: Sequence, call: Call) -> Thing:
    known, index = items.elements(m), integer_of(call.get(0))
    if known is None or index is None:
        items.replace(m, (), True)
    else:
        items.replace(m, [*known[:index], call.get(1), *known[index:]])
    return NONE


@_method(Sequence, "list.pop")
def _pop_item(m: Machine, items: Sequence, call: Call) -> Thing | None:
    known, index = items.elements(m), integer_of(call.get(0, default=constant(-1)))
    if known is None or index is None:
        m.risks += 1
        items.replace(m, (), True)
        return None
    if not -len(known) <= index < len(known):
        return m.fail("IndexError", "pop index out of range")
    taken = known.pop(index)
    items.replace(m, known)
    return taken


@_method(Sequence, "list.remove")
def _remove(m: Machine, items: Sequence, call: Call) -> Thing:
    known = items.elements(m)
    matches = [m.equal(one, call.get(0)) for one in known or ()]
    if known is None or not all(match.known for match in matches):
        m.risks += 1
        items.replace(m, (), True)
    elif (index := next((n for n, match in enumerate(matches) if match.data), None)) is None:
        m.fail("ValueError", "list.remove(x): x not in list")
    else:
        items.replace(m, [*known[:index], *known[index + 1 :]])
    return NONE


@_method(Sequence, "list.sort")
def _sort(m: Machine, items: Sequence, call: Call) -> Thing:
    ordered = m.elements(sort(m, call.after(items)))
    items.replace(m, ordered or (), ordered is None)
    return NONE


def as_mapping(m: Machine, source: Thing) -> Dict:
    """A dict, or the dict of a list of pairs."""
    if (mapping := m.as_dict(source)) is not None:
        return mapping
    if isinstance(source, View):
        return source.mapping
    made, pairs = Dict(), m.elements(source)
    for pair in (m.elements(one) for one in pairs or ()):
        if pair is None or len(pair) != 2:
            return Dict(opened_by=m.unknown())
        made.set_item(m, *pair)
    return Dict(opened_by=m.unknown()) if pairs is None else made


def fill(m: Machine, mapping: Dict, call: Call) -> Dict:
    """As `dict(...)` and `update(...)` do."""
    if call.args and not is_none(call.args[0]):
        given = as_mapping(m, call.args[0])
        mapping.source = given.source if mapping.source is None and not mapping.entries else mapping.source
        mapping.update(m, given)
    mapping.update(m, Dict(call.keywords, m.unknown() if call.is_open else None))
    return mapping


@MODELS.function("dict", "collections.OrderedDict")
def _dict(m: Machine, call: Call) -> Thing:
    made = fill(m, Dict(), call)
    m.imports.note_container(made.entries, not made.entries)
    return made


@MODELS.function("dict.fromkeys")
def _from_keys(m: Machine, call: Call) -> Thing | None:
    keys, made = m.elements(call.get(0)), Dict()
    for key in keys or ():
        made.set_item(m, key, call.get(1))
    return None if keys is None else made


@MODELS.function("collections.defaultdict")
def _defaultdict(m: Machine, call: Call) -> Thing:
    made = fill(m, Dict(), call.rest())
    m.imports.note_container(made.entries, not made.entries)
    made.factory = None if is_none(call.get(0)) else call.get(0)
    return made


@_method(Dict, "dict.update", "dict.__init__")
def _update(m: Machine, mapping: Dict, call: Call) -> Thing:
    fill(m, mapping, call)
    return NONE


@_method(Dict, "dict.get")
def _get(m: Machine, mapping: Dict, call: Call) -> Thing | None:
    key = to_key(call.get(0))
    if key is ABSENT:
        return mapping.item(m, call.get(0))
    found, name = mapping.get(m, key, call.get(1, "default")), call.value(0)
    # A check that this None fails is the fault of the setting that was looked up.
    is_unlisted = is_none(found) and isinstance(key, str) and name.key and key not in mapping.entries
    return term(None, "get", name) if is_unlisted and (mapping.entries or m.imports.is_probed_registry) else found


@_method(Dict, "dict.pop")
def _pop(m: Machine, mapping: Dict, call: Call) -> Thing | None:
    if (key := to_key(call.get(0))) is ABSENT:
        m.risks += 1
        return m.forget([mapping])
    taken = mapping.get(m, key, call.args[1]) if len(call.args) > 1 else mapping.item(m, call.get(0))
    mapping.remove(m, key)
    return taken


@_method(Dict, "dict.setdefault")
def _set_default(m: Machine, mapping: Dict, call: Call) -> Thing | None:
    if (key := to_key(call.get(0))) is ABSENT:
        m.store(mapping.state, "open", m.unknown())
        return None
    content = m.or_unknown(mapping.get(m, key, call.get(1)))
    mapping.put(m, key, content)
    return content


@_method(Dict, "dict.__setitem__")
def _set_item(m: Machine, mapping: Dict, call: Call) -> Thing:
    mapping.set_item(m, call.get(0), call.get(1))
    return NONE


_method(Dict, "dict.__getitem__")(lambda m, mapping, call: mapping.item(m, call.get(0)))
_method(Dict, "dict.__contains__")(lambda m, mapping, call: mapping.contains(m, call.get(0)))
_method(Dict, "dict.copy")(lambda m, mapping, call: mapping.copy(m))


class View(Object):
    """`keys()`, `values()` or `items()`."""

    def __init__(self, mapping: Dict, kind: str) -> None:
        self.mapping = mapping
        self.kind = kind

    def _element(self, m: Machine, key: Thing) -> Thing:
        if self.kind == "keys":
            return key
        plain = to_key(key)
        content = m.or_unknown(self.mapping.get(m, plain)) if plain in self.mapping.entries else Unknown()
        return content if self.kind == "values" else Sequence((key, content), "tuple")

    def elements(self, m: Machine) -> list[Thing] | None:
        keys = self.mapping.elements(m)
        return keys and [self._element(m, key) for key in keys]

    def iterate(self, m: Machine, visit: Visit) -> None:
        self.mapping.was_listed = True
        self.mapping.iterate(m, lambda key: visit(self._element(m, key)))

    def length(self, m: Machine) -> Value:
        return self.mapping.length(m)

    def truth(self, m: Machine) -> Value:
        return self.mapping.truth(m)

    def contains(self, m: Machine, item: Thing) -> Value:
        if self.kind == "keys":
            return self.mapping.contains(m, item)
        items = self.elements(m)
        return Sequence(items or (), is_open=items is None).contains(m, item)


_method(Dict, "dict.keys")(lambda m, mapping, call: View(mapping, "keys"))
_method(Dict, "dict.values")(lambda m, mapping, call: View(mapping, "values"))
_method(Dict, "dict.items")(lambda m, mapping, call: View(mapping, "items"))
