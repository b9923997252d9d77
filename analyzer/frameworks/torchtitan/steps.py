"""torchtitan's mesh of GPUs and its batch.

From `ParallelDims._validate` in torchtitan/distributed/parallel_dims.py (later parallelism_context.py), and
`Trainer.__init__` in train.py (later trainer.py), 0.1 to 0.4.
"""

from __future__ import annotations

from analyzer.frameworks.torchtitan import TORCHTITAN, config
from analyzer.frameworks.torchtitan.config import CONTEXT, EXPERT, PIPELINE, REPLICATE, SHARD, TENSOR, key_of
from analyzer.planning.eras import Era
from analyzer.planning.errors import BATCH_NOT_DIVISIBLE, failure, require_divisible, require_positive, spelt_out
from analyzer.planning.plan import Plan
from analyzer.values import Origin, Value

_MESH_SIGNATURES = ("Invalid parallel dims", "Invalid parallelism", "dp_shard >= 1", "dp_shard must be >= 1")
# Upstream works the accumulation out. Forks such as flame take it as a setting.
_FORK_ACCUMULATION = "training.gradient_accumulation_steps"


def _size(plan: Plan, key: str, unit: str) -> Value:
    return require_positive(plan, plan.settings.number(key_of(plan.settings, key), unit))


def add_mesh(plan: Plan, era: Era) -> None:
    world = plan["world_size"]
    units = {
        REPLICATE: "replicas",
        CONTEXT: "context parallel",
        TENSOR: "tensor parallel",
        PIPELINE: "pipeline parallel",
    }
    replicas, context, tensor, pipeline = (_size(plan, key, unit) for key, unit in units.items())
    plan.quantities |= {CONTEXT: context, TENSOR: tensor, PIPELINE: pipeline}
    shards = plan.settings.number(key_of(plan.settings, SHARD), "shards")
    model = context * tensor * pipeline
    if shards.number == -1:
        others = (replicas * model).of("GPUs for the other degrees")
        fits = require_divisible(plan, world, others, _MESH_SIGNATURES, subject="degrees")
        groups = world / model
    else:
        groups = replicas * require_positive(plan, shards)
        fits = _check_product(plan, (groups * model).of("GPUs"))
    groups = groups if fits else Value.unknown("degrees that fit the GPUs")
    groups = plan.add("data_parallel_size", groups, unit="GPUs" if model.data == 1 else "", show=model.data != 1)
    experts = _size(plan, EXPERT, "expert parallel")
    if experts.number not in (None, 1) and era.since(TORCHTITAN, "0.3"):
        region = (groups / replicas * context * tensor).of("GPUs that share the experts")
        signatures = ["must divide dp_shard * cp * tp", "Mesh should not be", "has unexpected size"]
        require_divisible(plan, region, experts, signatures, subject="experts")


def _check_product(plan: Plan, product: Value) -> bool:
    world = plan["world_size"]
    if not plan.can_check(BATCH_NOT_DIVISIBLE, world, product) or world.number == product.number:
        return True
    message = f"the parallel degrees need {spelt_out(product)}, and the launch has {world}"
    help = [f"with {SHARD} at -1, the shards take the GPUs that the other degrees leave"]
    found = failure(BATCH_NOT_DIVISIBLE, message, [product, world], _MESH_SIGNATURES, help=help, subject="degrees")
    plan.failures.append(found)
    return False


def counts_tokens(plan: Plan, era: Era) -> bool:
    """The settings' names outrank the release, since most people run a commit between two releases."""
    settings = plan.settings
    if key_of(settings, config.LOCAL_BATCH) in settings and settings.get(key_of(settings, config.LOCAL_BATCH)).known:
        return False
    return config.LOCAL_TOKENS in settings or config.GLOBAL_TOKENS in settings or era.since(TORCHTITAN, "0.4")


def add_batch_of_sequences(plan: Plan, era: Era) -> None:
    local = plan.add("micro_batch_size", _size(plan, config.LOCAL_BATCH, "per device"))
    batch = _accumulated(plan, local, config.GLOBAL_BATCH, "sequences", "must be multiple of local batch size")
    plan.add("prompts_per_step", plan.add("samples_per_step", batch, unit="sequences", show=True))
    if (plan[PIPELINE].number or 1) > 1 and config.PIPELINE_BATCH in plan.settings:
        piece = _size(plan, config.PIPELINE_BATCH, "per pipeline microbatch")
        signatures = ["must be divisible by microbatch_size", "must be evenly divisible by"]
        require_divisible(plan, local, piece, signatures, subject="pipeline")
    if (plan[CONTEXT] * plan[TENSOR]).number not in (None, 1) and not plan.failures:
        # Context parallelism cuts a sequence into two pieces for each GPU, to balance the load.
        pieces = _sequence_ranks(plan) * (2 if plan[CONTEXT].data != 1 else Value(1, Origin.DEFAULT))
        length = _size(plan, config.SEQUENCE, "tokens per sequence")
        if (length / pieces).integer is None and era.since(TORCHTITAN, "0.2"):
            signatures = ["must be divisible by the product of TP degree", "Training sequence length ("]
            require_divisible(plan, length, pieces.of("pieces"), signatures, subject="sequence")


def add_batch_of_tokens(plan: Plan) -> None:
    local = microbatch = _size(plan, config.LOCAL_TOKENS, "tokens per device")
    if plan[PIPELINE].data != 1:
        local = microbatch * _size(plan, config.PIPELINE_BATCHES, "pipeline microbatches")
    tokens = _accumulated(plan, local, config.GLOBAL_TOKENS, "tokens", "must be divisible by the number of tokens")
    tokens = plan.add("tokens_per_step", tokens, unit="tokens", show=True)
    length = _size(plan, config.CONTEXT_LENGTH, "tokens per sequence")
    if (microbatch / length).integer:
        plan.add("micro_batch_size", local / length, show=False)
        plan.add("prompts_per_step", plan.add("samples_per_step", tokens / length, unit="full-length sequences"))
    if (pieces := _sequence_ranks(plan)).number not in (None, 1) and not plan.failures:
        signatures = ["The number of tokens per pipeline microbatch"]
        require_divisible(plan, microbatch, pieces.of("pieces"), signatures, subject="sequence")


def _sequence_ranks(plan: Plan) -> Value:
    key = "parallelism.enable_sequence_parallel"
    is_off = "parallelism.no_enable_sequence_parallel" in plan.settings or (
        key in plan.settings and not plan.settings.switch(key)
    )
    return plan[CONTEXT] if is_off else plan[CONTEXT] * plan[TENSOR]


def _accumulated(plan: Plan, local: Value, key: str, unit: str, signature: str) -> Value:
    """Adds the gradient accumulation, and returns the batch of a step. At -1, that is one forward pass."""
    settings = plan.settings
    one_pass = plan["data_parallel_size"] * local
    if _FORK_ACCUMULATION in settings:
        return one_pass * plan.add("grad_accumulation_steps", _size(plan, _FORK_ACCUMULATION, ""))
    batch = settings.number(key, unit)
    if batch.number is not None and batch.number < 0:
        plan.add("grad_accumulation_steps", Value(1, Origin.DEFAULT))
        return one_pass
    batch, one_pass = require_positive(plan, batch), one_pass.of(f"{unit} per micro-batch on all GPUs")
    divides = require_divisible(plan, batch, one_pass, [signature], subject="global batch")
    plan.add("grad_accumulation_steps", batch / one_pass if divides else Value.unknown())
    return batch
