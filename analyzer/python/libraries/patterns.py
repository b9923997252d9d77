"""`re`, on known patterns and texts. The `regex` package does the matching, since it can time out."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from analyzer.python.libraries import FunctionModel, Models
from analyzer.python.libraries.pure import pure
from analyzer.python.runtime.containers import NotKnown, from_python
from analyzer.python.runtime.objects import Call, Native, Object, Thing, text_of
from analyzer.python.terms import term
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
# By function, the arguments that it needs. A call with flags or a count is not followed.
_ARGUMENTS = {"match": 2, "search": 2, "fullmatch": 2, "findall": 2, "split": 2, "sub": 3}
_LONGEST_TEXT = 200
_MOST_SECONDS = 0.1
# What a match that timed out counts for, so that a program cannot ask for many.
_STEPS_OF_A_TIMEOUT = 5_000


class Match(Object):
    type_name = "re.Match"

    def __init__(self, found: Any) -> None:
        self.found = found

    def attribute(self, m: Machine, name: str) -> Thing:
        if name not in ("group", "groups", "groupdict", "start", "end", "span"):
            return self.member(name)
        return Native(lambda m, call: m.or_unknown(pure(getattr(self.found, name), name)(m, call)))

    def item(self, m: Machine, key: Thing) -> Thing:
        return m.call_method(self, "group", key)


class Pattern(Object):
    type_name = "re.Pattern"

    def __init__(self, text: Value) -> None:
        self.text = text

    def attribute(self, m: Machine, name: str) -> Thing:
        if name not in _ARGUMENTS:
            return self.member(name)
        return Native(lambda m, call: m.call(m.imports.external(f"re.{name}"), call.after(self.text)))


def _run(m: Machine, name: str, texts: list[str | None]) -> Any:
    import regex

    m.spend(5)
    try:
        return getattr(regex, name)(*texts, timeout=_MOST_SECONDS)
    except TimeoutError as error:
        m.spend(_STEPS_OF_A_TIMEOUT)
        raise NotKnown from error
    except (regex.error, IndexError, RecursionError, OverflowError) as error:
        raise NotKnown from error


def _is_small(text: str | None) -> bool:
    """`regex` takes memory for each repeat in `x{100000}`."""
    return text is not None and len(text) <= _LONGEST_TEXT and len("".join(re.findall(r"\{([\d,]+)\}", text))) <= 4


def _function(name: str) -> FunctionModel:
    def model(m: Machine, call: Call) -> Thing | None:
        texts = [text_of(one) for one in call.args]
        if len(texts) != _ARGUMENTS[name] or call.keywords or call.is_open or not all(map(_is_small, texts)):
            return None
        try:
            result = _run(m, name, texts)
        except NotKnown:
            return None
        subject = call.value(len(texts) - 1)
        if result is None:
            return term(None, name, subject)
        return from_python(result, name, subject) if isinstance(result, str | list) else Match(result)

    return model


MODELS.functions |= {f"re.{name}": _function(name) for name in _ARGUMENTS}


@MODELS.function("re.compile")
def _compile(m: Machine, call: Call) -> Thing | None:
    return Pattern(call.value(0)) if len(call.things) == 1 and call.text(0) is not None else None
