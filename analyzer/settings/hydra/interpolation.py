"""Texts with `${...}`, parsed."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, NamedTuple

from analyzer.settings.hydra.syntax import Scalar, Unparsable, halve_backslashes, parse, typed, unescaped


class Text(NamedTuple):
    """Parts that are joined as text. A single part keeps its own type, unless it is in quotes."""

    parts: tuple[Node, ...]
    quoted: bool = False


class Reference(NamedTuple):
    key: Text


class Call(NamedTuple):
    """A resolver with its arguments, as in `${oc.env:HOME}`."""

    name: Text
    arguments: tuple[Node, ...]


Node = Text | Reference | Call | Scalar | list["Node"] | dict[str, "Node"]

# Configs seldom hold more than references, and resolvers with plain arguments, so lark is seldom imported.
_SIMPLE = r"\$\{(\.*\w+(?:\.\w+)*)(?::([\w./:%-]+(?:,[\w./:%-]+)*))?\}"


@lru_cache(maxsize=4096)
def parse_interpolation(text: str) -> Text | None:
    """None if OmegaConf cannot parse it."""
    return parse_simple(text) or parse_fully(text)


def parse_simple(text: str) -> Text | None:
    pieces = re.split(_SIMPLE, text, flags=re.ASCII)
    if any("$" in piece or "\\" in piece for piece in pieces[::3]):
        return None
    parts: list[Node] = [pieces[0]]
    for name, arguments, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        key = Text((name,))
        parts += [Call(key, tuple(map(typed, arguments.split(",")))) if arguments else Reference(key), after]
    return Text(tuple(part for part in parts if part != ""))


def parse_fully(text: str) -> Text | None:
    try:
        parsed: Text = parse("interpolation", text, _build)
    except Unparsable:
        return None
    return parsed


def _build(rule: str, children: list[Any]) -> Any:
    match rule:
        case "outer" | "quoted":
            last = len(children) - 1
            parts = (_literal(part, rule == "quoted" or index < last) for index, part in enumerate(children))
            return Text(tuple(parts), quoted=rule == "quoted")
        case "path":
            return Text(tuple(str(part) if isinstance(part, str) else part for part in children))
        case "bare" if len(children) == 1 and isinstance(children[0], str):
            return typed(unescaped(children[0]))
        case "bare":
            return Text(tuple(unescaped(part) if isinstance(part, str) else part for part in children))
        case "reference":
            return Reference(*children)
        case "call":
            return Call(*children)
        case "sequence":
            return list(children[0])
        case "mapping":
            return dict(children)
        case "entry":
            return children[0].strip(), children[1]
    return tuple(children)


def _literal(part: Any, is_followed: bool) -> Node:
    """A token without its escapes. `is_followed` says that an interpolation or a closing quote comes next."""
    if not isinstance(part, str):
        node: Node = part
        return node
    quote = {"IN_SINGLE": "|'", "IN_DOUBLE": '|"'}.get(getattr(part, "type", ""), "")
    return halve_backslashes(part, rf"\$\{{{quote}" + (r"|\Z" if is_followed else ""))
