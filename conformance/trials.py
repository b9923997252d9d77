"""Seeded random launches. They are drawn with no knowledge of the release, and none of the right answer."""

from __future__ import annotations

import json
import shlex
from random import Random
from typing import NamedTuple

# A flag's value is None where it is given bare.
Flags = dict[str, object]

ENTRIES = ("train", "sft", "grpo", "dpo", "grpo")
EVAL_ROWS = 12
_FINISHING_SHARE = 0.35
_HAZARD_SHARE = 0.3
_SPLIT: Flags = {"accelerator_config": "split_batches.json"}
_EVALUATED: Flags = {"eval_strategy": "steps", "eval_steps": 4}
_IN_SOME_RELEASES = ("warmup_ratio", "num_iterations", "steps_per_generation", "generation_batch_size")
# Slips, and settings that only some releases take.
_HAZARDS: tuple[Flags, ...] = (
    {"evaluation_strategy": "no"},
    {"overwrite_output_dir": None},
    {"save_safetensors": "true"},
    {"group_by_length": "false"},
    {"dispatch_batches": "false"},
    {"logging_dir": "logs"},
    {"warmup_ratio": 0.1},
    {"warmup_ratio": 1.5},
    {"warmup_steps": 0.1},
    {"max_seq_length": 64},
    {"max_prompt_length": 64},
    {"bf16": None},
    {"tf32": None},
    {"gradient_checkpointing": None},
    {"bf16": "true", "fp16": "true"},
    {"gradient_acumulation_steps": 2},
    {"max_steps": "1e1"},
    {"num_train_epochs": None},
    {"dataloader_drop_last": "on"},
    {"lr_scheduler_type": "cosine_annealing"},
    {"lr_scheduler_type": "cosine_with_min_lr", "lr_scheduler_kwargs": '{"min_lr_rate": 0.1}'},
    {"accelerator_config": '{"split_batches": false}'},
    {"save_strategy": "step"},
    {"save_strategy": "steps", "save_steps": 2.5},
    {"logging_steps": 0},
    {"per_device_train_batch_size": 0},
    {"gradient_accumulation_steps": 0},
    {"per_device_train_batch_size": 512, "dataloader_drop_last": "true"},
    {"load_best_model_at_end": None, "eval_strategy": "no", "save_strategy": "epoch"},
    {"load_best_model_at_end": None, **_EVALUATED, "save_strategy": "steps", "save_steps": 6},
    {"load_best_model_at_end": None, **_EVALUATED, "save_strategy": "steps", "save_steps": 0.5},
)
_BATCH_HAZARDS: tuple[Flags, ...] = ({**_SPLIT, "per_device_train_batch_size": 5, "load_best_model_at_end": "false"},)
_GROUP_HAZARDS: tuple[Flags, ...] = (
    {"num_generations": 1},
    {"num_generations": 5},
    {"num_generations": 8},
    {"generation_batch_size": 14},
    {"generation_batch_size": 24, "steps_per_generation": 2},
    {"gradient_accumulation_steps": 600},
    {**_EVALUATED, "per_device_eval_batch_size": 5},
)


class Trial(NamedTuple):
    entry: str
    processes: int
    rows: int
    # Each flag with its value, as words.
    arguments: list[list[str]]
    # The text of recipe.yaml, for TrlParser's --config.
    recipe: str
    # Whether the run goes on after its first step.
    finishes: bool

    @property
    def argv(self) -> list[str]:
        return [f"{self.entry}.py", *(word for words in self.arguments for word in words)]

    @property
    def script(self) -> str:
        launcher = f"torchrun --nproc_per_node {self.processes}" if self.processes > 1 else "python -u"
        return " \\\n    ".join([f"{launcher} {self.entry}.py", *map(shlex.join, self.arguments)]) + "\n"

    def files(self) -> dict[str, str]:
        return {
            "train.sh": self.script,
            "recipe.yaml": self.recipe,
            "split_batches.json": '{"split_batches": true}\n',
            "data/train.jsonl": _rows(self.entry, self.rows),
            "data/test.jsonl": _rows(self.entry, EVAL_ROWS),
        }


