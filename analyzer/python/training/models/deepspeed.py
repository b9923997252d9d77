"""`deepspeed.initialize` and its engine. From deepspeed/runtime/{engine,config,dataloader}.py, 0.9 to 0.19."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from analyzer.errors import InputError
from analyzer.python.libraries import Models
from analyzer.python.libraries.system import File
from analyzer.python.runtime.containers import Dict, Sequence, from_document
from analyzer.python.runtime.events import Called
from analyzer.python.runtime.heap import Slots
from analyzer.python.runtime.iterators import ONE, ZERO, Range
from analyzer.python.runtime.merging import is_same
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, is_none, name_of, scalar
from analyzer.python.terms import FALSE, NONE, TRUE, apply, constant
from analyzer.python.training.models.data import Sampler, divided, length_of, make_loader
from analyzer.python.training.models.distributed import Grouped, join
from analyzer.python.training.models.optimizers import Backward, Stepped
from analyzer.settings.documents import read_document
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()


class Sizes(NamedTuple):
    """The three sizes of a DeepSpeed config. A null stands for one that it leaves out."""

    batch: Value
    micro_batch: Value
    accumulation: Value

    def completed(self, processes: Value) -> Sizes:
        batch, micro, accumulation = (one if is_none(one) or one.number else _unusable(one) for one in self)
        if is_none(accumulation):
            has_both = not is_none(batch) and not is_none(micro)
            accumulation = _share(batch, micro, processes) if has_both else Value(1, Origin.DEFAULT)
        if is_none(micro):
            micro = (
                Value.unknown("DeepSpeed's batch size") if is_none(batch) else _share(batch, accumulation, processes)
            )
        return Sizes(apply("×", apply("×", processes, micro), accumulation), micro, accumulation)


def _unusable(size: Value) -> Value:
    return Value.unknown(size.key or "DeepSpeed's config") if size.known else size


def _share(batch: Value, factor: Value, processes: Value) -> Value:
    return divided(batch, apply("×", factor, processes), constant(True))


class Initialized(NamedTuple):
    written: Sizes
    sizes: Sizes
    # Whether an `mpu` or a pipeline splits the model among the processes.
    splits_model: bool


def _as_mapping(m: Machine, config: Thing) -> Dict:
    """`config` is a dict or the path of a file."""
    return m.as_dict(config) or _written(m, scalar(config)) or _read(m, scalar(config))


@MODELS.function("transformers.*.HfDeepSpeedConfig")
def _held_config(m: Machine, call: Call) -> Thing:
    held = m.call_unknown(Unknown("transformers.HfDeepSpeedConfig", is_library=True), call)
    held.set_attribute(m, "config", _as_mapping(m, call.get(0, "config_file_or_dict")).copy(m))
    return held


def read_sizes(m: Machine, config: Thing) -> Sizes:
    mapping = _as_mapping(m, config)
    names = ("train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps")
    return Sizes(*(scalar(m.or_unknown(mapping.get(m, name, NONE))) for name in names))


def _written(m: Machine, path: Value) -> Dict | None:
    """The config that the program itself has written to this path as JSON."""
    for event in reversed(m.events):
        called = event.what
        if not isinstance(called, Called):
            continue
        file, dump = called.call.get(1, "fp"), called.result
        if called.callee.last_name == "write":
            file, dump = called.callee.owner or NONE, called.call.get(0)
        if isinstance(file, File) and is_same(file.path, path) and isinstance(dump, Unknown):
            is_json = dump.name in ("json.dump()", "json.dumps()")
            found = m.as_dict(dump.made_with.get(0, "obj")) if is_json and dump.made_with else None
            if is_json or called.callee.last_name == "write":
                return found or Dict(opened_by=Value.unknown(f"what {event.span.path}:{event.span.line} writes"))
    return None


def _read(m: Machine, path: Value) -> Dict:
    try:
        source = m.invocation.workspace.read(path.data) if isinstance(path.data, str) else None
        found = from_document(read_document(source)) if source else None
    except InputError:
        found = None
    needs = (path.data,) if isinstance(path.data, str) else path.needs or ("DeepSpeed's config",)
    return found if isinstance(found, Dict) else Dict(opened_by=Value.unknown(*needs))


def _backward(m: Machine) -> None:
    m.record(Backward())


class Engine(Object):
    def __init__(self, sizes: Sizes, network: Thing) -> None:
        self.sizes = sizes
        self.network = network
        self.state = Slots({"micro_steps": constant(0), "global_steps": constant(0)})

    def attribute(self, m: Machine, name: str) -> Thing:
        if name in self.state:
            return m.read(self.state, name)
        known = {"module": self.network, "world_size": m.layout.world_size}
        known |= {"local_rank": constant(0), "global_rank": constant(0)}
        return known[name] if name in known else super().attribute(m, name)

    def do_backward(self, m: Machine, call: Call) -> Thing:
        _backward(m)
        return Unknown(is_library=True)

    def do_is_gradient_accumulation_boundary(self, m: Machine, call: Call) -> Value:
        following = apply("+", self.state["micro_steps"], constant(1))
        return apply("==", m.compute("mod", following, self.sizes.accumulation), constant(0))

    def do_step(self, m: Machine, call: Call) -> Thing:
        updates, done = self.do_is_gradient_accumulation_boundary(m, call), self.state["global_steps"]
        m.record(Stepped(self, updates, self.sizes.accumulation))
        m.store(self.state, "global_steps", apply("if", updates, apply("+", done, constant(1)), done))
        m.store(self.state, "micro_steps", apply("+", self.state["micro_steps"], constant(1)))
        return NONE

    def do_train_batch(self, m: Machine, call: Call) -> Thing:
        """A pipeline's engine makes all the backward passes of an update, and the update."""
        m.repeat(Range(ZERO, self.sizes.accumulation, ONE), self.sizes.accumulation, lambda _: _backward(m))
        m.record(Stepped(self))
        m.store(self.state, "global_steps", apply("+", self.state["global_steps"], ONE))
        return Unknown(is_library=True)

    def do_train_batch_size(self, m: Machine, call: Call) -> Thing:
        return self.sizes.batch

    def do_train_micro_batch_size_per_gpu(self, m: Machine, call: Call) -> Thing:
        return self.sizes.micro_batch

    def do_gradient_accumulation_steps(self, m: Machine, call: Call) -> Thing:
        return self.sizes.accumulation


