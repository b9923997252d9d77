"""The sizes of a model that Megatron-LM refuses, alone or against the parallel sizes.

From `validate_args` in megatron/training/arguments.py, and megatron/core/transformer/transformer_config.py,
0.4 to 0.21.
"""

from __future__ import annotations

from analyzer.frameworks.megatron.stages import since
from analyzer.frameworks.megatron.steps import PIPELINE, TENSOR
from analyzer.planning.eras import Era
from analyzer.planning.errors import SETTINGS_CONFLICT, failure, require_divisible
from analyzer.planning.plan import Plan

# With any of these, the stages need not have as many layers each.
_UNEVEN_STAGES = (
    "decoder_first_pipeline_num_layers decoder_last_pipeline_num_layers pipeline_model_parallel_layout "
    "standalone_embedding_stage pipeline_model_parallel_split_rank encoder_pipeline_model_parallel_size "
    "hybrid_layer_pattern hybrid_override_pattern num_layer_list noop_layers pipeline_model_parallel_blocks"
)
_EXTRA_LAYERS = ("account_for_embedding_in_pipeline_split", "account_for_loss_in_pipeline_split")
_END_STAGES = ("decoder_first_pipeline_num_layers", "decoder_last_pipeline_num_layers")
_LAYERS_PER_STAGE = "num_layers_per_virtual_pipeline_stage"
_UNITS = {
    "hidden_size": "hidden units",
    "num_attention_heads": "attention heads",
    "num_query_groups": "query groups",
    "num_experts": "experts",
    "expert_model_parallel_size": "expert-parallel ranks",
    "moe_router_num_groups": "routing groups",
}


def check_splits(plan: Plan, era: Era) -> None:
    """The layers over the pipeline stages, and the attention over the tensor-parallel ranks."""
    _check_layers(plan)
    _check_middle_layers(plan)
    settings, tensor = plan.settings, plan[TENSOR]
    ranks = tensor.of("tensor-parallel ranks")
    if "num_attention_heads" in settings and tensor.data != 1:
        heads = settings.number("num_attention_heads", "attention heads")
        require_divisible(plan, heads, ranks, ["num_attention_heads ("], subject="heads")
    if "group_query_attention" in settings and "num_query_groups" in settings and tensor.data != 1:
        groups = settings.number("num_query_groups", "query groups")
        is_shared = (tensor / groups).integer not in (None, 1) and since(era, "0.16")
        if not is_shared:
            require_divisible(plan, groups, ranks, ["num_query_groups ("], subject="query groups")


def _check_layers(plan: Plan) -> None:
    settings, stages = plan.settings, plan[PIPELINE].of("pipeline stages")
    is_even = not settings.gaps and not any(key in settings for key in _UNEVEN_STAGES.split())
    if "num_layers" not in settings or not is_even or stages.data == 1:
        return
    layers = settings.number("num_layers", "layers")
    for extra in (settings.get(key) for key in _EXTRA_LAYERS if key in settings):
        layers = (layers + extra.but(data=1, key="")).of("layers")
    signatures = [
        "Number of layers should be divisible",
        "num_layers must be divisible",
        "number of layers of the model",
    ]
    if require_divisible(plan, layers, stages, signatures, subject="layers") and _LAYERS_PER_STAGE in settings:
        share = (layers / stages).of("layers per pipeline stage")
        virtual = settings.number(_LAYERS_PER_STAGE, "layers per virtual stage")
        require_divisible(plan, share, virtual, ["layers per virtual pipeline stage"], subject="virtual stages")


def _check_middle_layers(plan: Plan) -> None:
    """The stages between a first and a last one of given sizes share the other layers evenly."""
    settings = plan.settings
    ends = [settings.number(key, "layers") for key in _END_STAGES if key in settings]
    if not ends or "num_layers" not in settings or settings.gaps:
        return
    layers, stages = settings.number("num_layers", "layers"), plan[PIPELINE].of("pipeline stages") - len(ends)
    for end in ends:
        layers -= end
    if (stages.number or 0) > 0:
        signatures = ["number of layers at middle stage"]
        require_divisible(plan, layers.of("other layers"), stages.of("other stages"), signatures, subject="layers")


def check_shapes(plan: Plan) -> None:
    """Sizes of the model that must divide each other."""
    settings = plan.settings

    def require(whole: str, part: str, signature: str, *help: str) -> None:
        if whole in settings and part in settings:
            size, divisor = (settings.number(key, _UNITS[key]) for key in (whole, part))
            require_divisible(plan, size, divisor, [signature], subject=f"{whole} {part}", help=help)

    if settings.is_set("kv_channels") is False:
        help = "--kv-channels sets the width of a head directly, and then they need not divide"
        require("hidden_size", "num_attention_heads", "args.hidden_size % args.num_attention_heads", help)
    require("num_experts", "expert_model_parallel_size", "Number of experts should be a multiple of expert")
    if "moe_router_group_topk" in settings:
        require("num_experts", "moe_router_num_groups", "should be divisible by moe_router_num_groups")
    if "group_query_attention" in settings:
        # Before 0.20 it is the first forward pass that fails.
        require("num_attention_heads", "num_query_groups", "must be a divisor of num_attention_heads")


def check_sequence(plan: Plan, era: Era) -> None:
    settings = plan.settings
    sequence = settings.number("seq_length", "tokens")
    context = settings.number("context_parallel_size", "context parallel")
    if "seq_length" in settings and (context.number or 1) > 1:
        chunks = (context * 2).of("chunks of a sequence")
        signatures = ["seq-length should be a multiple of 2", "must be a multiple of 2 * the"]
        require_divisible(plan, sequence, chunks, signatures, subject="sequence")
    positions = settings.number("max_position_embeddings")
    if not sequence.number or not positions.number or positions.number >= sequence.number:
        return
    kind = settings.get("position_embedding_type")
    is_learned = kind.known and kind.data in (None, "learned_absolute")
    if (is_learned and "use_rotary_position_embeddings" not in settings) or not since(era, "0.21"):
        message = f"sequences have {sequence} tokens, and the model has only {positions} positions"
        plan.failures.append(failure(SETTINGS_CONFLICT, message, [positions, sequence], ["max_position_embeddings"]))
