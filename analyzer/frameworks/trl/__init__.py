"""TRL's trainers, which are built on transformers.Trainer."""

from analyzer.frameworks.trainer import TRANSFORMERS
from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

TRL = Package("trl", "0.14", "1.21", usual="0.15", version_files=("VERSION", "trl/__init__.py"))
_TRAINER_FLAGS = "per_device per-device --config"
_RECIPE_KEYS = (
    "model_name_or_path",
    "per_device_train_batch_size",
    "num_train_epochs",
    "gradient_accumulation_steps",
    "learning_rate",
)


def _declare(name: str, hints: str, has_command: bool = True) -> Declaration:
    method = name.lower()
    return Declaration(
        f"trl-{method}",
        f"TRL {name}",
        f"trl.{method}:{name.title()}",
        hints=f"{method} {hints}",
        packages=(TRL, TRANSFORMERS),
        commands=("trl",) if has_command else (),
        subcommands=(method,) if has_command else (),
        recipe_keys=_RECIPE_KEYS if has_command else (),
    )


DECLARATIONS = (
    _declare("GRPO", _TRAINER_FLAGS),
    _declare("DPO", _TRAINER_FLAGS),
    _declare("SFT", _TRAINER_FLAGS),
    _declare("reward", ""),
    _declare("KTO", "desirable_weight"),
    _declare("RLOO", ""),
    _declare("ORPO", "", has_command=False),
    _declare("PPO", "total_episodes num_mini_batches", has_command=False),
)
