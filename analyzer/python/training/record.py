"""What is known of a project's own training loop. Its numbers are sums over settings, processes and rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from analyzer.launch.model import Layout
from analyzer.python.training.counting import Clock, Shape
from analyzer.source import Span
from analyzer.values import Value

# Stands in the sums for the data's size as the user counts it.
ROWS = Value.unknown("--dataset-size", unit="rows")


class Library(Enum):
    PYTORCH = "PyTorch"
    ACCELERATE = "Accelerate"
    DEEPSPEED = "DeepSpeed"
    FABRIC = "Lightning Fabric"
    LIGHTNING = "Lightning"
    TENSORFLOW = "TensorFlow"
    PADDLE = "PaddlePaddle"
    COMPOSER = "Composer"
    MMENGINE = "MMEngine"
    MMCV = "MMCV"
    DETECTRON2 = "Detectron2"


class Counter(NamedTuple):
    """A number that the program shows. It is `offset` more than what `clock` has counted."""

    clock: Clock
    offset: int
    # The total that is shown beside it.
    total: Value | None = None


class Message(NamedTuple):
    """A line that the loop prints, or a bar's description. Groups `count0` and `total0` go with the first counter."""

    regex: str
    # The longest text that every such line holds.
    needle: str
    counters: tuple[Counter, ...]
    # Whether it is printed after the work that its counters count.
    shows_progress: bool = True


class ProgressBar(NamedTuple):
    labels: tuple[Message, ...]
    counter: Counter
    # Whether another of the program's bars may have the same label.
    has_twin: bool


class Interval(NamedTuple):
    clock: Clock
    every: Value


class Decay(Enum):
    LINEAR = "linear"  # and polynomial: the rate stays at its lowest past the end
    COSINE = "cosine"  # the rate rises again past the end
    ONE_CYCLE = "one cycle"  # it refuses to step past the end


class Schedule(NamedTuple):
    """A learning-rate schedule that has a length. `length` and `warmup` count its own steps."""

    decay: Decay
    length: Value
    warmup: Value
    # The argument that gives the length, and the call that steps it.
    length_span: Span
    step_span: Span
    stepped_for_each: Clock
    # Whether Accelerate repeats each step for each process.
    is_repeated: bool


class SharedRows(NamedTuple):
    """A loader that gives every process all the rows."""

    span: Span
    # Whether the processes surely get them in the same order.
    is_same_order: bool


class DeepSpeedSizes(NamedTuple):
    batch: Value | None
    micro_batch: Value
    accumulation: Value


@dataclass(frozen=True, kw_only=True, eq=False)
class Training:
    # The optimizer's step, or `trainer.fit`.
    span: Span
    library: Library
    layout: Layout
    # Whether the program starts its processes, and not a launcher.
    starts_processes: bool
    # Why the loop was not understood, as in "several loops update the weights". Nothing below is known then.
    obstacle: str = ""
    shape: Shape = Shape(None, Value.unknown(), Value.unknown(), Value.unknown())  # noqa: RUF009
    # Whether the loop has epochs, and not only steps.
    has_epochs: bool = False
    # The processes that train on different samples.
    replicas: Value = field(default_factory=Value.unknown)
    # The samples that one process takes at a time, and how often it does so in an iteration.
    batch_size: Value = field(default_factory=Value.unknown)
    batches_per_iteration: Value | None = None
    # Why a forward pass on one device may hold only a part of that batch.
    split_by: str = ""
    # The rows that the loader iterates over; None without a loader.
    rows: Value | None = None
    checkpoints: tuple[Interval, ...] = ()
    schedules: tuple[Schedule, ...] = ()
    messages: tuple[Message, ...] = ()
    # The first line that it prints once the loop is over.
    last_words: Message | None = None
    bars: tuple[ProgressBar, ...] = ()
    shared_rows: SharedRows | None = None
    # Where every iteration clears the gradients, although only some update the weights.
    clears_each_batch: Span | None = None
    # The accumulation that an Accelerator is given, where the loop never enters `accumulate()`.
    idle_accumulation: Value | None = None
    deepspeed: DeepSpeedSizes | None = None
