"""`DataLoader` and the samplers. From torch/utils/data/{dataloader,sampler,distributed}.py."""

from __future__ import annotations

from collections import abc
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from analyzer.python.libraries import Models
from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.events import Called
from analyzer.python.runtime.iterators import Iterator
from analyzer.python.runtime.merging import Choice
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, is_none, name_of, scalar
from analyzer.python.terms import FALSE, NONE, Role, Symbol, apply
from analyzer.python.training.models.own_batches import own_batch_size, size_of_items, wrapped_sampler
from analyzer.source import Span
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_STREAMED = "the number of batches that the streamed dataset gives each process"
_SINGLE_ROWS = Value.unknown("how the single rows that the loader gives are batched")


def divided(count: Value, size: Value, drops_rest: Value) -> Value:
    """How many groups of `size` there are."""
    if size.data == 0 or any(one.known and one.number is None for one in (count, size)):
        return Value.unknown()
    quotient = apply("÷", count, size)
    if not drops_rest.known:
        return Value.unknown(*drops_rest.needs)
    return apply("floor" if drops_rest.data else "ceil", quotient)


def length_of(m: Machine, thing: Thing) -> Value:
    """`len(thing)`, asked on the library's behalf: a `__len__` that raises is no fault of the launch."""
    found = [m.unknown()]
    m.succeeds("Exception", lambda: found.append(m.length(thing)))
    # No program means to train on nothing: its rows come from something that was not seen.
    return Value.unknown("--dataset-size") if found[-1].data == 0 and isinstance(thing, Instance) else found[-1]


class Sampler(Object):
    def __init__(self, count: Value, dataset: Thing, replicas: Value | None = None) -> None:
        self.count = count
        self.dataset = dataset
        # Among how many processes it divides the rows; None if it does not.
        self.replicas = replicas

    def length(self, m: Machine) -> Value:
        return self.count

    def attribute(self, m: Machine, name: str) -> Thing:
        known: dict[str, Thing | None] = {"dataset": self.dataset, "data_source": self.dataset}
        found = (known | {"num_replicas": self.replicas, "num_samples": self.count}).get(name)
        return super().attribute(m, name) if found is None else found


class BatchSampler(Object):
    def __init__(self, sampler: Thing, size: Value, count: Value) -> None:
        self.sampler = sampler
        self.size = size
        self.count = count

    def length(self, m: Machine) -> Value:
        return self.count

    def attribute(self, m: Machine, name: str) -> Thing:
        return self.size if name == "batch_size" else self.sampler if name == "sampler" else super().attribute(m, name)


@dataclass(eq=False)
class Loader(Object):
    """Its length is a symbol, which stands for `batches` once the rows are known."""

    span: Span
    dataset: Thing
    rows: Value
    # The samples of one process's batch, and that process's batches in an epoch.
    batch_size: Value
    batches: Value
    sampler: Thing
    batch_sampler: Thing
    shuffles: Value
    drops_last: Value
    # Whether Accelerate or Fabric has divided it among the processes.
    is_prepared: bool = False

    type_name = "torch.utils.data.DataLoader"

    def __post_init__(self) -> None:
        self.count = Symbol(Role.MODELLED, self, "--dataset-size")

    def length(self, m: Machine) -> Value:
        return self.count

    def attribute(self, m: Machine, name: str) -> Thing:
        if name in ("dataset", "batch_size") or (name in ("sampler", "batch_sampler") and self._has(name)):
            found: Thing = getattr(self, name)
            return found
        return super().attribute(m, name)

    def _has(self, name: str) -> bool:
        return not is_none(getattr(self, name))

    def do___iter__(self, m: Machine, call: Call) -> Thing:
        return Iterator(self)

    def do_with_epoch(self, m: Machine, call: Call) -> Loader:
        """This and the next are stages that a `WebLoader` takes."""
        return replace(self, batches=Value.unknown(_STREAMED))

    do_with_length = do_shuffle = do_repeat = do_slice = do_map = do_ddp_equalize = do_with_epoch

    def do_unbatched(self, m: Machine, call: Call) -> Thing:
        return replace(self.do_with_epoch(m, call), batch_size=_SINGLE_ROWS)

    def do_batched(self, m: Machine, call: Call) -> Thing:
        size = call.value(0, "batchsize") if self.batch_size is _SINGLE_ROWS else m.unknown()
        return replace(self.do_with_epoch(m, call), batch_size=size)

    def do___len__(self, m: Machine, call: Call) -> Thing:
        return self.count

    @property
    def replicas(self) -> Value | None:
        sampler = self.batch_sampler.sampler if isinstance(self.batch_sampler, BatchSampler) else self.sampler
        base = sampler.state.get("base") if isinstance(sampler, Instance) else sampler
        return base.replicas if isinstance(base, Sampler) else None

    def with_distributed_sampler(self, processes: Value) -> Loader:
        """What Lightning and Fabric make of it."""
        if self.replicas is not None or is_stream(self.dataset):
            return replace(self, is_prepared=True)
        if self._has("batch_sampler") or isinstance(self.sampler, Unknown | Choice | Instance):
            batches = self.batches if processes.data == 1 else Value.unknown("the length of the project's own sampler")
        else:
            drawn = self.sampler.count if isinstance(self.sampler, Sampler) else self.rows
            batches = divided(divided(drawn, processes, FALSE), self.batch_size, self.drops_last)
        return replace(self, batches=batches, is_prepared=True)


