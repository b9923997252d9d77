"""Conversions, and the arithmetic of builtins, `math` and NumPy."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from analyzer.python.libraries import FunctionModel, Models
from analyzer.python.libraries.formatting import format_value
from analyzer.python.libraries.pure import pure
from analyzer.python.libraries.system import NumberText
from analyzer.python.runtime.containers import Sequence
from analyzer.python.runtime.objects import Call, Thing, scalar
from analyzer.python.terms import FALSE, apply, constant
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_PLAIN = ("sqrt", "log", "log2", "log10", "exp", "cos", "sin", "gcd", "isnan", "isinf", "isfinite", "isclose", "pow")
MODELS.functions |= {f"math.{name}": pure(getattr(math, name), f"math.{name}") for name in _PLAIN}
MODELS.functions["float.is_integer"] = pure(float.is_integer, "is_integer")
MODELS.constant("math.pi", "numpy.pi")(lambda m: constant(math.pi))
MODELS.constant("math.inf", "numpy.inf")(lambda m: constant(math.inf))


def _operation(name: str) -> FunctionModel:
    return lambda m, call: m.compute(name, *call.args) if len(call.args) in (1, 2) and not call.keywords else None


MODELS.functions |= {name: _operation(name) for name in ("abs", "round", "pow")}
MODELS.functions |= {f"math.{name}": _operation(name) for name in ("floor", "ceil")}


def convert(m: Machine, kind: type, value: Value) -> Value:
    """`int(value)` or `float(value)`. A setting that was written as a text stays that setting."""
    if type(value.data) is kind:
        return value
    if value.operation == "text" and len(value.operands) == 1 and (isinstance(value, NumberText) or _is_whole(value)):
        return convert(m, kind, value.operands[0]) if value.known or kind is float else value.operands[0]
    if isinstance(value.data, str) and len(value.data) > 100:
        return m.unknown()
    is_rounded_down = kind is int and isinstance(value.data, float) and value.data >= 0 and not value.data.is_integer()
    result = m.compute("floor" if is_rounded_down else kind.__name__, value)
    is_same_number = result.known and (isinstance(value.data, str) or result.data == value.data)
    return value.but(data=result.data) if is_same_number and not value.operands else result


def _is_whole(text: Value) -> bool:
    return type(text.operands[0].data) is int


@MODELS.function("int")
def _int(m: Machine, call: Call) -> Thing | None:
    return convert(m, int, call.value(0, default=constant(0))) if len(call.things) < 2 else None


@MODELS.function("float")
def _float(m: Machine, call: Call) -> Thing:
    return convert(m, float, call.value(0, default=constant(0.0)))


MODELS.function("numpy.ceil")(lambda m, call: convert(m, float, m.compute("ceil", call.get(0))))
MODELS.function("numpy.floor")(lambda m, call: convert(m, float, m.compute("floor", call.get(0))))


def _on_numbers(operation: str, count: int) -> FunctionModel:
    """NumPy's function, where it is given known numbers and no array."""

    def model(m: Machine, call: Call) -> Thing | None:
        are_numbers = all(isinstance(one, Value) and one.number is not None for one in call.things)
        return m.compute(operation, *call.args) if are_numbers and len(call.args) == len(call.things) == count else None

    return model


MODELS.functions |= {"numpy.maximum": _on_numbers("max", 2), "numpy.minimum": _on_numbers("min", 2)}
MODELS.functions |= {f"numpy.{name}": _on_numbers("round", 1) for name in ("round", "rint")}


@MODELS.function("bool")
def _bool(m: Machine, call: Call) -> Thing:
    value = m.truth(call.get(0, default=FALSE))
    return value if isinstance(value.data, bool) else apply("bool", value)


@MODELS.function("str")
def _str(m: Machine, call: Call) -> Thing:
    thing = call.get(0, default=constant(""))
    if isinstance(scalar(thing).data, str) and not hasattr(thing, "cls"):
        return scalar(thing)
    text = format_value(m, thing)
    return text if text.known else apply("text", text)


@MODELS.function("repr")
def _repr(m: Machine, call: Call) -> Thing:
    return apply("text", format_value(m, call.get(0), None, "r"))


def _extreme(name: str) -> FunctionModel:
    def model(m: Machine, call: Call) -> Thing | None:
        items = m.elements(call.args[0]) if len(call.args) == 1 else list(call.args)
        if items == [] and not call.keywords:
            return m.fail("ValueError", f"{name}() arg is an empty sequence")
        if not items or call.keywords or call.is_open:
            return None
        return items[0] if len(items) == 1 else m.compute(name, *items)

    return model


MODELS.functions |= {name: _extreme(name) for name in ("min", "max")}


@MODELS.function("sum")
def _sum(m: Machine, call: Call) -> Thing | None:
    items, total = m.elements(call.get(0)), call.get(1, "start", constant(0))
    if items is None or not isinstance(total, Value):
        return None
    m.spend(len(items))
    for item in items:
        total = m.compute("+", total, item)
    return total


@MODELS.function("divmod")
def _divmod(m: Machine, call: Call) -> Thing:
    return Sequence((m.compute(operation, call.get(0), call.get(1)) for operation in ("//", "mod")), "tuple")
