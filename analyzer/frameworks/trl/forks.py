"""Signs that a GRPO launch runs a fork that counts prompts. From R1-V's trainers at bbbbe3d."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.frameworks.trainer.records import RECORD
from analyzer.frameworks.trl.grpo_log import OWN_CLASS
from analyzer.planning.eras import Fork
from analyzer.planning.observed import Observed
from analyzer.planning.setup import Setup

_COUNTS_PROMPTS = Fork("r1-v", "a fork that counts prompts, as R1-V does")
_OLDEST = Fork("prompts", "trl 0.14, or a fork that counts prompts", is_fallback=True)
_SAMPLING = ("_get_train_sampler", "get_train_dataloader")
_FOLDERS = ("r1-v", "open-r1-multimodal", "vlm-r1")


def grpo_forks(setup: Setup, observed: Observed | None) -> Sequence[Fork]:
    entry = setup.program
    classes = entry.classes if entry else ()
    if own := [one for one in classes if "Trainer" in one.bases and "GRPOTrainer" not in one.bases]:
        # Without a sampler of its own, nothing repeats a prompt in the loader.
        return [_COUNTS_PROMPTS._replace(sure=all(one.methods.isdisjoint(_SAMPLING) for one in own))]
    if not (entry and "GRPOTrainer" in entry.names) and _resembles_r1_v(setup, observed):
        return [_COUNTS_PROMPTS]
    record = observed.log.last(RECORD) if observed else None
    return [_OLDEST] if record is None or "'completion_length'" in record.text else ()


def _resembles_r1_v(setup: Setup, observed: Observed | None) -> bool:
    environment = setup.launch.command.environment
    return (
        "max_pixels" in setup.settings
        or "min_pixels" in setup.settings
        or any(folder in setup.launch.program.text.lower() for folder in _FOLDERS)
        or ("DEBUG_MODE" in environment and "LOG_PATH" in environment)
        or bool(observed and observed.log.all(OWN_CLASS.name))
    )
