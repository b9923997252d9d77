"""TRL's trainers, which are built on transformers.Trainer."""

from analyzer.frameworks.trainer import TRANSFORMERS
from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

TRL = Package("trl", "0.14", "1.20", usual="0.15", version_files=("VERSION", "trl/__init__.py"))
DECLARATIONS = tuple(
    Declaration(
        f"trl-{method}",
        f"TRL {method.upper()}",
        f"trl.{method}:{method.title()}",
        hints=f"{method} per_device per-device --config",
        packages=(TRL, TRANSFORMERS),
        commands=("trl",),
        subcommands=(method,),
        recipe_keys=(
            "model_name_or_path",
            "per_device_train_batch_size",
            "num_train_epochs",
            "gradient_accumulation_steps",
            "learning_rate",
        ),
    )
    for method in ("grpo", "dpo", "sft")
)
