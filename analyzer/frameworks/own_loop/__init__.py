"""A training loop of the project's own, on PyTorch, Accelerate, DeepSpeed or Lightning."""

from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

DECLARATIONS = (
    Declaration(
        "own-loop",
        "Lightning Trainer in code",
        "own_loop.lightning:TrainerInCode",
        hints="lightning",
        packages=tuple(Package(name, "1.6", "2.6", usual="2.1") for name in ("lightning", "pytorch-lightning")),
    ),
    Declaration("deepspeed", "DeepSpeed", "own_loop.deepspeed:UnderDeepSpeed", hints="deepspeed"),
    Declaration(
        "own-loop", "custom training loop", "own_loop.framework:OwnLoop", hints=".py torch accelerate deepspeed"
    ),
)
