"""`wandb.config`, from which some programs read their settings back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from analyzer.python.configuration.nodes import Node
from analyzer.python.libraries import Models
from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.objects import Call, Thing, Unknown

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()


@MODELS.function("wandb.init")
def _init(m: Machine, call: Call) -> Thing | None:
    given = call.get(None, "config")
    settings = given.attributes if isinstance(given, Instance) else m.as_dict(given)
    if settings is None or "sweep" in m.scope.code.source.text:
        return None
    run = m.call_unknown(Unknown("wandb.init", is_library=True), call)
    config = Node(settings.entries, opened_by=m.unknown())
    for holder in (run, m.as_object(m.imports.external("wandb"))):
        holder.set_attribute(m, "config", config)
    return run


@MODELS.function("wandb.agent")
def _agent(m: Machine, call: Call) -> Thing | None:
    """A sweep calls the function, with a config that is not known."""
    function = call.get(1, "function")
    return m.call(function) if isinstance(function, Function) else None
