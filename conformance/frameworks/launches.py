"""What a drawn launch is, and the parts that the frameworks' draws share. A draw never knows the right answer."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from random import Random
from typing import NamedTuple

Settings = dict[str, object]
# A first run that leaves `checkpoint-2` to resume from.
CHECKPOINT: Settings = {"max_steps": 2, "save_strategy": "steps", "save_steps": 2}
RESUMING_SHARE, HAZARD_SHARE = 0.16, 0.25


class Launch(NamedTuple):
    words: list[str]
    environment: dict[str, str]
    files: dict[str, str]
    # A command that runs first, and leaves a checkpoint.
    earlier: list[str] | None = None
    # For `--dataset-size`, where there is no file to count.
    rows: int | None = None
    # Whether the steps depend on what the launch's files do not show, such as the rows' lengths in tokens.
    hides_steps: bool = False
    # Whether `analyze` says that it has not checked the flags, and so cannot say that the launch starts.
    has_unchecked_flags: bool = False

    @property
    def script(self) -> str:
        variables = "".join(f"{name}={value} " for name, value in self.environment.items())
        return variables + shlex.join(self.words).replace(" --", " \\\n    --") + "\n"


class Suite(NamedTuple):
    requirements: tuple[str, ...]
    # What the worker imports before it forks: `module` or `module:member`.
    imports: tuple[str, ...]
    draw: Callable[[Random], Launch]


def entry(name: str) -> dict[str, str]:
    return {name: (Path(__file__).with_name("entries") / name).read_text()}


def some(random: Random, share: float, **choices: tuple[object, ...]) -> Settings:
    """Each setting with this likelihood, so that the defaults are tried too."""
    return {key: random.choice(values) for key, values in choices.items() if random.random() < share}


def as_flags(settings: Mapping[str, object]) -> list[str]:
    words = []
    for key, value in settings.items():
        words += [f"--{key}", *(value if isinstance(value, list) else [spelt(value)])]
    return words


def spelt(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_lines(rows: Iterable[Mapping[str, object]]) -> str:
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def digits(number: int) -> str:
    """A text in the tiny model's words, which no other row has."""
    return " " + " ".join(str(number))


def batch_and_length(random: Random) -> Settings:
    return (
        some(random, 0.9, per_device_train_batch_size=(2, 3, 4, 5), gradient_accumulation_steps=(1, 2, 3))
        | some(random, 0.9, num_train_epochs=(1, 1, 2, 0.5, 1.5), logging_steps=(1, 2, 3))
        | some(random, 0.15, max_steps=(3, 7), dataloader_drop_last=(True,), warmup_steps=(2,))
    )
