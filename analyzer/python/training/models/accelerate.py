"""`Accelerator`. From accelerate/{accelerator,data_loader,scheduler}.py, 0.20 to 1.16."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.libraries import Models
from analyzer.python.runtime.containers import Sequence
from analyzer.python.runtime.heap import Slots
from analyzer.python.runtime.merging import Choice
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, is_none, scalar
from analyzer.python.terms import FALSE, NONE, TRUE, apply, constant, either
from analyzer.python.training.models.data import Loader, as_loader, divided
from analyzer.python.training.models.deepspeed import read_sizes
from analyzer.python.training.models.distributed import join
from analyzer.python.training.models.optimizers import Backward
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_ZERO, _ONE = constant(0), constant(1)


class Prepared(NamedTuple):
    accelerator: Accelerator
    things: tuple[Thing, ...]


class Accumulating(NamedTuple):
    """`accumulate()` is entered. Prepared optimizers and schedulers step only where `syncs` is true."""

    syncs: Value
    period: Value


class ProcessState(Object):
    """`PartialState`, and what an Accelerator shares with it."""

    def __init__(self, uses_deepspeed: bool = True) -> None:
        self.uses_deepspeed = uses_deepspeed

    def attribute(self, m: Machine, name: str) -> Thing:
        known = {
            "num_processes": m.layout.world_size,
            **dict.fromkeys(("process_index", "local_process_index"), _ZERO),
            **dict.fromkeys(("is_main_process", "is_local_main_process"), TRUE),
        }
        if name == "deepspeed_plugin" and not self.uses_deepspeed and m.layout.world_size.known:
            return NONE
        return known[name] if name in known else super().attribute(m, name)


def _option(call: Call, holder: str, name: str, default: Value) -> Value:
    """An argument that may also be given through a plugin or a configuration object."""
    given = call.get(None, holder)
    if is_none(given) or (call.is_open and holder not in call.keywords):
        return default
    made = given.made_with if isinstance(given, Unknown) else None
    return Value.unknown(f"the Accelerator's {holder}") if made is None else made.value(None, name, default)


def _accumulation(m: Machine, call: Call) -> Value:
    """A number in DeepSpeed's config, or one that is given to the launcher, outranks the script's own."""
    own = call.value(3, "gradient_accumulation_steps", Value(1, Origin.DEFAULT))
    own = _option(call, "gradient_accumulation_plugin", "num_steps", own)
    options = m.invocation.options
    launched = options.get("deepspeed_config.gradient_accumulation_steps", NONE)
    config: Thing = options.get("deepspeed_config.deepspeed_config_file", NONE)
    if isinstance(plugin := call.get(None, "deepspeed_plugin"), Unknown) and plugin.made_with:
        launched = plugin.made_with.value(None, "gradient_accumulation_steps", launched)
        config = plugin.made_with.get(None, "hf_ds_config", config)
    written = NONE if is_none(config) else read_sizes(m, config).accumulation
    for value in (written, launched):
        if not value.known or str(value.data).isdecimal():
            return value.but(data=int(value.data)) if isinstance(value.data, str) else value
    return own


class Accelerator(ProcessState):
    type_name = "accelerate.Accelerator"

    def __init__(self, m: Machine, call: Call) -> None:
        self.accumulation = _accumulation(m, call)
        # Since 1.0 the argument is still taken, and has no effect.
        self._old_argument = call.value(1, "split_batches", FALSE)
        if self._old_argument.data and m.invocation.has_release("accelerate", "1.0"):
            self._old_argument = FALSE
        self.splits_batches = _option(call, "dataloader_config", "split_batches", self._old_argument)
        self.ties_scheduler = call.value(None, "step_scheduler_with_optimizer", TRUE)
        has_plugin = not is_none(call.get(None, "deepspeed_plugin")) or "deepspeed_plugins" in call.keywords
        self.uses_deepspeed = (
            has_plugin
            or "ACCELERATE_USE_DEEPSPEED" in m.invocation.environment
            or any(
                key.startswith("deepspeed_config") or value.data == "DEEPSPEED" or key == "use_deepspeed"
                for key, value in m.invocation.options.items()
            )
        )
        self.state = Slots({"step": _ZERO, "sync_gradients": TRUE})

    def attribute(self, m: Machine, name: str) -> Thing:
        if name == "sync_gradients":
            return m.read(self.state, name)
        if name == "state":
            return ProcessState(self.uses_deepspeed)
        return self.accumulation if name == "gradient_accumulation_steps" else super().attribute(m, name)

    def set_attribute(self, m: Machine, name: str, content: Thing) -> None:
        if name == "gradient_accumulation_steps":
            self.accumulation = scalar(content)

    def do_prepare(self, m: Machine, call: Call) -> Thing:
        m.record(Prepared(self, call.args))
        prepared = [self._prepared(thing, m.layout.world_size) for thing in call.args]
        return prepared[0] if len(prepared) == 1 and not call.is_open else Sequence(prepared, "tuple", call.is_open)

    def do_prepare_model(self, m: Machine, call: Call) -> Thing:
        return self.do_prepare(m, Call(call.things[:1]))

    do_prepare_data_loader = do_prepare_optimizer = do_prepare_scheduler = do_prepare_model

    def _prepared(self, thing: Thing, processes: Value) -> Thing:
        if isinstance(thing, Choice):
            return Choice(thing.condition, *(self._prepared(one, processes) for one in (thing.first, thing.second)))
        loader = as_loader(thing)
        if loader is None or loader.is_prepared:
            return thing
        if not self.splits_batches.known:
            unknown = Value.unknown(*self.splits_batches.needs)
            return replace(loader, batch_size=unknown, batches=unknown, is_prepared=True)
        size, count = loader.batch_size.integer, processes.integer
        if self.splits_batches is self._old_argument and size and count and size % count:
            # An older release refuses a batch that it cannot split.
            self.splits_batches = FALSE
        if self.splits_batches.data:
            return replace(loader, batch_size=divided(loader.batch_size, processes, TRUE), is_prepared=True)
        # Accelerate asks the batch sampler, and nothing is known of the `drop_last` of the project's own.
        drops_last = loader.drops_last if is_none(loader.batch_sampler) else Value.unknown("the sampler's drop_last")
        batches = divided(loader.batches, processes, FALSE if processes.data == 1 else drops_last)
        return replace(loader, batches=batches, is_prepared=True)

    def do_accumulate(self, m: Machine, call: Call) -> Thing:
        following = apply("+", self.state["step"], _ONE)
        syncs = apply("==", m.compute("mod", following, self.accumulation), _ZERO)
        for loop in reversed(m.loops):
            if isinstance(loop.iterable, Loader) and loop.iterable.is_prepared:
                is_last = apply("==", apply("+", loop.index, _ONE), loop.trips)
                syncs, following = either(is_last, syncs), apply("if", is_last, _ZERO, following)
                break
        m.store(self.state, "step", following)
        m.store(self.state, "sync_gradients", syncs)
        m.record(Accumulating(syncs, self.accumulation))
        return Unknown(is_library=True)

    def do_backward(self, m: Machine, call: Call) -> Thing:
        m.record(Backward())
        return NONE

    def do_unwrap_model(self, m: Machine, call: Call) -> Thing:
        return call.get(0, "model")

    def do_skip_first_batches(self, m: Machine, call: Call) -> Thing:
        return call.get(0, "dataloader")


@MODELS.function("accelerate.*.Accelerator")
def _accelerator(m: Machine, call: Call) -> Thing:
    if m.layout.distributed is not False:
        join(m)
    return Accelerator(m, call)


@MODELS.function("accelerate.*.PartialState")
def _partial_state(m: Machine, call: Call) -> Thing:
    if m.layout.distributed is not False:
        join(m)
    return ProcessState()


# A resumed run makes the steps that the whole run has left, so the plan is that of the whole loader.
MODELS.function("accelerate.*.skip_first_batches")(lambda m, call: call.get(0, "dataloader"))
