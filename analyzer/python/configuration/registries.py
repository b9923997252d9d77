"""The registries of MMEngine, MMCV and fvcore, which find a class by the name that a config gives."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from analyzer.python.libraries import Models
from analyzer.python.runtime.containers import Dict
from analyzer.python.runtime.objects import Call, Native, Object, Thing, Unknown, is_none, text_of
from analyzer.python.terms import TRUE
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
# What these hold decides nothing about the run, and finding it would take every module of the project.
_PARTS = re.compile(r"(?i)model|backbone|neck|head|loss|detector|segmentor|transform|pipeline|arch|visual|metric")


class Registry(Object):
    """Libraries register classes too, so a name that is not found is unknown."""

    def __init__(self, m: Machine, call: Call) -> None:
        self.name = call.text(0, "name") or ""
        self.classes = Dict()
        self.classes.entries.born = -id(self)

    def do_register_module(self, m: Machine, call: Call) -> Thing:
        def register(m: Machine, given: Call) -> Thing:
            cls = given.get(0)
            self.classes.put(m, call.text(0, "name") or text_of(m.attribute(cls, "__name__")), cls)
            return cls

        first = call.get(0, "obj")
        direct = call.get(2, "module") if isinstance(first, Value) else first
        return Native(register) if is_none(direct) else register(m, Call((direct,)))

    do_register = do_register_module

    def do_get(self, m: Machine, call: Call) -> Thing:
        name = call.text(0)
        if name and name not in self.classes.entries and not _PARTS.search(self.name) and not m.invocation.is_survey:
            m.imports.load_all()
        found = self.classes.get(m, name)
        return Unknown(is_library=True, reason=f"the class that is registered as {name}") if found is None else found

    def contains(self, m: Machine, item: Thing) -> Value:
        return TRUE if text_of(item) in self.classes.entries else m.unknown()

    def do_build(self, m: Machine, call: Call) -> Thing:
        return _build(m, Call((call.get(0, "cfg"), self, call.get(1, "default_args"))))


def arguments_of(m: Machine, config: Thing, defaults: Thing) -> Call:
    """A section's entries as keywords, `type` among them."""
    given, further = m.as_dict(config) or Dict(opened_by=m.unknown()), m.as_dict(defaults) or Dict()
    keywords = {str(name): one for name, one in (further.pairs(m) | given.pairs(m)).items()}
    return Call((), keywords, given.opened_by is not None)


@MODELS.function("mmengine.*.build_from_cfg", "mmcv.*.build_from_cfg")
def _build(m: Machine, call: Call) -> Thing:
    config, registry = call.get(0, "cfg"), call.get(1, "registry")
    if isinstance(registry, Registry) and "runner" in registry.name and "runner_type" in getattr(config, "entries", ()):
        return m.call(m.imports.external("mmengine.runner.Runner.from_cfg"), Call((config,)))
    given = arguments_of(m, config, call.get(2, "default_args"))
    keywords, kind = dict(given.keywords), given.get(None, "type")
    keywords.pop("type", None)
    if not isinstance(registry, Registry) or _PARTS.search(registry.name):
        return m.call_unknown(Unknown(is_library=True), given)
    cls = registry.do_get(m, Call((kind,))) if isinstance(kind, Value) else kind
    return m.call(cls, Call((), keywords, given.is_open))


MODELS.function("mmengine.*.Registry", "mmcv.*.Registry", "fvcore.*.Registry", "detectron2.*.Registry")(Registry)
