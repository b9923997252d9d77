"""Cheap tests of whether a text is worth parsing. A search of a large repository runs them on every candidate."""

from __future__ import annotations

import re

from analyzer.frameworks.registry import COMMANDS, TRAINING_COMMANDS

# Each starts with a literal, which the regular expression engine finds quickly.
_LAUNCHES = (
    r"torchrun\s",
    r"accelerate launch\s",
    r"deepspeed +[^\s=]*(?:-\w|\.py|\\|\$)",
    r"python[\d.]* +(?:\\|-[umW] |[^\s=]+\.py\b|\"?\$)",
    r"\.py +(?:--|\\)",
    r"litgpt (?:finetune|pretrain)",
    r"xtuner train\s",
    # A command of the project's own.
    r"-train +[-\\\w$]",
    r" train +(?:--|\\|\S+\.ya?ml)",
    *(rf"{launcher} [^\n]{{0,200}}\.py\b" for launcher in ("composer", "colossalai run", "fabric run", "fleetrun")),
    *(rf"{command}\s" for command in TRAINING_COMMANDS),
)
_SCRIPT = r"\.(?:sh|bash|slurm|sbatch)"
_TRAINING = (
    r"train(?!ed)|训练|微调|tun(?:e|ing)|sft|[dp]po|grpo|rlhf|epoch|learning.rate|[-_.]lr\b"
    r"|torchrun|nproc|accelerate launch|deepspeed|main\.py"
)
_TRAINING_CODE = r"Trainer\(|TrainingArguments\(|(?:SFT|DPO|GRPO)Config\(|\.backward\("


def has_launch(text: str) -> bool:
    return any(re.search(pattern, text) for pattern in _LAUNCHES)


def runs_script(text: str) -> bool:
    return bool(re.search(rf"{_SCRIPT}(?!\S)", text))


def configures_script(text: str) -> bool:
    """Whether it runs a script with arguments, variables or sbatch's options, which that script alone lacks."""
    if re.search(rf"{_SCRIPT} +(?![#&|>;]|2>)\S", text):
        return True
    return runs_script(text) and bool(re.search(r"(?m)^[ \t$]*(?:(?:export +)?[A-Za-z_]\w*=|sbatch +-)", text))


def mentions_training(text: str) -> bool:
    return bool(re.search(_TRAINING, text.lower()))


def mentions_launcher(text: str) -> bool:
    return any(name in text for name in ("python", "torchrun", "accelerate", "deepspeed", *COMMANDS))


def has_training_code(text: str) -> bool:
    return bool(re.search(_TRAINING_CODE, text))


def is_kubernetes_job(text: str) -> bool:
    kinds = "Job|CronJob|JobSet|Pod|PyTorchJob|TrainJob"
    return "apiVersion" in text and bool(re.search(rf"(?m)^[ -]*kind: *[\"']?(?:{kinds})\b", text))


def is_skypilot_task(text: str) -> bool:
    keys = set(re.findall(r"(?m)^(run|resources|num_nodes|envs|setup|workdir|file_mounts):", text))
    return "run" in keys and len(keys) > 1


def is_platform_job(text: str) -> bool:
    """A job of MosaicML's platform, Beaker or dstack. One that holds its training config is read as that."""
    if "command" not in text or "\nparameters:" in text:
        return False
    # Azure ML's `compute` is a name, and its jobs set their folder and their processes in ways that are not read.
    marks = r"(?m)^(?:integrations:|compute:\s+(?:#|\w+:\s)|gpu_num:|type: *task\b|tasks:\s+- (?:name|image):)"
    return bool(re.search(marks, text) and re.search(r"(?m)^[ -]*commands?:", text)) and has_launch(text)


def is_job_file(text: str) -> bool:
    return is_kubernetes_job(text) or is_skypilot_task(text) or is_platform_job(text)
