"""Lightning's `Trainer` and `Fabric` in code. From lightning/pytorch/trainer/ and lightning/fabric/, 1.6 to 2.6."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from analyzer.python.libraries import Models
from analyzer.python.runtime.classes import Class, Instance, namespace
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.events import Called
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.objects import Call, Native, Object, Thing, is_none, name_of, scalar
from analyzer.python.terms import NONE, TRUE, constant, term
from analyzer.python.training.library_loops import Fitted
from analyzer.python.training.lightning import stepping_of, trainer_checkpoints, trainer_shape
from analyzer.python.training.models.data import as_loader
from analyzer.python.training.models.distributed import ONE_NODE, join, own_layout, start_processes
from analyzer.python.training.models.optimizers import Backward
from analyzer.python.training.record import Library
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_PACKAGES = ("lightning", "pytorch_lightning", "lightning_fabric")


def _model(name: str) -> tuple[str, ...]:
    return tuple(f"{package}.*.{name}" for package in _PACKAGES)


def _devices(m: Machine, call: Call) -> Value:
    """On each node: a number, a list such as `[0, 2]` or `0,2`, or all that are visible."""
    given = call.get(None, "devices")
    given = call.get(None, "gpus") if is_none(given) else given
    if isinstance(given, Sequence):
        return m.length(given)
    devices, visible = scalar(given), m.layout.visible_gpus
    text = str(devices.data).strip()
    if devices.known and text in ("None", "auto", "-1"):
        is_cpu = call.text(None, "accelerator") == "cpu" or visible.data == 0
        return Value(1, Origin.DEFAULT) if is_cpu else visible
    if re.fullmatch(r"[\d ]+,[\d, ]*", text):
        return term(len(re.findall(r"\d+", text)), "len", devices)
    if isinstance(devices.data, str):
        return devices.but(data=int(text)) if text.isdecimal() else m.unknown()
    return Value(1, Origin.DEFAULT) if devices.data == 0 else devices


def _is_data_parallel(call: Call) -> bool:
    """Older releases take the strategy under these other names."""
    return any(call.text(None, name) == "dp" for name in ("strategy", "accelerator", "distributed_backend"))


def _start(m: Machine, call: Call) -> None:
    """Lightning starts its own processes, unless a launcher has."""
    if m.invocation.layout.distributed is not True and not _is_data_parallel(call):
        devices, nodes = _devices(m, call), call.value(None, "num_nodes", ONE_NODE)
        start_processes(m, own_layout(m, devices, nodes if nodes.number or not nodes.known else ONE_NODE))


class _Ranks(Object):
    def attribute(self, m: Machine, name: str) -> Thing:
        known = {
            "world_size": m.layout.world_size,
            "is_global_zero": TRUE,
            **dict.fromkeys(("global_rank", "local_rank", "node_rank"), constant(0)),
        }
        return known[name] if name in known else super().attribute(m, name)


class Fabric(_Ranks):
    def do_launch(self, m: Machine, call: Call) -> Thing:
        if m.layout.world_size.data != 1:
            join(m)
        return m.call(call.args[0], call.rest().after(self)) if call.args else NONE

    def do_setup(self, m: Machine, call: Call) -> Thing:
        self.do_launch(m, Call())
        return call.args[0] if len(call.args) == 1 else Sequence(call.args, "tuple", call.is_open)

    do_setup_module = do_setup_optimizers = do_setup

    def do_setup_dataloaders(self, m: Machine, call: Call) -> Thing:
        adds_sampler = call.value(None, "use_distributed_sampler", TRUE)
        loaders = [_distributed(m, thing, adds_sampler) for thing in call.args]
        return loaders[0] if len(loaders) == 1 else Sequence(loaders, "tuple", call.is_open)

    def do_backward(self, m: Machine, call: Call) -> Thing:
        m.record(Backward())
        return NONE


def _distributed(m: Machine, thing: Thing, adds_sampler: Value) -> Thing:
    loader = as_loader(thing)
    if loader is None or adds_sampler.data is False:
        return thing
    return loader.with_distributed_sampler(m.layout.world_size if adds_sampler.known else adds_sampler)


@MODELS.function(*_model("Fabric"))
def _fabric(m: Machine, call: Call) -> Thing:
    _start(m, call)
    return Fabric()


def _other_batch(m: Machine, arguments: Call) -> str:
    """What makes a step's samples other than the loader's batch on each GPU."""
    if re.search("ModelParallel|Megatron", name_of(arguments.get(None, "strategy"))):
        return "the model-parallel size"
    called = {event.what.callee.last_name for event in m.events if isinstance(event.what, Called)}
    if "scale_batch_size" in called or ("tune" in called and arguments.value(None, "auto_scale_batch_size").data):
        return "the batch size that Lightning's tuner settles on"
    return ""


class Trainer(_Ranks):
    def __init__(self, arguments: Call) -> None:
        self.given = arguments
        self.assigned = Dict()

    def set_attribute(self, m: Machine, name: str, content: Thing) -> None:
        if name in ("accumulate_grad_batches", "limit_train_batches"):
            self.assigned.put(m, name, content)

    def _arguments(self, m: Machine) -> Call:
        keywords = dict(self.given.keywords)
        for name in map(str, self.assigned.entries):
            keywords[name] = m.or_unknown(self.assigned.get(m, name, self.given.get(None, name)))
        return self.given._replace(keywords=keywords)

    def do_fit(self, m: Machine, call: Call) -> Thing:
        arguments = self._arguments(m)
        _start(m, arguments)
        if m.layout.world_size.data != 1:
            join(m)
        module, source = call.get(0, "model"), call.get(1, "train_dataloaders", call.get(None, "train_dataloader"))
        source = call.get(3, "datamodule") if is_none(source) else source
        source = module if is_none(source) else source
        if isinstance(source, Instance) and as_loader(source) is None:
            source = self._train_loader(m, source)
        older_name = arguments.value(None, "replace_sampler_ddp", TRUE)
        loader = _distributed(m, source, arguments.value(None, "use_distributed_sampler", older_name))
        if (own := as_loader(loader)) and (cause := _other_batch(m, arguments)):
            loader = replace(own, batch_size=Value.unknown(cause))
        shape = partial(trainer_shape, arguments, stepping=stepping_of(module))
        split_by = "DataParallel" if _is_data_parallel(arguments) else ""
        m.record(Fitted(Library.LIGHTNING, loader, shape, trainer_checkpoints(arguments), split_by))
        return NONE

    def _train_loader(self, m: Machine, source: Instance) -> Thing:
        source.attributes.put(m, "trainer", self)
        if source.cls.find(m, "prepare_data") is not None:
            m.call_method(source, "prepare_data")
        if isinstance(setup := source.cls.find(m, "setup"), Function):
            m.call_method(source, "setup", *[constant("fit")][: len(setup.parameters) - 1])
        return m.call_method(source, "train_dataloader")


MODELS.function(*_model("Trainer"))(lambda m, call: Trainer(call))


@MODELS.function(*_model("Trainer.from_argparse_args"))
def _from_arguments(m: Machine, call: Call) -> Thing:
    args = call.get(0, "args")
    if not isinstance(args, Instance):
        return Trainer(Call((), call.keywords, is_open=True))
    given = {str(name): thing for name, thing in args.attributes.pairs(m).items()}
    given |= call.keywords
    if args.attributes.opened_by is None and all(
        is_none(given.get(name, NONE)) for name in ("gpus", "devices", "accelerator")
    ):
        # Only 1.x has this method, and it uses no GPU unless it is told to.
        given["devices"] = Value(1, Origin.DEFAULT)
    return Trainer(Call((), given, call.is_open or args.attributes.opened_by is not None))


def _save_hyperparameters(m: Machine, call: Call) -> Thing:
    """It reads the arguments of the `__init__` that calls it."""
    module, function, saved = call.get(0), m.scope.function, Dict()
    if len(call.args) == 2 and not isinstance(call.args[1], Value):
        m.as_object(module).set_attribute(m, "hparams", _as_namespace(m, call.args[1]))
    elif function is not None:
        for parameter in function.parameters[1:]:
            saved.put(m, parameter.arg, m.read(m.scope.variables, parameter.arg))
        rest = getattr(function.node.args.kwarg, "arg", None)
        if rest and (more := m.as_dict(m.read(m.scope.variables, rest))):
            saved.update(m, more)
        # A subclass's arguments are saved too, and the program may add others.
        m.store(saved.state, "open", m.unknown())
        m.as_object(module).set_attribute(m, "hparams", namespace(saved))
    return NONE


def _as_namespace(m: Machine, given: Thing) -> Thing:
    return namespace(given) if type(given) is Dict else given


@MODELS.function(*_model("LightningModule.__init_subclass__"), *_model("LightningDataModule.__init_subclass__"))
def _with_hyperparameters(m: Machine, call: Call) -> Thing:
    cls = call.get(0)
    if isinstance(cls, Class) and cls.find(m, "save_hyperparameters") is None:
        cls.set_attribute(m, "save_hyperparameters", Native(_save_hyperparameters, is_method=True))
    return NONE
