"""PaddlePaddle's loader, samplers and process group. From paddle/io/ and paddle/distributed/, 2.0 to 3.1."""

from __future__ import annotations

from typing import TYPE_CHECKING

from analyzer.python.libraries import Models
from analyzer.python.runtime.objects import Call, Thing, is_none
from analyzer.python.terms import FALSE, NONE, constant
from analyzer.python.training.models.data import BatchSampler, Sampler, divided, length_of, make_loader
from analyzer.python.training.models.distributed import join
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()


@MODELS.function("paddle.io.DataLoader")
def _loader(m: Machine, call: Call) -> Thing | None:
    """Its keywords are torch's, and its positions are not."""
    return make_loader(m, call) if len(call.args) <= 1 else None


@MODELS.function("paddle.io.BatchSampler")
def _batch_sampler(m: Machine, call: Call) -> Thing:
    sampler, size = call.get(1, "sampler"), call.value(3, "batch_size", Value(1, Origin.DEFAULT))
    rows = length_of(m, call.get(0, "dataset") if is_none(sampler) else sampler)
    return BatchSampler(sampler, size, divided(rows, size, m.truth(call.get(4, "drop_last", FALSE))))


@MODELS.function("paddle.io.DistributedBatchSampler")
def _distributed_batch_sampler(m: Machine, call: Call) -> Thing:
    dataset, size, replicas = call.get(0, "dataset"), call.value(1, "batch_size"), call.value(2, "num_replicas")
    replicas = m.layout.world_size if is_none(replicas) else replicas
    share = Sampler(divided(length_of(m, dataset), replicas, FALSE), dataset, replicas)
    return BatchSampler(share, size, divided(share.count, size, m.truth(call.get(5, "drop_last", FALSE))))


@MODELS.function("paddle.distributed.init_parallel_env", "paddle.*.fleet.init")
def _join(m: Machine, call: Call) -> Thing:
    join(m)
    return NONE


MODELS.function("paddle.distributed.get_world_size")(lambda m, call: None if call.things else m.layout.world_size)
MODELS.function("paddle.distributed.get_rank")(lambda m, call: constant(0))
