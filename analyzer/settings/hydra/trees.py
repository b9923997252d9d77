"""Configs as trees of Values. A change makes a new tree, which shares the rest with the old one."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.settings.documents import entries
from analyzer.values import Value

MANDATORY = "???"


def child(node: Value, name: str) -> Value | None:
    if isinstance(node.data, list):
        return node.data[int(name)] if name.isdecimal() and len(name) < 10 and int(name) < len(node.data) else None
    return entries(node).get(name)


def select(tree: Value, key: str) -> Value | None:
    node = tree
    for name in key.split("."):
        inner = node.data.get(name) if isinstance(node.data, dict) else child(node, name)
        if inner is None:
            return None
        node = inner
    return node


def assigned(node: Value, path: Sequence[str], value: Value | None) -> Value:
    """A copy with the value at the path, or without the path for None. A scalar on the way becomes a mapping."""
    name, old = path[0], child(node, path[0])
    if path[1:]:
        value = assigned(Value({}) if old is None else old, path[1:], value)
    if isinstance(node.data, list) and old is not None:
        index = int(name)
        items = [*node.data[:index], *([] if value is None else [value]), *node.data[index + 1 :]]
        return Value(items, node.origin, (*(() if value is None else value.spans), *node.spans))
    mapping = dict(entries(node))
    if value is None:
        mapping.pop(name, None)
    else:
        mapping[name] = value
    return Value(mapping, node.origin, node.spans)


def merged(old: Value | None, new: Value) -> Value:
    """Mappings are merged, `???` leaves what is there, and anything else replaces it."""
    if old is not None and new.data == MANDATORY:
        return old
    if old is None or not isinstance(old.data, dict) or not isinstance(new.data, dict):
        return new
    changes = {name: merged(old.data.get(name), item) for name, item in new.data.items()}
    return Value(old.data | changes, old.origin, old.spans)


def nested(key: str, value: Value) -> Value:
    """A tree that holds only the value, under a dotted key. With no key it is the value itself."""
    return assigned(Value({}), key.split("."), value) if key else value


def is_under(key: str, parent: str) -> bool:
    return not parent or key == parent or key.startswith(f"{parent}.")


def ancestors(key: str) -> list[str]:
    """`a` and `a.b` for `a.b.c`."""
    names = key.split(".")
    return [".".join(names[:length]) for length in range(1, len(names))]
