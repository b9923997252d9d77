"""Megatron-LM, and the model that ms-swift's `megatron` commands reuse."""

from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

CORE = "megatron-core"
DECLARATIONS = (
    Declaration(
        "megatron",
        "Megatron-LM",
        "megatron.framework:Megatron",
        hints="--micro-batch-size --train-iters --train-samples pretrain_gpt --max_position_embeddings",
        packages=(Package(CORE, "0.4", "0.21"),),
        log_lines=(r"iteration +\d+/ *\d", r"\w+ \.{8,} \S"),
    ),
)
