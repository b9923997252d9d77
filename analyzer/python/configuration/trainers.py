"""TrainingArguments and its kin, and the trainers that take them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.libraries import FunctionModel, Models
from analyzer.python.limits import MAX_NETWORK_STEPS
from analyzer.python.runtime.classes import Class, Instance
from analyzer.python.runtime.containers import Dict
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, name_of
from analyzer.python.terms import NONE, constant
from analyzer.python.training.batches import loaders_in
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_METHODS = ("SFT", "DPO", "GRPO", "PPO", "KTO", "ORPO", "RLOO", "Reward", "OnlineDPO")
# Other subclasses of TrainingArguments and of Trainer, which count as these do and have further settings.
_EXTENSIONS = {
    **{f"trl.*.{one}Config": f"trl.*.{one}Trainer" for one in ("CPO", "GKD", "PRM", "BCO")},
    **{
        f"{package}.*.{one}TrainingArguments": f"{package}.*.{one}Trainer"
        for package, names in {
            "sentence_transformers": ("SentenceTransformer", "CrossEncoder", "SparseEncoder"),
            "optimum": ("Gaudi", "GaudiSeq2Seq", "ORT"),
            "unsloth": ("Unsloth",),
        }.items()
        for one in names
    },
}
_CONFIGS = (
    "transformers.*.TrainingArguments",
    "transformers.*.Seq2SeqTrainingArguments",
    *(f"trl.*.{one}Config" for one in _METHODS),
)
_TRAINERS = ("transformers.*.Trainer", "transformers.*.Seq2SeqTrainer", *(f"trl.*.{one}Trainer" for one in _METHODS))
_LOADER = "get_train_dataloader"
# Each of these also resets the settings that it is not given.
_SETTERS = ("set_training", "set_evaluate", "set_save", "set_logging", "set_lr_scheduler", "set_dataloader")


class ConfigMade(NamedTuple):
    """The event of making a library's config, or an instance of the project's subclass of one."""

    name: str
    instance: Instance
    given: Call
    is_parsed: bool


class TrainerMade(NamedTuple):
    name: str
    # The project's subclass, if it is one.
    cls: Class | None
    config: Thing


class TrainingStarted(NamedTuple):
    config: Thing
    attributes: Mapping[object, object]


class Parsing:
    """Whether a parser is making the config that is being made."""

    def __init__(self, m: Machine) -> None:
        self.call: Call | None = None


def stock_name(cls: Thing) -> str:
    """That of the class of transformers or TRL whose settings a library's config has. Empty for any other class."""
    package, name = name_of(cls).partition(".")[0], name_of(cls).rpartition(".")[2]
    if f"{package}.*.{name}" in _EXTENSIONS:
        return "TrainingArguments"
    return name if package in ("transformers", "trl") else ""


def note_parsed(m: Machine, cls: Thing, call: Call, is_from_flags: bool) -> Thing:
    """Makes an instance of a dataclass for a parser. One that the launch's flags do not describe is built in code."""
    parsing = m.state(Parsing)
    parsing.call = call if is_from_flags else None
    try:
        if isinstance(cls, Unknown) and not m.libraries.function(cls.name):
            return _instance(cls, call)
        return m.call(cls, call)
    finally:
        parsing.call = None


def _instance(base: Thing, call: Call) -> Instance:
    return Instance(Class(name_of(base).rpartition(".")[2], [base]), Dict(call.keywords))


class ConfigBase(Object):
    """The part of a config that the library defines."""

    def __init__(self, name: str, instance: Instance) -> None:
        self.type_name = name
        self.instance = instance

    def attribute(self, m: Machine, name: str) -> Thing:
        if name in _SETTERS:
            self.instance.attributes.forget(m, m.unknown())
        return self.member(name)


def _config(dotted: str) -> FunctionModel:
    def model(m: Machine, call: Call) -> Thing:
        call = Call((), {**dict(zip(("output_dir",), call.args, strict=False)), **call.keywords}, call.is_open)
        base = Unknown(dotted, is_library=True)
        extending = [one for one in m.subclass_instances[-1:] if _extends(one, base.last_name) and "base" in one.state]
        instance = extending[0] if extending else _instance(base, call)
        for name, thing in call.keywords.items() if extending else ():
            instance.attributes.put(m, name, thing)
        parsed = m.state(Parsing).call
        instance.attributes.places = {}
        m.record(ConfigMade(stock_name(base), instance, parsed or call, parsed is not None))
        part = ConfigBase(dotted, instance)
        if extending:
            return part
        instance.state["base"] = part
        return instance

    return model


