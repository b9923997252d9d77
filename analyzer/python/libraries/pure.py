"""Functions of plain data, such as `str.split` and `os.path.join`. On known arguments, Python's own give the answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from analyzer.python.libraries import FunctionModel
from analyzer.python.runtime.containers import NotKnown, Sequence, from_python, to_python
from analyzer.python.runtime.objects import Call, Object, Thing, scalar
from analyzer.python.terms import term

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine


def pure(function: Callable[..., Any], name: str) -> FunctionModel:
    """`function` must take time and memory in proportion to its arguments."""

    def model(m: Machine, call: Call) -> Thing | None:
        things = [part for thing in call.things for part in _parts(thing)]
        operands = [scalar(thing) for thing in things[:8]]
        try:
            args = [_plain(thing) for thing in call.args]
            keywords = {key: _plain(thing) for key, thing in call.keywords.items()}
            if call.is_open:
                raise NotKnown
            result = function(*args, **keywords)
        except NotKnown:
            m.risks += 1
            return term(None, name, *operands, known=False)
        except (ArithmeticError, TypeError, ValueError, LookupError, AttributeError, SyntaxError) as error:
            return m.fail(type(error).__name__, str(error))
        m.spend(len(result) // (200 if isinstance(result, str) else 5) if isinstance(result, str | list) else 0)
        return from_python(result, name, *operands)

    return model


def _parts(thing: Thing) -> tuple[Thing, ...]:
    parts = thing.content.known if isinstance(thing, Sequence) else (thing,)
    return tuple(part for part in parts if not isinstance(part, Sequence))


def _plain(thing: Thing) -> Any:
    is_path = isinstance(thing, Object) and thing.type_name == "pathlib.Path"
    return to_python(scalar(thing) if is_path else thing)
