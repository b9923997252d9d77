"""What an expression evaluates to: a Value for a number, a text, a truth value or None, and otherwise an Object."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.runtime.heap import Slots
from analyzer.python.terms import NONE, TRUE, Role, Symbol
from analyzer.source import Span
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine


class Object:
    """By default nothing is known of an object. A library's model overrides what it knows.

    A method named `do_step(self, m, call)` is the model of the object's method `step`. State that changes belongs in
    a Slots, written with `m.store`, so that it is undone and merged with the branch that changed it.
    """

    # The dotted name of its class, for isinstance. Empty if that is not known.
    type_name = ""
    # For a list with one item for each of another thing's: that thing.
    made_from: Thing | None = None
    # For a container: the last objects that were put into it at places that are not known.
    strays: tuple[Object, ...] = ()
    _members: dict[str, Unknown] | None = None
    _symbols: dict[Role, Symbol] | None = None

    def attribute(self, m: Machine, name: str) -> Thing:
        if method := getattr(self, f"do_{name}", None):
            return Native(method)
        return self.member(name)

    def callee(self, m: Machine, name: str) -> Thing:
        """An attribute that is called at once."""
        return self.attribute(m, name)

    def member(self, name: str) -> Unknown:
        """An attribute of which nothing is known. It is the same object each time, and calls of it are recorded."""
        if self._members is None:
            self._members = {}
        if name not in self._members:
            self._members[name] = self._new_member(name)
        return self._members[name]

    def _new_member(self, name: str) -> Unknown:
        return Unknown(f"{self.type_name}().{name}", owner=self, is_library=True)

    def has_attribute(self, m: Machine, name: str) -> Value:
        return TRUE if hasattr(self, f"do_{name}") else m.unknown()

    def set_attribute(self, m: Machine, name: str, content: Thing) -> None:
        pass

    def call(self, m: Machine, call: Call) -> Thing:
        return m.call_unknown(self.member("__call__"), call)

    def item(self, m: Machine, key: Thing) -> Thing:
        m.risks += 1
        return Unknown(owner=self, key=key, is_library=True)

    def set_item(self, m: Machine, key: Thing, content: Thing) -> None:
        pass

    def contains(self, m: Machine, item: Thing) -> Value:
        return m.unknown()

    def length(self, m: Machine) -> Value:
        return self.symbol(Role.LENGTH)

    def truth(self, m: Machine) -> Value:
        return TRUE

    def scalar(self) -> Value:
        """The object where a number or a text is wanted."""
        return self.symbol(Role.OBJECT)

    def symbol(self, role: Role) -> Symbol:
        if self._symbols is None:
            self._symbols = {}
        if role not in self._symbols:
            self._symbols[role] = Symbol(role, self, *self.needs())
        return self._symbols[role]

    def needs(self) -> tuple[str, ...]:
        return ()

    def elements(self, m: Machine) -> list[Thing] | None:
        """What iterating gives, if all of it is known."""
        return None

    def iterate(self, m: Machine, visit: Visit) -> None:
        """Calls `visit` for each element, or once in a symbolic loop."""
        elements = self.elements(m)
        if elements is None:
            m.repeat(self, self.length(m), lambda index: visit(Unknown(owner=self, key=index, is_library=True)))
        else:
            m.unroll(elements, visit)

    def note_strays(self, things: Iterable[Thing]) -> None:
        self.strays = (*self.strays, *(one for one in things if isinstance(one, Object)))[-8:]

    def unwrapped(self) -> Thing:
        """What it iterates over, where it is only a progress bar or the like around that."""
        return self

    def enter(self, m: Machine, body: Visit) -> None:
        """`with self as x:` calls `body(x)`."""
        body(self)

    def escape(self, m: Machine, callee: Unknown) -> None:
        """It is passed to a call that is not followed, even one into a well-known library."""

    def forget(self, m: Machine, reason: Value) -> list[Thing]:
        """Code that is not followed may have changed it. Returns the things that it holds, to be forgotten too."""
        return []


Thing = Value | Object
Visit = Callable[[Thing], None]


class Call(NamedTuple):
    args: tuple[Thing, ...] = ()
    keywords: Mapping[str, Thing] = MappingProxyType({})
    # Whether a `*` or `**` of something unknown may pass more.
    is_open: bool = False

    def get(self, position: int | None, name: str = "", default: Thing = NONE) -> Thing:
        """An argument by position or keyword. One that is absent is `default`, or unknown if the call is open."""
        if position is not None and position < len(self.args):
            return self.args[position]
        if name in self.keywords:
            return self.keywords[name]
        return Value.unknown("the arguments that are passed with * or **") if self.is_open else default

    def value(self, position: int | None, name: str = "", default: Value = NONE) -> Value:
        return scalar(self.get(position, name, default))

    def text(self, position: int | None, name: str = "") -> str | None:
        return text_of(self.get(position, name))

    def after(self, first: Thing) -> Call:
        return Call((first, *self.args), self.keywords, self.is_open)

    def rest(self) -> Call:
        return Call(self.args[1:], self.keywords, self.is_open)

    @property
    def things(self) -> tuple[Thing, ...]:
        return (*self.args, *self.keywords.values())


Model = Callable[["Machine", Call], Thing]


class Slice(Object):
    def __init__(self, start: Value, stop: Value, step: Value) -> None:
        self.parts = (start, stop, step)

    def plain(self) -> slice | None:
        is_plain = all(part.known and isinstance(part.data, int | None) for part in self.parts)
        return slice(*(part.data for part in self.parts)) if is_plain and self.parts[2].data != 0 else None


class Native(Object):
    """A function that a model implements. With `is_method`, it takes the instance first when found on a class."""

    def __init__(self, function: Model, is_method: bool = False) -> None:
        self.function = function
        self.is_method = is_method

    def call(self, m: Machine, call: Call) -> Thing:
        return self.function(m, call)


class Unknown(Object):
    """Something from outside the project, or that could not be followed. It remembers how it was reached.

    `name` is its dotted path, with `()` for each call: `torch.optim.AdamW().step`. It is an attribute of `owner`;
    or the item or element `key` of `owner`; or what `owner` returned for `made_with`; or one of `alternatives`.
    """

    def __init__(
        self,
        name: str = "",
        *,
        owner: Thing | None = None,
        key: Thing | None = None,
        made_with: Call | None = None,
        span: Span | None = None,
        alternatives: tuple[Thing, ...] = (),
        is_library: bool = False,
        reason: str = "",
    ) -> None:
        self.name = name[-200:]
        self.owner = owner
        self.key = key
        self.made_with = made_with
        self.span = span
        self.alternatives = alternatives
        # Whether it comes from a well-known library, whose functions leave the settings that they are given alone.
        self.is_library = is_library
        self.reason = reason
        self.assigned = Slots()
        # Alternatives share their parts, so a walk through them could take exponential time.
        self._are_instances: bool = bool(alternatives) and all(
            isinstance(one, Unknown) and one.is_instance for one in alternatives
        )

    @property
    def last_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_imported(self) -> bool:
        """Whether it is a module, or something that is reached from one by attributes alone."""
        return bool(self.name) and "(" not in self.name and not self.name.startswith(".")

    @property
    def is_instance(self) -> bool:
        """Whether a class made it, so that it is not None."""
        if self.alternatives:
            return self._are_instances
        name = self.last_name
        return name.endswith("()") and (name[0].isupper() or name.startswith(("from_pretrained", "to(", "cuda(")))

    def attribute(self, m: Machine, name: str) -> Thing:
        if name in self.assigned:
            return m.read(self.assigned, name, lambda: self.member(name))
        member = self.member(name)
        return m.libraries.constant(m, member) if member.is_imported else member

    def _new_member(self, name: str) -> Unknown:
        return Unknown(f"{self.name}.{name}", owner=self, is_library=self.is_library, reason=self.reason)

    def set_attribute(self, m: Machine, name: str, content: Thing) -> None:
        m.store(self.assigned, name, content)

    def call(self, m: Machine, call: Call) -> Thing:
        model = m.libraries.function(self.name) if self.is_imported else None
        result = model(m, call) if model else None
        return m.call_unknown(self, call) if result is None else result

    def item(self, m: Machine, key: Thing) -> Thing:
        m.risks += 1
        return Unknown(f"{self.name}[]", owner=self, key=key, is_library=self.is_library, reason=self.reason)

    def truth(self, m: Machine) -> Value:
        return self.scalar()

    def needs(self) -> tuple[str, ...]:
        return (self.reason,) if self.reason else ()


def scalar(thing: Thing) -> Value:
    return thing if isinstance(thing, Value) else thing.scalar()


def text_of(thing: Thing | None) -> str | None:
    return thing.data if isinstance(thing, Value) and isinstance(thing.data, str) else None


def integer_of(thing: Thing | None) -> int | None:
    return thing.data if isinstance(thing, Value) and isinstance(thing.data, int) else None


def is_none(thing: Thing | None) -> bool:
    return isinstance(thing, Value) and thing.known and thing.data is None


def name_of(thing: Thing | None) -> str:
    """The dotted name of something that is imported from outside the project, or of a builtin."""
    return thing.name if isinstance(thing, Unknown) else ""
