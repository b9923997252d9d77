"""A run's merged settings."""

from __future__ import annotations

from collections.abc import Mapping

from analyzer.values import MAX_NUMBER, Origin, Value, parse_number

_TRUTHS = {
    **dict.fromkeys(("yes", "true", "t", "y", "1", "on"), True),
    **dict.fromkeys(("no", "false", "f", "n", "0", "off", "none", ""), False),
}


class Settings:
    """Settings by key, nested keys being dotted. A later `put` wins.

    `gaps` name what could not be read, such as a config file that is not at hand. While there is one, a setting
    that is absent is unknown and never at its default.
    """

    def __init__(self, given: Mapping[str, Value] | None = None, gaps: tuple[str, ...] = ()) -> None:
        self.given: dict[str, Value] = {}
        self.overridden: dict[str, list[Value]] = {}
        self.gaps = gaps
        self.defaults: Mapping[str, object] = {}
        # The absent settings that were asked for, and the values that they got.
        self.defaulted: dict[str, Value] = {}
        self.put_all(given or {})

    def put(self, key: str, value: Value) -> None:
        if key in self.given:
            self.overridden[key] = [*self.overridden.get(key, ()), self.given[key]]
        self.given[key] = value if value.key == key else value.but(key=key)

    def put_all(self, values: Mapping[str, Value]) -> None:
        for key, value in values.items():
            self.put(key, value)

    def changed(self, changes: Mapping[str, Value]) -> Settings:
        copy = Settings(gaps=self.gaps)
        copy.given, copy.overridden, copy.defaults = dict(self.given), dict(self.overridden), self.defaults
        copy.put_all(changes)
        return copy

    def with_defaults(self, defaults: Mapping[str, object]) -> Settings:
        """A view with defaults. One that depends on the era is a function, so that it is asked only if needed."""
        view = Settings(gaps=self.gaps)
        view.given, view.overridden, view.defaults = self.given, self.overridden, defaults
        return view

    def __contains__(self, key: str) -> bool:
        return key in self.given

    def get(self, key: str) -> Value:
        """The setting as it was written, or its default. With no default it is a null."""
        if (value := self.given.get(key)) is not None:
            return value
        if key not in self.defaulted:
            self.defaulted[key] = Value.unknown(*self.gaps, key=key) if self.gaps else self._default(key)
        return self.defaulted[key]

    def _default(self, key: str) -> Value:
        default = self.defaults.get(key)
        if callable(default):
            default = default()
        return default.but(key=key) if isinstance(default, Value) else Value(default, Origin.DEFAULT, key=key)

    def number(self, key: str, unit: str = "") -> Value:
        """The setting as a number with a unit. A null, or a text that is no number, is unknown."""
        return as_number(self.get(key), unit)

    def switch(self, key: str) -> bool | None:
        """None if that is not known. A null is off."""
        value = self.get(key)
        if not value.known:
            return None
        return _TRUTHS.get(value.data.strip().lower()) if isinstance(value.data, str) else bool(value.data)

    def text(self, key: str) -> str | None:
        """None if it is unknown or a null."""
        value = self.get(key)
        return str(value) if value.known and value.data is not None else None

    def is_set(self, key: str) -> bool | None:
        """Whether it has any value but a null, by default too. None if that is not known."""
        value = self.get(key)
        return value.data is not None if value.known else None


def as_number(value: Value, unit: str = "") -> Value:
    data = parse_number(value.data) if isinstance(value.data, str) else value.number
    if data is not None and -MAX_NUMBER < data < MAX_NUMBER:
        return value.but(data=data, unit=unit or value.unit, whole=True)
    needs = value.needs or ((value.key,) if value.key and value.bounds is None else ())
    return value.but(data=None, known=False, needs=needs, unit=unit or value.unit, whole=True)


def is_on(value: Value) -> bool:
    """Whether Python would take the parsed setting for true. What is not known is not on."""
    if isinstance(value.data, str):
        return value.data.lower() not in ("", "false", "none") and parse_number(value.data) != 0
    return bool(value.data)
