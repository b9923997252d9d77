"""The runners of MMEngine and MMCV, and the OpenMMLab toolboxes' functions that build them.

From mmengine/runner/{runner,loops}.py 0.10, mmcv/runner/ 1.x, and apis/train.py of MMDetection 2 and its kin.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from analyzer.python.configuration.python_configs import ConfigDict
from analyzer.python.configuration.registries import arguments_of
from analyzer.python.libraries import OPEN_MMLAB, FunctionModel, Models
from analyzer.python.runtime.classes import Class, Instance
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.heap import Slots
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, is_none, name_of, scalar, text_of
from analyzer.python.terms import FALSE, NONE, TRUE, apply, constant
from analyzer.python.training.counting import Cadence, Clock, Limit, Shape
from analyzer.python.training.library_loops import Fitted
from analyzer.python.training.models.data import Sampler, divided, length_of, make_loader
from analyzer.python.training.models.distributed import Scheduled, join, start_processes
from analyzer.python.training.record import Counter, Interval, Library, Message
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_ONE = Value(1, Origin.DEFAULT)
_STOCK_LOOPS = re.compile(r"(?:EpochBased|IterBased)?(?:TrainLoop|Runner|RunnerAmp)")
_ACCUMULATION_KEYS = ("accumulative_counts", "cumulative_iters", "update_interval")
# The keys under which the toolboxes on MMCV give the batch size per device. The first that is set counts.
_BATCH_KEYS = ("imgs_per_gpu", "samples_per_gpu", "videos_per_gpu")
_EPOCH_LINE = r"Epoch(?:\(train\))? +\[(?P<count0>\d+)\]\[ *(?P<count1>\d+)/(?P<total1>\d+)\]"
_ITERATION_LINE = r"Iter(?:\(train\))? +\[ *(?P<count0>\d+)/(?P<total0>\d+)\]"


def _names(*names: str) -> list[str]:
    return [f"{package}.*.{name}" for package in OPEN_MMLAB for name in names]


def _section(m: Machine, thing: Thing) -> Call:
    return Call() if is_none(thing) else arguments_of(m, thing, NONE)


def _type_name(thing: Thing) -> str:
    """A section's `type` is a class, or its name with or without a scope."""
    return thing.name if isinstance(thing, Class) else (text_of(thing) or name_of(thing)).rpartition(".")[2]


@MODELS.function(*_names("init_dist"))
def _init_dist(m: Machine, call: Call) -> Thing:
    if call.text(0, "launcher") == "slurm" and (tasks := m.invocation.tasks) and m.layout.distributed is None:
        start_processes(m, tasks)
        m.record(Scheduled(tasks))
    join(m)
    return NONE


@MODELS.function(*_names("get_world_size"))
def _world_size(m: Machine, call: Call) -> Thing:
    is_joined = m.truth(m.call(m.imports.external("torch.distributed.is_initialized")))
    return m.fork(is_joined, lambda: m.layout.world_size, lambda: _ONE)


MODELS.function(*_names("get_dist_info"))(lambda m, call: Sequence((constant(0), _world_size(m, call)), "tuple"))
MODELS.function(*_names("get_rank"))(lambda m, call: constant(0))
MODELS.function(*_names("is_main_process"))(lambda m, call: TRUE)
MODELS.function(*_names("replace_cfg_vals"))(lambda m, call: call.get(0))


def _accumulation(m: Machine, thing: Thing) -> Value:
    """That of an optimizer wrapper or an optimizer hook, or of the section that describes one."""
    if isinstance(thing, Unknown) and thing.made_with:
        given = thing.made_with
    else:
        given = _section(m, thing.attributes if isinstance(thing, Instance) else thing)
    for key in _ACCUMULATION_KEYS:
        if key in given.keywords:
            return given.value(None, key)
    inner = (name for one in given.keywords.values() if isinstance(one, Dict) for name in one.entries)
    if (
        given.is_open
        or is_none(thing)
        or any(re.search("cumul|interval", str(key)) for key in (*given.keywords, *inner))
    ):
        return Value.unknown(*m.needs_of(thing) or ["the gradient accumulation of the optimizer's hook or wrapper"])
    return _ONE


