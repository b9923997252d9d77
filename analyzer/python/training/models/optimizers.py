"""Optimizers that the project defines, and the calls that return or wrap a network."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.libraries import FunctionModel, Models
from analyzer.python.runtime.classes import Class
from analyzer.python.runtime.functions import Function, Partial
from analyzer.python.runtime.objects import Call, Native, Thing, Unknown, name_of
from analyzer.python.terms import FALSE, NONE, TRUE
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_RETURN_THE_NETWORK = ("to", "cuda", "cpu", "train", "eval", "float", "half", "bfloat16", "requires_grad_")


class Backward(NamedTuple):
    """A backward pass that a model makes. `loss.backward()` is recorded as the call that it is."""

    loss: Thing | None = None


class Stepped(NamedTuple):
    """A step of an optimizer that a model makes. It updates the weights where `condition` is true."""

    optimizer: Thing
    condition: Value = TRUE
    # The calls that make one update, where the library accumulates gradients by itself.
    period: Value | None = None


def _step(m: Machine, call: Call) -> Thing:
    m.record(Stepped(call.get(0)))
    return Unknown(is_library=True)


@MODELS.function(
    *(f"torch.*.{name}.__init_subclass__" for name in ("Optimizer", "SGD", "Adam", "AdamW")),
)
def _own_optimizer(m: Machine, call: Call) -> Thing:
    """What its `step` does to the weights says nothing of the run."""
    cls = call.get(0)
    if isinstance(cls, Class):
        cls.set_attribute(m, "step", Native(_step, is_method=True))
    return NONE


@MODELS.function("torch.*.Module.__init_subclass__")
def _own_network(m: Machine, call: Call) -> Thing:
    cls = call.get(0)
    for name in _RETURN_THE_NETWORK:
        if isinstance(cls, Class) and cls.find(m, name) is None:
            cls.set_attribute(m, name, Native(lambda m, call: call.get(0), is_method=True))
    return NONE


@MODELS.function("torch.is_grad_enabled")
def _is_grad_enabled(m: Machine, call: Call) -> Thing | None:
    modes = [name for name in map(name_of, m.contexts) if "grad" in name]
    return FALSE if modes[-1:] == ["torch.no_grad()"] else None


@MODELS.function("torch.compile")
def _compile(m: Machine, call: Call) -> Thing | None:
    return call.args[0] if call.args and isinstance(call.args[0], Function | Partial) else None


def _wrapper(name: str) -> FunctionModel:
    """The call stays on record, and `.module` gives the network back."""

    def model(m: Machine, call: Call) -> Thing:
        wrapped = m.call_unknown(Unknown(f"torch.nn.{name}", is_library=True), call)
        wrapped.set_attribute(m, "module", call.get(0, "module"))
        return wrapped

    return model


MODELS.functions |= {f"torch.*.{name}": _wrapper(name) for name in ("DistributedDataParallel", "DataParallel")}