def as_loader(thing: Thing | None) -> Loader | None:
    """A loader, also where it is the base of one of the project's classes."""
    base = thing.state.get("base") if isinstance(thing, Instance) else thing
    return base if isinstance(base, Loader) else None


def is_stream(dataset: Thing | None) -> bool:
    """Whether it is an iterable dataset, which divides itself among processes and workers in its own way."""
    if isinstance(dataset, Instance):
        return any("Iterable" in name_of(base) for base in dataset.cls.foreign_bases)
    while isinstance(dataset, Unknown):
        streaming = dataset.made_with.value(None, "streaming", FALSE) if dataset.made_with else FALSE
        if streaming.data or dataset.name.startswith("webdataset") or "to_iterable_dataset" in dataset.name:
            return True
        dataset = dataset.owner
    return False


def _flag(m: Machine, call: Call, position: int | None, name: str) -> Value:
    return m.truth(call.get(position, name, FALSE))


@MODELS.function("torch.*.DistributedSampler")
def _distributed_sampler(m: Machine, call: Call) -> Thing:
    dataset, replicas = call.get(0, "dataset"), call.value(1, "num_replicas")
    replicas = m.layout.world_size if is_none(replicas) else replicas
    return Sampler(divided(length_of(m, dataset), replicas, _flag(m, call, 5, "drop_last")), dataset, replicas)


@MODELS.function("torch.*.RandomSampler", "torch.*.SequentialSampler", "torch.*.SubsetRandomSampler")
def _plain_sampler(m: Machine, call: Call) -> Thing:
    source, count = call.get(0, "data_source", call.get(None, "indices")), call.value(2, "num_samples")
    return Sampler(length_of(m, source) if is_none(count) else count, source)


@MODELS.function("torch.*.WeightedRandomSampler")
def _weighted_sampler(m: Machine, call: Call) -> Thing:
    return Sampler(call.value(1, "num_samples"), Unknown(is_library=True))


@MODELS.function("torch.*.BatchSampler")
def _batch_sampler(m: Machine, call: Call) -> Thing:
    sampler, size = call.get(0, "sampler"), call.value(1, "batch_size")
    return BatchSampler(sampler, size, divided(length_of(m, sampler), size, _flag(m, call, 2, "drop_last")))


def _last_batching_stage(m: Machine, pipeline: Unknown) -> list[Thing]:
    """For a list of stages that branches have left open: the one `batched` stage that its function surely made."""
    calls = [(event, event.what) for event in m.events if isinstance(event.what, Called)]
    end = next((index for index, (_, called) in enumerate(calls) if called.result is pipeline), None)
    if end is None:
        return []
    built, stages = calls[end][0], []
    for event, called in reversed(calls[:end]):
        if called.callee.name.endswith("DataPipeline") or event.callers[: len(built.callers)] != built.callers:
            break
        if called.callee.name.startswith("webdataset") and called.callee.last_name in ("batched", "unbatched"):
            is_sure = {*map(id, event.conditions)} <= {*map(id, built.conditions)}
            stages.append(called.result if is_sure else Unknown())
    return [*stages] if len(stages) == 1 else []


def _batched_sizes(m: Machine, pipeline: Thing | None) -> abc.Iterator[Value]:
    """The sizes in the `batched` stages of a WebDataset pipeline."""
    while isinstance(pipeline, Unknown) and pipeline.name.startswith("webdataset"):
        if pipeline.made_with and pipeline.last_name == "batched()":
            yield pipeline.made_with.value(0, "batchsize")
        elif pipeline.made_with and pipeline.last_name == "DataPipeline()":
            for stage in _last_batching_stage(m, pipeline) if pipeline.made_with.is_open else pipeline.made_with.args:
                yield from _batched_sizes(m, stage)
        pipeline = pipeline.owner


