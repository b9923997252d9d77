"""A number or a text where an object is wanted: its methods, items and characters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from analyzer.python.runtime.objects import Native, Object, Slice, Thing, Unknown, integer_of, scalar
from analyzer.python.terms import Role, Symbol, constant, term
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine


class Scalar(Object):
    def __init__(self, value: Value) -> None:
        self.value = value
        self.text = value.data if isinstance(value.data, str) else None
        self.type_name = type(value.data).__name__ if value.known else ""

    def _new_member(self, name: str) -> Unknown:
        return Unknown(f".{name}", owner=self.value, is_library=True, reason=next(iter(self.value.needs), ""))

    def attribute(self, m: Machine, name: str) -> Thing:
        is_text = self.text is not None or self.value.operation == "text"
        method = m.libraries.function(f"{'str' if is_text else self.type_name}.{name}")
        if method:
            return Native(lambda m, call: m.or_unknown(method(m, call.after(self.value))))
        if self.value.known and not hasattr(self.value.data, name):
            return m.fail("AttributeError", f"'{self.type_name}' object has no attribute '{name}'")
        return self.member(name)

    def has_attribute(self, m: Machine, name: str) -> Value:
        return constant(hasattr(self.value.data, name)) if self.value.known else m.unknown()

    def item(self, m: Machine, key: Thing) -> Thing:
        index = key.plain() if isinstance(key, Slice) else integer_of(key)
        if self.text is None or index is None:
            m.risks += 1
            return Unknown(owner=self.value, key=key, is_library=True, reason=next(iter(self.value.needs), ""))
        if isinstance(index, int) and not -len(self.text) <= index < len(self.text):
            return m.fail("IndexError", "string index out of range")
        return term(self.text[index], "part", self.value)

    def contains(self, m: Machine, item: Thing) -> Value:
        part = scalar(item)
        if self.text is not None and isinstance(part.data, str):
            return term(part.data in self.text, "contains", self.value, part)
        m.risks += 1
        return term(None, "contains", self.value, part, known=False)

    def length(self, m: Machine) -> Value:
        return Symbol(Role.LENGTH, self.value) if self.text is None else term(len(self.text), "len", self.value)

    def scalar(self) -> Value:
        return self.value

    def elements(self, m: Machine) -> list[Thing] | None:
        if self.text is None:
            return None
        m.spend(len(self.text) // 5)
        return [term(character, "part", self.value) for character in self.text]
