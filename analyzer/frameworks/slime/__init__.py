"""slime: reinforcement learning under Ray, with Megatron-LM to train and SGLang to generate."""

from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

SLIME = "slime"
DECLARATIONS = (
    Declaration(
        SLIME,
        "slime",
        "slime.framework:Slime",
        hints="--rollout-batch-size --num-rollout",
        packages=(Package(SLIME, "0.1", "0.3.1"),),
        log_lines=(r"(?:perf|rollout|step) \d+: \{",),
    ),
)
