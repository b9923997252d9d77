"""Detectron2's command line, config, loaders and trainers. From detectron2/{engine,config,data}/, 0.6."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from analyzer.python.configuration.argparse import Parser
from analyzer.python.configuration.nodes import InheritingNode, open_throughout
from analyzer.python.configuration.options import Option
from analyzer.python.libraries import Models
from analyzer.python.libraries.reflection import copy_of
from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.containers import Dict
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, is_none, scalar
from analyzer.python.terms import FALSE, NONE, TRUE, constant
from analyzer.python.training.counting import Cadence, Clock, Limit, Shape
from analyzer.python.training.library_loops import Fitted
from analyzer.python.training.models.data import Sampler, make_loader
from analyzer.python.training.models.distributed import ONE_NODE, join, own_layout, start_processes
from analyzer.python.training.record import Counter, Interval, Library, Message
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_ONE = Value(1, Origin.DEFAULT)
_SOLVER = {"IMS_PER_BATCH": 16, "MAX_ITER": 40000, "CHECKPOINT_PERIOD": 5000, "REFERENCE_WORLD_SIZE": 0}
_PROGRESS = Message(r"iter: (?P<count0>\d+)  total_loss", "total_loss", (Counter(Clock.ITERATIONS, -1),))


@MODELS.function("detectron2.*.default_argument_parser")
def _argument_parser(m: Machine, call: Call) -> Thing:
    parser, number = Parser(m, Call()), m.imports.external("int")
    for name, default in (("num-gpus", 1), ("num-machines", 1), ("machine-rank", 0)):
        parser.add(
            m, Option(name.replace("-", "_"), (f"--{name}",), m.here, converter=number, default=constant(default))
        )
    for name in ("resume", "eval-only"):
        parser.add(m, Option(name.replace("-", "_"), (f"--{name}",), m.here, "store_true", default=FALSE))
    parser.add(m, Option("config_file", ("--config-file",), m.here, default=constant("")))
    parser.add(m, Option("dist_url", ("--dist-url",), m.here, default=m.unknown()))
    parser.add(m, Option("opts", (), m.here, nargs="..."))
    if m.imports.holds("detectron2"):
        parser.forget(m, Value.unknown("the flags of the project's copy of Detectron2"))
    return parser


@MODELS.function("detectron2.*.get_cfg")
def _default_config(m: Machine, call: Call) -> Thing:
    solver = {name: Value(default, Origin.DEFAULT, key=f"SOLVER.{name}") for name, default in _SOLVER.items()}
    config = InheritingNode({"SOLVER": InheritingNode(solver)})
    open_throughout(m, config, Value.unknown("Detectron2's default"))
    return config


@MODELS.function("detectron2.*.launch")
def _launch(m: Machine, call: Call) -> Thing:
    start_processes(m, own_layout(m, call.value(1, "num_gpus_per_machine"), call.value(2, "num_machines", ONE_NODE)))
    if m.layout.world_size.data != 1:
        join(m)
    given = [] if is_none(call.get(5, "args")) else m.elements(call.get(5, "args"))
    return m.call(call.get(0, "main_func"), Call(tuple(given or ()), is_open=given is None))


MODELS.function("detectron2.*.get_world_size")(lambda m, call: m.layout.world_size)
MODELS.function("detectron2.*.get_rank", "detectron2.*.get_local_rank")(lambda m, call: constant(0))
MODELS.function("detectron2.*.is_main_process")(lambda m, call: TRUE)


def _solver(m: Machine, config: Thing, name: str) -> Value:
    return scalar(m.attribute(m.attribute(config, "SOLVER"), name))


def _endless_loader(m: Machine, total: Thing) -> Thing:
    world, dataset = m.layout.world_size, Unknown(is_library=True)
    size = m.unknown() if is_none(total) else total if world.data == 1 else m.compute("//", total, world)
    sampler = Sampler(Value.unknown("an end to the loader, which has none"), dataset)
    return make_loader(m, Call((dataset, size), {"sampler": sampler}))


@MODELS.function("detectron2.*.build_detection_train_loader")
def _train_loader(m: Machine, call: Call) -> Thing:
    if "total_batch_size" in call.keywords:
        return _endless_loader(m, call.keywords["total_batch_size"])
    return _endless_loader(m, _solver(m, call.get(0, "cfg", m.unknown()), "IMS_PER_BATCH"))


MODELS.function("detectron2.*.build_batch_data_loader")(
    lambda m, call: _endless_loader(m, call.get(2, "total_batch_size"))
)


@MODELS.function("detectron2.*.DefaultTrainer.auto_scale_workers")
def _scaled(m: Machine, call: Call) -> Thing:
    """A config that names the GPUs that it was made for keeps its batch size per device."""
    config, world = call.get(0, "cfg"), call.value(1, "num_workers")
    reference = _solver(m, config, "REFERENCE_WORLD_SIZE")
    if reference.data == 0 or (reference.known and reference.data == world.data):
        return config
    scaled, scale = copy_of(m, config, {}), m.compute("÷", world, reference)
    for name, operation in (("IMS_PER_BATCH", "×"), ("MAX_ITER", "÷"), ("CHECKPOINT_PERIOD", "÷")):
        number = m.compute("round", m.compute(operation, _solver(m, config, name), scale))
        m.as_object(m.attribute(scaled, "SOLVER")).set_attribute(m, name, number)
    return scaled


def _may_accumulate(trainer: Instance | None) -> bool:
    """Whether a subclass has a step of its own that updates the weights only under a condition."""
    steps = (owner.attributes.entries.get("run_step") for owner in (trainer.cls.own_lineage if trainer else ()))
    nodes = (node for step in steps if isinstance(step, Function) for node in ast.walk(step.node))
    return any(
        isinstance(node, ast.For) or (isinstance(node, ast.If) and "%" in ast.unparse(node.test)) for node in nodes
    )


class SimpleTrainer(Object):
    def __init__(self, m: Machine, call: Call) -> None:
        self.loader = call.get(1, "data_loader")
        self.subclass = m.subclass_instances[-1] if m.subclass_instances else None

    def start(self, m: Machine, iterations: Value, saves_every: Value = NONE) -> Thing:
        period = Value.unknown("how often the trainer's own step updates") if _may_accumulate(self.subclass) else _ONE
        shape = Shape(Cadence(), period, None, None, (Limit(Clock.ITERATIONS, iterations),))
        saves = [Interval(Clock.ITERATIONS, saves_every)] if saves_every.number else []
        m.record(Fitted(Library.DETECTRON2, self.loader, lambda batches: shape, saves, messages=(_PROGRESS,)))
        return Unknown(is_library=True)

    def do_train(self, m: Machine, call: Call) -> Thing:
        return self.start(m, call.value(1, "max_iter", m.unknown()))


class DefaultTrainer(SimpleTrainer):
    """A subclass may skip this constructor, and set `cfg` and `_trainer` itself."""

    def __init__(self, m: Machine, call: Call) -> None:
        super().__init__(m, Call())
        self.config = _scaled(m, Call((call.get(0, "cfg"), m.layout.world_size))) if call.things else NONE
        if call.things:
            own = self.subclass.special(m, "build_train_loader", self.config) if self.subclass else None
            self.loader = self.do_build_train_loader(m, Call((self.config,))) if own is None else own

    def do_build_train_loader(self, m: Machine, call: Call) -> Thing:
        return _train_loader(m, call)

    def do_auto_scale_workers(self, m: Machine, call: Call) -> Thing:
        return _scaled(m, call)

    def do_train(self, m: Machine, call: Call) -> Thing:
        own = self.subclass.attributes if self.subclass else Dict()
        config = m.or_unknown(own.get(m, "cfg", self.config))
        if (inner := own.get(m, "_trainer")) is not None:
            base = inner.base(m) if isinstance(inner, Instance) else inner
            trainer = base if isinstance(base, SimpleTrainer) else None
        else:
            trainer = self
        if trainer is None or is_none(config):
            return Unknown(is_library=True)
        if _may_accumulate(self.subclass):
            trainer.subclass = self.subclass
        return trainer.start(m, _solver(m, config, "MAX_ITER"), _solver(m, config, "CHECKPOINT_PERIOD"))


MODELS.function("detectron2.*.SimpleTrainer", "detectron2.*.AMPTrainer")(SimpleTrainer)
MODELS.function("detectron2.*.DefaultTrainer")(DefaultTrainer)