def _start(m: Machine, library: Library, loader: Thing, loop: Call, period: Value, saves: Call) -> None:
    """`loop` has the loop's `type`, and its `max_epochs` or `max_iters`."""
    name, epochs, iterations = (
        _type_name(loop.get(None, "type")),
        loop.value(None, "max_epochs"),
        loop.value(None, "max_iters"),
    )
    if not _STOCK_LOOPS.fullmatch(name):
        epochs = iterations = Value.unknown(f"the length of {name or 'the loop'}")
        if not re.search("EpochBased|IterBased", name):
            period = Value.unknown(*m.needs_of(loop.get(None, "type")) or [f"the batches that {name} takes for a step"])
    by_epoch = "IterBased" not in name and (not is_none(epochs) or is_none(iterations))
    epochs = Value.unknown("max_epochs") if is_none(epochs) else epochs

    def shape(batches: Value) -> Shape:
        # The count goes on through the epochs, and the run's last iteration updates too.
        cadence = Cadence(flushes=True, carries=True)
        if by_epoch:
            return Shape(cadence, period, batches, epochs)
        updates = iterations if period.data == 1 else divided(iterations, period, FALSE)
        return Shape(cadence, period, None, None, (Limit(Clock.UPDATES, updates),))

    if by_epoch:
        counters = (Counter(Clock.EPOCHS, 1), Counter(Clock.ITERATIONS_IN_EPOCH, 0, length_of(m, loader)))
        message = Message(_EPOCH_LINE, "Epoch", counters)
    else:
        message = Message(_ITERATION_LINE, "Iter", (Counter(Clock.ITERATIONS, 0, iterations),))
    clock = Clock.EPOCHS if saves.value(None, "by_epoch", TRUE).data and by_epoch else Clock.ITERATIONS
    every = saves.value(None, "interval")
    checkpoints = [Interval(clock, every)] if (every.number or 0) > 0 else []
    m.record(Fitted(library, loader, shape, checkpoints, messages=(message,)))


def _engine_loader(m: Machine, described: Thing) -> Thing:
    if not isinstance(described, Dict):
        return described
    given, dataset = _section(m, described), Unknown(is_library=True)
    rows, part = length_of(m, dataset), _section(m, given.get(None, "dataset"))
    if _type_name(part.get(None, "type")) == "RepeatDataset":
        rows, part = apply("×", rows, part.value(None, "times")), _section(m, part.get(None, "dataset"))
    if part.is_open or not part.keywords.keys().isdisjoint(("dataset", "datasets", "indices", "pack_to_max_length")):
        rows = Value.unknown("the rows that the config's dataset gives")
    sampler: Thing = Unknown(reason="the config's sampler")
    if _type_name(_section(m, given.get(None, "sampler")).get(None, "type")) in ("DefaultSampler", "InfiniteSampler"):
        world = scalar(_world_size(m, Call()))
        sampler = Sampler(divided(rows, world, FALSE), dataset)
    keywords = {"batch_size": given.get(None, "batch_size", _ONE), "drop_last": given.get(None, "drop_last", FALSE)}
    if not is_none(grouping := given.get(None, "batch_sampler")):
        name = _type_name(_section(m, grouping).get(None, "type"))
        if not name.endswith("AspectRatioBatchSampler"):
            keywords["batch_size"] = Value.unknown(*m.needs_of(grouping) or [f"the size of the batches of {name}"])
    loader = make_loader(m, Call((dataset,), {**keywords, "sampler": sampler}))
    if not is_none(given.get(None, "num_batch_per_epoch")):
        loader.batches = given.value(None, "num_batch_per_epoch")
    return loader


class EngineRunner(Object):
    def __init__(self, m: Machine, given: Call) -> None:
        self.given = given
        launcher = given.value(None, "launcher", constant("none"))
        if launcher.known and launcher.data not in ("none", None):
            _init_dist(m, Call((launcher,)))

    def do_train(self, m: Machine, call: Call) -> Thing:
        given = self.given
        loop = _section(m, given.get(None, "train_cfg"))
        if "type" not in loop.keywords and (by_epoch := loop.value(None, "by_epoch")).known:
            kind = constant("EpochBasedTrainLoop" if by_epoch.data else "IterBasedTrainLoop")
            loop = loop._replace(keywords={**loop.keywords, "type": kind})
        period = _accumulation(m, given.get(None, "optim_wrapper"))
        strategy = given.get(None, "strategy")
        name = _type_name(_section(m, strategy).get(None, "type") if isinstance(strategy, Dict) else strategy)
        if not is_none(strategy) and not re.search("DDP|FSDP|SingleDevice", name):
            # DeepSpeed's strategy accumulates by itself.
            unknown = Value.unknown("the gradient accumulation of the config's strategy")
            period = _section(m, strategy).value(None, "gradient_accumulation_steps", unknown)
        saves = _section(m, _section(m, given.get(None, "default_hooks")).get(None, "checkpoint"))
        _start(m, Library.MMENGINE, _engine_loader(m, given.get(None, "train_dataloader")), loop, period, saves)
        return Unknown(is_library=True)