def _extends(instance: Instance, name: str) -> bool:
    return any(name_of(base).rpartition(".")[2] == name for base in instance.cls.foreign_bases)


class Trainer(Object):
    def __init__(self, name: str, config: Thing, subclass: Instance | None) -> None:
        self.type_name = name
        self.config = config
        self.subclass = subclass

    def _note_own_loader(self, m: Machine) -> None:
        found: list[Thing | None] = [None]
        if self.subclass and not m.invocation.is_survey:
            with m.aside(MAX_NETWORK_STEPS):
                m.succeeds("Exception", lambda: found.append(self.subclass and self.subclass.special(m, _LOADER)))
        sizes = [loader.batch_size for loader in loaders_in(found[-1])]
        if len(sizes) == 1 and sizes[0].known and isinstance(self.config, Instance):
            self.config.attributes.put(m, "loader_batch_size", sizes[0])

    def attribute(self, m: Machine, name: str) -> Thing:
        return self.config if name == "args" and self.config is not NONE else super().attribute(m, name)

    def do_train(self, m: Machine, call: Call) -> Thing:
        self._note_own_loader(m)
        m.record(
            TrainingStarted(
                self.config, dict(self.config.attributes.entries) if isinstance(self.config, Instance) else {}
            )
        )
        m.has_started_trainer = True
        if m.invocation.is_survey:
            m.want_only(0)
        return m.call_unknown(self.member("train"), call)


def _is_replaced(config: Thing) -> bool:
    return name_of(config) == "dataclasses.replace()"


def _original(m: Machine, config: Thing) -> Thing:
    """What a program changes in a copy of its config counts as assigned on the config itself."""
    changes: dict[Hashable, Thing] = {}
    original = config
    if isinstance(config, Unknown) and config.made_with and _is_replaced(config):
        original, changes = _original(m, config.made_with.get(0)), dict(config.made_with.keywords.items())
        if config.made_with.is_open and isinstance(original, Instance):
            original.attributes.forget(m, m.unknown())
    elif isinstance(config, Instance) and isinstance(base := config.state.get("base"), ConfigBase):
        original, changes = base.instance, config.attributes.pairs(m) if base.instance is not config else {}
    if not isinstance(original, Instance):
        return config
    for name, thing in changes.items():
        if isinstance(thing, Value) and original.attributes.entries.get(name) is not thing:
            original.attributes.put(m, name, thing)
    return original


def _note_gpus(m: Machine, config: Instance, model: Thing | None) -> None:
    """Trainer keeps in `_n_gpu` the GPUs over which one process copies the model."""
    if m.layout.visible_gpus is not m.invocation.layout.visible_gpus and "_n_gpu" not in config.attributes.entries:
        config.attributes.put(m, "_n_gpu", m.layout.visible_gpus)
    while isinstance(model, Unknown):
        if "model_parallel" in model.assigned:
            is_split = m.truth(model.attribute(m, "model_parallel"))
            if is_split.data or not is_split.known:
                config.attributes.put(m, "_n_gpu", constant(1) if is_split.known else is_split)
            return
        # A wrapper, such as PEFT's, shows the attributes of the model inside it.
        model = model.made_with.args[0] if model.made_with and model.made_with.args else None


def _trainer(dotted: str) -> FunctionModel:
    def model(m: Machine, call: Call) -> Thing:
        name = dotted.rpartition(".")[2]
        positional = [
            one for one in call.args if isinstance(one, Instance) and isinstance(one.state.get("base"), ConfigBase)
        ]
        config = _original(
            m,
            call.keywords.get(
                "args", positional[0] if positional else call.args[1] if _is_replaced(call.get(1)) else NONE
            ),
        )
        subclass = next((one for one in m.subclass_instances[-1:] if _extends(one, name)), None)
        m.record(TrainerMade(name, subclass.cls if subclass else None, config))
        if isinstance(config, Instance):
            _note_gpus(m, config, call.get(0, "model"))
        m.call_unknown(Unknown(dotted, is_library=True), call)
        return Trainer(dotted, config, subclass)

    return model


MODELS.functions |= {pattern: _config(pattern.replace(".*", "")) for pattern in (*_CONFIGS, *_EXTENSIONS)}
MODELS.functions |= {pattern: _trainer(pattern.replace(".*", "")) for pattern in (*_TRAINERS, *_EXTENSIONS.values())}
