"""Composer's `Trainer`, TensorFlow's `TPUEstimator` and Keras' `fit`, whose every batch is one optimizer update.

From composer/trainer/trainer.py and utils/dist.py, llmfoundry/utils/config_utils.py, TensorFlow 1.15 and Keras 2.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from analyzer.python.libraries import Models
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, is_none, scalar
from analyzer.python.terms import FALSE, NONE, apply, constant
from analyzer.python.training.counting import Cadence, Clock, Limit, Shape
from analyzer.python.training.library_loops import Fitted
from analyzer.python.training.models.data import Sampler, make_loader
from analyzer.python.training.models.distributed import join
from analyzer.python.training.record import Library
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_ONE = Value(1, Origin.DEFAULT)


@MODELS.function("composer.*.initialize_dist")
def _join(m: Machine, call: Call) -> Thing:
    if m.layout.world_size.data != 1:
        join(m)
    return NONE


@MODELS.function("composer.*.get_sampler")
def _sampler(m: Machine, call: Call) -> Thing:
    keywords = {"drop_last": call.get(None, "drop_last", FALSE)}
    return m.call(m.imports.external("torch.utils.data.DistributedSampler"), Call((call.get(0, "dataset"),), keywords))


MODELS.function("composer.*.get_world_size")(lambda m, call: m.layout.world_size)
MODELS.function("composer.*.get_global_rank", "composer.*.get_local_rank")(lambda m, call: constant(0))
MODELS.function("composer.*.DataSpec")(lambda m, call: call.get(0, "dataloader"))
MODELS.function("streaming.StreamingDataLoader")(make_loader)


@MODELS.function("llmfoundry.*.update_batch_size_info")
def _with_device_batch(m: Machine, call: Call) -> Thing:
    config = call.get(0, "cfg")
    total = m.as_object(config).item(m, constant("global_train_batch_size"))
    m.as_object(config).set_item(m, constant("device_train_batch_size"), m.compute("//", total, m.layout.world_size))
    return config


def _duration_shape(duration: Value, batches: Value) -> Shape:
    """A duration is a number of epochs, or a text such as `90ep` or `3200ba`."""
    written = re.fullmatch(r"(\d[\d_]{0,15})(ep|ba)?", str(duration.data).lower())
    if written is None:
        unknown = Value.unknown(*duration.needs or [f"the steps in {duration}"])
        return Shape(Cadence(), _ONE, None, None, (Limit(Clock.UPDATES, unknown),))
    # As a setting, the number would take the place of the text.
    count = Value(int(written[1].replace("_", "")), duration.origin, duration.spans)
    if written[2] == "ba":
        return Shape(Cadence(), _ONE, None, None, (Limit(Clock.UPDATES, count),))
    return Shape(Cadence(), _ONE, batches, count)


class Composer(Object):
    def __init__(self, m: Machine, call: Call) -> None:
        self.arguments = call
        _join(m, call)

    def do_fit(self, m: Machine, call: Call) -> Thing:
        given = self.arguments._replace(keywords={**self.arguments.keywords, **call.keywords})
        duration, cap = given.value(None, "max_duration"), given.value(None, "train_subset_num_batches")
        duration = duration if is_none(call.get(None, "duration")) else call.value(None, "duration")
        is_split = not all(is_none(given.get(None, name)) for name in ("device_train_microbatch_size", "grad_accum"))

        def shape(batches: Value) -> Shape:
            return _duration_shape(duration, batches if is_none(cap) or cap.data == -1 else apply("min", batches, cap))

        m.record(
            Fitted(Library.COMPOSER, given.get(None, "train_dataloader"), shape, (), "Composer" if is_split else "")
        )
        return NONE


MODELS.function("composer.*.Trainer")(Composer)


def _period(m: Machine) -> Value:
    """TensorFlow accumulates in the graph or the optimizer, which are not followed."""
    accumulating = [key for key, value in m.settings.items() if "accum" in str(key) and value.data != 1]
    return Value.unknown(f"what {accumulating[0]} does") if accumulating else _ONE


class Estimator(Object):
    def __init__(self, m: Machine, call: Call) -> None:
        self.batch = call.get(None, "train_batch_size", m.unknown())

    def do_train(self, m: Machine, call: Call) -> Thing:
        steps = call.value(None, "max_steps", call.value(None, "steps", m.unknown()))
        dataset = Unknown(is_library=True)
        sampler = Sampler(Value.unknown("the batches that the input function gives"), dataset)
        loader = make_loader(m, Call((dataset, scalar(self.batch)), {"sampler": sampler}))
        shape = Shape(Cadence(), _period(m), None, None, (Limit(Clock.UPDATES, steps),))
        m.record(Fitted(Library.TENSORFLOW, loader, lambda batches: shape))
        return self


MODELS.function("tensorflow.*.TPUEstimator")(Estimator)


class KerasModel(Object):
    def __init__(self, m: Machine, call: Call) -> None:
        pass

    def do_fit(self, m: Machine, call: Call) -> Thing:
        """Arrays are cut into batches here. A dataset comes with its own."""
        source, size, length = call.get(0, "x"), call.value(2, "batch_size"), call.value(None, "steps_per_epoch")
        loader = source if is_none(size) else make_loader(m, Call((source, size)))
        epochs, period = call.value(3, "epochs", _ONE), _period(m)
        if not is_none(call.get(None, "validation_split")) and is_none(length):
            length = Value.unknown("the rows that validation_split leaves")
        m.record(
            Fitted(
                Library.TENSORFLOW,
                loader,
                lambda batches: Shape(Cadence(), period, batches if is_none(length) else length, epochs),
            )
        )
        return Unknown(is_library=True)


MODELS.function("tensorflow.*.Sequential", "tensorflow.*.Model", "keras.*.Sequential", "keras.*.Model")(KerasModel)