@MODELS.function("mmengine.*.Runner.from_cfg", "mmengine.*.FlexibleRunner.from_cfg", *_names("RUNNERS.build"))
def _from_config(m: Machine, call: Call) -> Thing | None:
    given = _section(m, call.get(0, "cfg"))
    kind = given.keywords.get("runner_type", constant("Runner"))
    return EngineRunner(m, given) if _type_name(kind) in ("Runner", "FlexibleRunner") else None


MODELS.function("mmengine.*.Runner", "mmengine.*.FlexibleRunner")(EngineRunner)


class CvRunner(Object):
    def __init__(self, given: Call) -> None:
        self.given = given
        self.hooks = Slots({"optimizer": NONE, "checkpoint": NONE})

    def do_register_training_hooks(self, m: Machine, call: Call) -> Thing:
        m.store(self.hooks, "optimizer", call.get(1, "optimizer_config"))
        m.store(self.hooks, "checkpoint", call.get(2, "checkpoint_config"))
        return NONE

    def do_run(self, m: Machine, call: Call) -> Thing:
        loaders = call.get(0, "data_loaders")
        loader = m.as_object(loaders).item(m, constant(0))
        limit = "max_iters" if "IterBased" in _type_name(self.given.get(None, "type")) else "max_epochs"
        given = {} if is_none(count := call.get(2, limit)) else {limit: count}
        loop = self.given._replace(keywords={**self.given.keywords, **given})
        period = _accumulation(m, m.read(self.hooks, "optimizer"))
        _start(m, Library.MMCV, loader, loop, period, _section(m, m.read(self.hooks, "checkpoint")))
        return NONE


def _cv_runner(name: str) -> FunctionModel:
    return lambda m, call: CvRunner(call._replace(keywords={**call.keywords, "type": constant(name)}))


MODELS.function("mmcv.*.EpochBasedRunner", "mmcv.*.Runner")(_cv_runner("EpochBasedRunner"))
MODELS.function("mmcv.*.IterBasedRunner")(_cv_runner("IterBasedRunner"))
MODELS.function("mmcv.*.build_runner")(lambda m, call: CvRunner(_section(m, call.get(0, "cfg"))))


@MODELS.function(*_names("build_dataloader"))
def _toolbox_loader(m: Machine, call: Call) -> Thing:
    """Without `dist`, one process loads the batches of all its GPUs."""
    size = next((call.keywords[key] for key in _BATCH_KEYS if key in call.keywords), call.get(1))
    gpus = m.fork(m.truth(call.get(4, "dist", TRUE)), lambda: _ONE, lambda: call.get(3, "num_gpus", _ONE))
    size = size if scalar(gpus).data == 1 else m.compute("×", gpus, size)
    sampler = Sampler(Value.unknown("how the toolbox's sampler pads its groups of rows"), call.get(0, "dataset"))
    return make_loader(m, Call((sampler.dataset, size), {"sampler": sampler}))


@MODELS.function(*_names("compat_cfg"))
def _with_loader_section(m: Machine, call: Call) -> Thing:
    """It moves the batch size into `data.train_dataloader`."""
    config = call.get(0, "cfg")
    if isinstance(config, ConfigDict) and isinstance(data := config.get(m, "data"), ConfigDict):
        for key in reversed(_BATCH_KEYS[:2]):
            if key in data.entries:
                data.assign(m, "train_dataloader.samples_per_gpu", m.read(data.entries, key))
    return config


@MODELS.function(*_names("train_detector", "train_segmentor", "train_model"))
def _train_with_toolbox(m: Machine, call: Call) -> Thing:
    config = _section(m, call.get(2, "cfg"))
    data = _section(m, config.get(None, "data"))
    loading = data._replace(keywords={**data.keywords, **_section(m, data.get(None, "train_dataloader")).keywords})
    sizes = (loading.keywords[key] for key in _BATCH_KEYS if key in loading.keywords)
    size = next(sizes, Value.unknown(*m.needs_of(call.get(2, "cfg")) or ["data.samples_per_gpu"]))
    gpus = {"num_gpus": m.length(config.get(None, "gpu_ids", m.unknown())), "dist": call.get(3, "distributed", FALSE)}
    loader = _toolbox_loader(m, Call((Unknown(is_library=True), size), gpus))
    if is_none(config.get(None, "runner")):
        lengths = {"max_epochs": config.get(None, "total_epochs"), "max_iters": config.get(None, "total_iters")}
        loop = Call((), {"type": constant("Runner"), **lengths})
    else:
        loop = _section(m, config.get(None, "runner"))
    period = _accumulation(m, config.get(None, "optimizer_config"))
    _start(m, Library.MMCV, loader, loop, period, _section(m, config.get(None, "checkpoint_config")))
    return NONE