def pipeline_batch_size(pipeline: Thing | None) -> Value | None:
    """The size in the one `batch` stage of a `tf.data` pipeline, or in `to_tf_dataset`."""
    sizes = []
    while isinstance(pipeline, Unknown):
        if pipeline.made_with and pipeline.last_name in ("batch()", "padded_batch()", "iter()", "to_tf_dataset()"):
            position = None if pipeline.last_name == "to_tf_dataset()" else 0
            sizes.append(pipeline.made_with.value(position, "batch_size"))
        elif pipeline.last_name in ("unbatch()", "rebatch()", "flat_map()"):
            break
        pipeline = pipeline.owner
    return sizes[0] if len(sizes) == 1 and not is_none(sizes[0]) else None


def _size_of_batches(m: Machine, source: Thing) -> Value:
    """The size of the batches that a batch sampler or a dataset makes."""
    if isinstance(source, Choice):
        return scalar(source.each(m, lambda one: _size_of_batches(m, one)))
    if isinstance(source, Instance):
        inner = wrapped_sampler(m, source)
        if isinstance(inner, BatchSampler | Instance) and inner is not source:
            return _size_of_batches(m, inner)
        if source.cls.find(m, "__iter__") is not None:
            return own_batch_size(m, source)
        source = source.base(m) or source
    if isinstance(source, BatchSampler):
        return source.size
    if len(sizes := list(_batched_sizes(m, source))) == 1:
        return sizes[0]
    return Value.unknown(f"the size of the batches that the loader at {m.here.path}:{m.here.line} is handed")


@MODELS.function(
    "torch.*.DataLoader",
    "torchdata.*.StatefulDataLoader",
    "monai.data.DataLoader",
    "webdataset.*.WebLoader",
    "timm.*.MultiEpochsDataLoader",
)
def make_loader(m: Machine, call: Call) -> Loader:
    dataset, sampler = call.get(0, "dataset"), call.get(3, "sampler")
    size, drops_last = call.value(1, "batch_size", Value(1, Origin.DEFAULT)), _flag(m, call, 8, "drop_last")
    # torch refuses a batch sampler beside a batch size, so `**kwargs` cannot hide one there.
    has_size = size.known and size.data not in (None, 1)
    batch_sampler = NONE if has_size else call.get(4, "batch_sampler")
    span, rows = m.here, length_of(m, dataset)
    if not is_none(batch_sampler) and not (call.is_open and "batch_size" in call.keywords):
        size, batches = _size_of_batches(m, batch_sampler), length_of(m, batch_sampler)
    elif is_none(size):
        source = dataset if is_none(sampler) else sampler
        size, batches = _size_of_batches(m, source), Value.unknown("the number of batches that the dataset makes")
    else:
        batches = divided(rows if is_none(sampler) else length_of(m, sampler), size, drops_last)
        if size.origin is Origin.DEFAULT and not size.key and is_stream(dataset):
            # Such a dataset often yields whole batches.
            size = _size_of_batches(m, dataset)
        elif size.data == 1 and not size.key and isinstance(dataset, Instance):
            size = size_of_items(m, dataset, size)
    if is_stream(dataset):
        batches = Value.unknown(_STREAMED)
    shuffles = _flag(m, call, 2, "shuffle")
    return Loader(span, dataset, rows, size, batches, sampler, batch_sampler, shuffles, drops_last)


@MODELS.function("timm.*.create_loader")
def _timm_loader(m: Machine, call: Call) -> Thing:
    """From timm/data/loader.py: it drops the last batch in training, and adds a sampler if it is distributed."""
    dataset, is_distributed = call.get(0, "dataset"), _flag(m, call, None, "distributed")
    repeats, sampler = call.value(None, "num_aug_repeats", FALSE), call.get(None, "sampler", NONE)
    if not is_distributed.known or not repeats.known or repeats.data:
        sampler = Unknown(reason="the sampler that timm chooses")
    elif is_distributed.data:
        sampler = _distributed_sampler(m, Call((dataset,)))
    keywords = {"sampler": sampler, "drop_last": call.get(3, "is_training", FALSE)}
    return make_loader(m, Call((dataset, call.get(2, "batch_size")), keywords))


@MODELS.function("torch_geometric.*.DataLoader")
def _graph_loader(m: Machine, call: Call) -> Thing | None:
    return make_loader(m, call) if len(call.args) <= 3 else None
