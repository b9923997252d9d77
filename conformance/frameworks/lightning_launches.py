"""LightningCLI, under torchrun or with processes of its own, with splits, limits and resumes."""

from __future__ import annotations

import json
from random import Random

from conformance.frameworks import launches
from conformance.frameworks.launches import Launch, Settings, Suite, as_flags, entry, some

_HAZARDS: tuple[Settings, ...] = (
    {"trainer.val_check_interval": 500},
    {"trainer.limit_train_batches": 0.001},
    {"trainer.max_epoch": 2},
)
_CHECKPOINT = "lightning_logs/version_0/checkpoints/last.ckpt"
_CALLBACKS = [
    {"class_path": "TQDMProgressBar"},
    {"class_path": "ModelCheckpoint", "init_args": {"save_last": True}},
]


def draw(random: Random) -> Launch:
    resumes = random.random() < launches.RESUMING_SHARE
    processes, rows = random.choice((1, 2, 2, 3)), random.randint(60, 200)
    trainer: Settings = {"devices": processes, "max_epochs": random.randint(2 if resumes else 1, 3)}
    trainer |= some(random, 0.7, accumulate_grad_batches=(1, 2, 3), log_every_n_steps=(1, 2))
    trainer |= some(random, 0.25, limit_train_batches=(3, 5, 0.5))
    trainer |= {} if resumes else some(random, 0.2, max_steps=(4, 9, 500))
    data = {"batch_size": random.choice((4, 5, 8))} | some(random, 0.3, drop_last=(True,), val_size=(7, 20))
    in_file = {key: trainer.pop(key) for key in list(trainer) if random.random() < 0.5}
    config = {"trainer": {"accelerator": "cpu", "callbacks": _CALLBACKS, **in_file}}
    flags = {f"trainer.{key}": value for key, value in trainer.items()}
    flags |= {f"data.{key}": value for key, value in data.items()}
    if not resumes and random.random() < launches.HAZARD_SHARE:
        flags |= random.choice(_HAZARDS)
    uses_torchrun = processes > 1 and random.random() < 0.7
    launcher = ["torchrun", "--nproc_per_node", str(processes)] if uses_torchrun else ["python"]
    command = [*launcher, "points.py", "fit", "--config", "config.yaml"]
    earlier = [*command, *as_flags(flags | {"trainer.max_epochs": 1})] if resumes else None
    flags |= {"ckpt_path": _CHECKPOINT} if resumes else {}
    files = entry("points.py") | {"config.yaml": json.dumps(config, indent=2), "points.txt": "1 2\n" * rows}
    return Launch([*command, *as_flags(flags)], {}, files, earlier, rows, "val_size" in data, has_unchecked_flags=True)


SUITES = {"lightning": Suite(("lightning==2.6.6", "jsonargparse[signatures]"), ("lightning.pytorch.cli",), draw)}