def _rows(entry: str, count: int) -> str:
    columns = {"dpo": ("prompt", "chosen", "rejected"), "grpo": ("prompt",)}.get(entry, ("text",))
    rows = ({name: " " + " ".join(f"{row}{i}") for i, name in enumerate(columns)} for row in range(count))
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def draw(seed: str, index: int) -> Trial:
    random = Random(f"{seed} {index}")
    entry, processes = ENTRIES[index % len(ENTRIES)], random.randint(1, 3)
    is_grpo, finishes = entry == "grpo", random.random() < _FINISHING_SHARE
    rows = random.randint(5, (14 if is_grpo else 60) if finishes else 400)
    flags = _length(random, finishes) | _intervals(random)
    flags |= _groups(random, processes) if is_grpo else _batch(random, processes)
    if random.random() < _HAZARD_SHARE:
        # One fault at a time, so that one error is the right answer.
        flags = {key: value for key, value in flags.items() if key not in _IN_SOME_RELEASES}
        own = _GROUP_HAZARDS if is_grpo else _BATCH_HAZARDS
        flags |= random.choice(own if random.random() < (0.5 if is_grpo else 0.1) else _HAZARDS)
    # Ranks race to see the best checkpoint on disk, and now and then hang at the end (seen in transformers 4.53.3).
    finishes &= processes == 1 or "load_best_model_at_end" not in flags
    recipe: Flags = {}
    if entry != "train" and random.random() < 0.2:
        numbers = [key for key, value in flags.items() if isinstance(value, int)]
        recipe = {key: flags.pop(key) for key in numbers if random.random() < 0.5} | {"seed": 1}
        flags["config"] = "recipe.yaml"
    fixed = "--model_name_or_path ../model", "--dataset_name data", "--output_dir out", "--report_to none", "--use_cpu"
    arguments = [*map(str.split, fixed), *(_spell(random, key, value) for key, value in flags.items())]
    recipe_text = "".join(f"{key}: {value}\n" for key, value in recipe.items())
    return Trial(entry, processes, rows, arguments, recipe_text, finishes)


def _some(random: Random, share: float, **choices: tuple[object, ...]) -> Flags:
    """Each flag with this likelihood, so that the defaults are tried too."""
    return {key: random.choice(values) for key, values in choices.items() if random.random() < share}


def _length(random: Random, finishes: bool) -> Flags:
    epochs = (1, 1, 2, 0.5, 1.5, 0.7) if finishes else (1, 2, 5, 0.1, 0.35, 1.1, 2.3, 2.5)
    return (
        _some(random, 0.9, num_train_epochs=epochs)
        | _some(random, 0.15, max_steps=(-1, 0, 1, 7, 12))
        | _some(random, 0.25, dataloader_drop_last=(None, "true", "True", "false"))
        | _some(random, 0.3, warmup_steps=(0, 1, 3), learning_rate=("1e-4", 0.002))
        | _some(random, 0.3, lr_scheduler_type=("linear", "cosine", "constant", "constant_with_warmup"))
        | _some(random, 0.08, warmup_ratio=(0.1, 0.25), gradient_checkpointing=(None, "true", "false"))
    )


def _intervals(random: Random) -> Flags:
    flags = _some(random, 0.8, logging_steps=(1, 1, 2, 3, 0.25)) | _some(random, 0.4, disable_tqdm=("true",))
    flags |= _some(random, 0.2, log_level=("info",), logging_first_step=(None,))
    if random.random() < 0.7:
        return flags | _some(random, 0.4, save_strategy=("no", "epoch", "steps"), save_steps=(5, 10, 0.5))
    when, (evaluate, save) = random.choice(("steps", "epoch")), random.choice(((4, 4), (5, 10), (0.25, 0.5)))
    flags |= {"eval_strategy": when, "save_strategy": when, "eval_steps": evaluate, "save_steps": save}
    return flags | _some(random, 0.5, load_best_model_at_end=(None, "true"))


def _batch(random: Random, processes: int) -> Flags:
    flags = _some(random, 0.85, per_device_train_batch_size=(1, 2, 3, 4, 7))
    flags |= _some(random, 0.7, gradient_accumulation_steps=(1, 2, 3, 4, 5))
    flags["per_device_eval_batch_size"] = processes
    if random.random() < 0.15:
        flags |= _SPLIT | {"per_device_train_batch_size": processes * random.randint(1, 3)}
    return flags


def _groups(random: Random, processes: int) -> Flags:
    size, passes = random.choice((1, 2, 3, 4) if processes > 1 else (2, 3, 4, 6)), random.randint(1, 3)
    flags: Flags = {"per_device_train_batch_size": size, "gradient_accumulation_steps": passes}
    flags |= _some(random, 0.25, num_iterations=(1, 2, 3))
    if random.random() < 0.25:
        passes = random.randint(1, 4)
        sizes = {"steps_per_generation": passes}, {"generation_batch_size": size * processes * passes}
        flags |= random.choice(sizes)
    batch = size * processes * (passes if random.random() < 0.3 else 1)
    group = random.choice([group for group in range(2, 7) if batch % group == 0])
    return flags | {"num_generations": group, "per_device_eval_batch_size": group, "max_completion_length": 2}


def _spell(random: Random, key: str, value: object) -> list[str]:
    flag = f"--{key.replace('_', '-') if random.random() < 0.05 else key}"
    if value is None:
        return [flag]
    # TrlParser does not look for --config=FILE.
    return [f"{flag}={value}"] if key != "config" and random.random() < 0.15 else [flag, str(value)]
