"""Settings whose `${...}` are resolved when they are read."""

from __future__ import annotations

import re
from collections.abc import Mapping

from analyzer.settings.hydra import trees
from analyzer.settings.hydra.interpolation import Call, Node, Reference, Text, parse_interpolation
from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.values import Origin, Value, plain

# Past either limit a value is unknown.
MAX_INTERPOLATION_STEPS = 100
MAX_INTERPOLATED_LENGTH = 100_000


class Unresolved(Exception):
    """`key` does not exist, or is `circular`: its value depends on itself."""

    def __init__(self, key: str, circular: bool = False) -> None:
        self.key = key
        self.circular = circular


def is_interpolation(value: Value) -> bool:
    return isinstance(value.data, str) and "${" in value.data


class ConfigSettings(Settings):
    """A key is looked up in what is given, then in the config's `tree`, then in the defaults.

    A setting that only refers to another is that other's Value, with its key, so that findings and suggestions name
    the line to edit. One that cannot be resolved, or is `???`, is unknown.
    """

    def __init__(self, tree: Value, environment: Mapping[str, Word], gaps: tuple[str, ...] = ()) -> None:
        super().__init__(gaps=gaps)
        self.tree = tree
        self.environment = environment
        # The parts of the tree, by dotted key, that may hold more than is known. "" is all of it.
        self.open_parts: tuple[str, ...] = ()
        self._resolved: dict[str, Value] = {}
        self._resolving: list[str] = []
        self._steps = 0

    def put(self, key: str, value: Value) -> None:
        super().put(key, value)
        self._resolved.clear()

    def changed(self, changes: Mapping[str, Value]) -> ConfigSettings:
        copy = self.with_defaults(self.defaults)
        copy.given, copy.overridden = dict(self.given), dict(self.overridden)
        copy.put_all(changes)
        return copy

    def with_defaults(self, defaults: Mapping[str, object]) -> ConfigSettings:
        view = ConfigSettings(self.tree, self.environment, self.gaps)
        view.given, view.overridden, view.defaults = self.given, self.overridden, defaults
        view.open_parts = self.open_parts
        return view

    def is_open(self, key: str) -> bool:
        return any(trees.is_under(key, part) for part in self.open_parts)

    def written(self, key: str) -> Value | None:
        """The setting before interpolation, or None if there is none."""
        value = self.given.get(key)
        if value is None:
            value = trees.select(self.tree, key)
        return self._default(key) if value is None and key in self.defaults and not self.gaps else value

    def is_mandatory(self, key: str) -> bool:
        """Whether it is still `???`."""
        value = self.written(key)
        return value is not None and value.data == trees.MANDATORY

    def get(self, key: str) -> Value:
        try:
            value = self.resolve(key)
        except Unresolved:
            written = self.written(key)
            value = Value.unknown(key, spans=() if written is None else written.spans, key=key)
        if value is None:
            return super().get(key)
        if key not in self.given:
            self.defaulted[key] = value
        return value

    def resolve(self, key: str) -> Value | None:
        """None if there is no such setting. Raises Unresolved."""
        if key in self._resolved:
            return self._resolved[key]
        if key in self._resolving:
            raise Unresolved(key, circular=True)
        if (value := self.written(key)) is None:
            return None
        self._resolving.append(key)
        try:
            if not value.key:
                # What only the program's config files set is its default.
                value = value.but(key=key, origin=Origin.DEFAULT if value.origin is Origin.DECLARED else value.origin)
            value = self._interpolated(value, key)
        finally:
            self._resolving.pop()
        self._resolved[key] = value
        return value

    def _interpolated(self, value: Value, key: str) -> Value:
        if isinstance(value.data, list):
            items = [self._interpolated(item, f"{key}.{index}") for index, item in enumerate(value.data)]
            return value.but(data=items)
        if value.data == trees.MANDATORY:
            return Value.unknown(key, spans=value.spans, key=key)
        if not is_interpolation(value):
            return value
        result = self._evaluate(parse_interpolation(value.data) or Reference(Text(())), key, value)
        if result.key and result.key != key:
            return result.but(spans=(*result.spans, *value.spans)) if key in self.given else result
        return result.but(key=key, spans=value.spans)

    def _evaluate(self, node: Node, key: str, owner: Value) -> Value:
        self._steps += 1
        try:
            if self._steps > MAX_INTERPOLATION_STEPS:
                return Value.unknown(key)
            if isinstance(node, Text):
                return _joined([self._evaluate(part, key, owner) for part in node.parts], node.quoted, owner)
            if isinstance(node, Reference):
                return self._refer(self._evaluate(node.key, key, owner), key)
            if isinstance(node, Call):
                arguments = [self._evaluate(argument, key, owner) for argument in node.arguments]
                return self._call(str(self._evaluate(node.name, key, owner)), arguments, key)
            if isinstance(node, list):
                return Value([self._evaluate(item, key, owner) for item in node], owner.origin)
            if isinstance(node, dict):
                return Value({name: self._evaluate(item, key, owner) for name, item in node.items()}, owner.origin)
            return Value(node, owner.origin)
        finally:
            self._steps -= 1

    def _refer(self, name: Value, key: str, fallback: Value | None = None) -> Value:
        if not name.known or name.data == "":
            return Value.unknown(*name.needs or (key,))
        path = re.sub(r"\[(\w+)\]", r".\1", str(name))
        levels = len(name.data) - len(name.data.lstrip(".")) if isinstance(name.data, str) else 0
        if levels > key.count(".") + 1:
            raise Unresolved(path)
        target = ".".join([*(key.split(".")[:-levels] if levels else ()), path.lstrip(".")])
        if fallback is not None and self.is_mandatory(target):
            return fallback
        if (value := self._find(target)) is not None:
            return value
        # No program's own config has a key such as HOME.
        if self.gaps or (self.is_open(target) and not target.isupper()):
            return Value.unknown(*self.gaps or (target,))
        if fallback is None:
            raise Unresolved(target)
        return fallback

    def _find(self, key: str) -> Value | None:
        """Also through a parent that refers to a mapping elsewhere."""
        value = self.resolve(key)
        names = key.split(".")
        for length in range(len(names) - 1, 0, -1) if value is None else ():
            parent = ".".join(names[:length])
            if (written := self.written(parent)) is not None:
                holder = self.resolve(parent) if is_interpolation(written) else None
                if holder is None or not holder.known:
                    return holder
                is_elsewhere = holder.key != parent and isinstance(holder.data, dict | list)
                return self.resolve(".".join([holder.key, *names[length:]])) if is_elsewhere else None
        return value

    def _call(self, resolver: str, arguments: list[Value], key: str) -> Value:
        if resolver == "oc.select" and arguments:
            return self._refer(arguments[0], key, arguments[1] if arguments[1:] else Value(None))
        if resolver != "oc.env" or not arguments:
            return Value.unknown(f"the program's `{resolver}` resolver")
        if word := self.environment.get(str(arguments[0])):
            return word.value()
        if not arguments[1:] or not arguments[1].known:
            return Value.unknown(str(arguments[0]))
        return Value(None if arguments[1].data is None else str(plain(arguments[1])), Origin.ASSUMED)


def _joined(parts: list[Value], quoted: bool, owner: Value) -> Value:
    if len(parts) == 1 and not quoted:
        return parts[0]
    if all(part.known and not isinstance(part.data, dict | list) for part in parts):
        texts = [str(part.data) for part in parts]
        if sum(map(len, texts)) <= MAX_INTERPOLATED_LENGTH:
            return Value("".join(texts), owner.origin)
    return Value.unknown(*dict.fromkeys(need for part in parts for need in part.needs))