def _config(m: Machine, call: Call) -> Thing:
    for name in ("config", "config_params"):
        if not is_none(config := call.get(None, name)):
            return config
    args = call.get(0, "args")
    return NONE if m.has_attribute(args, "deepspeed_config").data is False else m.attribute(args, "deepspeed_config")


@MODELS.function("deepspeed.initialize")
def _initialize(m: Machine, call: Call) -> Thing:
    # The call is recorded as it is too, for those who ask how the config is passed.
    m.call_unknown(Unknown("deepspeed.initialize", is_library=True), call)
    join(m)
    network, processes, dataset = call.get(1, "model"), m.layout.world_size, call.get(4, "training_data")
    written = read_sizes(m, _config(m, call))
    made = network.made_with if isinstance(network, Unknown) and network.last_name == "PipelineModule()" else None
    if made and (stages := made.value(1, "num_stages")).integer:
        processes = divided(processes, stages, TRUE)
        m.record(Grouped(processes))
    sizes = written.completed(processes)
    m.record(Initialized(written, sizes, not is_none(call.get(None, "mpu")) or "Pipeline" in name_of(network)))
    loader: Thing = NONE
    if not is_none(dataset):
        sampler = Sampler(divided(length_of(m, dataset), processes, FALSE), dataset, processes)
        loader = make_loader(m, Call((dataset, sizes.micro_batch), {"sampler": sampler}))
    optimizer, scheduler = (
        Unknown(f"deepspeed.initialize().{name}", is_library=True) for name in ("optim", "schedule")
    )
    return Sequence((Engine(sizes, network), optimizer, loader, scheduler), "tuple")
