"""The GPUs that a command sees, and whether they are enough."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.errors import nearest_names
from analyzer.findings import Edit, Example, Failure, Finding, Fix, Location, Rule, Severity, locate
from analyzer.launch.model import Launch
from analyzer.shell.model import Command, Word
from analyzer.shell.tools.gpus import gpu_ids
from analyzer.values import Value, counted

TOO_FEW_GPUS = Rule(
    "more-processes-than-gpus",
    Severity.ERROR,
    "A launcher starts more processes on a node than there are visible GPUs",
    "Each process takes the GPU with its own local rank. Narrowing CUDA_VISIBLE_DEVICES does not lower the count, so "
    "the extra processes stop with `invalid device ordinal` or NCCL's `Duplicate GPU detected`.",
    fires=Example("CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc_per_node 4 train.py\n"),
    quiet=Example("CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc_per_node 2 train.py\n"),
)
GPU_LIST_IGNORED = Rule(
    "gpu-list-ignored",
    Severity.WARNING,
    "The script chooses GPUs in a way that has no effect",
    "CUDA_VISIBLE_DEVICES counts only if it is spelt exactly and is exported or stands before the command. The "
    "deepspeed launcher discards it beside `--num_gpus`, `--include` or `--exclude`. The run then takes other GPUs, "
    "which may be someone else's.",
    fires=Example("CUDA_VISIBLE_DEVICES=2,3 deepspeed --num_gpus 2 train.py\n"),
    quiet=Example("deepspeed --include localhost:2,3 train.py\n"),
)

VARIABLE = "CUDA_VISIBLE_DEVICES"
ENOUGH_GPUS = "enough GPUs"
_VARIABLES = (VARIABLE, "HIP_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES")
_CPU_ARGUMENTS = r"--(use|no)[_-](cpu|cuda)\b(?![ =](?i:false|0|no)\b)|--cpu(?![\w-])|[ =](gloo|cpu)(?!\S)"


def device_ids(devices: Value) -> list[str] | None:
    return gpu_ids(str(devices)) if devices.known else None


def count_devices(devices: Value) -> Value:
    ids = device_ids(devices)
    if ids is None:
        return Value.unknown(*devices.needs, "--gpus", spans=devices.spans, unit="GPUs")
    return Value(len(ids), devices.origin, devices.spans, unit="GPUs")


def visible_gpus(command: Command, on_node: Value) -> Value:
    word = next((command.environment[name] for name in _VARIABLES if name in command.environment), None)
    if word is None:
        return on_node
    count = count_devices(word.value())
    # A list that is not known may name fewer GPUs than the job has, but the user's own count stands.
    return on_node if not count.known and on_node.known and not on_node.spans and not on_node.operands else count


def check_enough(launch: Launch, fix: str) -> Launch:
    """`fix` is the launcher's flag for the processes, with `{}` for the number of GPUs."""
    processes, visible = launch.layout.gpus_per_node, launch.layout.visible_gpus
    if processes.integer is None or visible.integer is None:
        return launch if processes.data == 1 else launch.assuming(ENOUGH_GPUS)
    arguments = " ".join(word.text for word in launch.arguments)
    # With no GPU at all, the run is meant for the CPU.
    if not 0 < visible.integer < processes.integer or re.search(_CPU_ARGUMENTS, arguments):
        return launch
    started = locate(processes, counted(processes, "processes")) or [Location(launch.command.span)]
    finding = TOO_FEW_GPUS.finding(
        f"{processes} processes start on a node with only {counted(visible, 'visible GPUs')}",
        [*started, *locate(visible, counted(visible, "GPUs"))],
        [f"use {fix.format(visible)}, or make {processes} GPUs visible"],
    )
    signatures = ("invalid device ordinal", "Duplicate GPU detected", "device >= 0 && device < num_gpus")
    return launch.failing(
        Failure(finding, signatures, (processes, visible), premises=("that each process needs a GPU of its own",))
    )


def check_variable(launch: Launch) -> Iterator[Finding]:
    """Finds a list of GPUs that never reaches the program."""
    command = launch.command
    if VARIABLE in command.environment:
        return
    for name, word in (*command.environment.items(), *command.unexported.items()):
        if not _resembles_variable(name) or not _would_matter(launch, name, word):
            continue
        if name != VARIABLE:
            message, advice = f"{name} is not {VARIABLE}, so it hides no GPU", f"write `export {VARIABLE}={word.text}`"
        elif launch.job is None:
            # Slurm exports the variable itself, and an assignment keeps that.
            message = f"{VARIABLE} is set but not exported, so the program does not see it"
            advice = f"write `export {VARIABLE}={word.text}`, or put the assignment on the command's own line"
        else:
            continue
        places = [Location(word.span, "has no effect"), Location(command.span, "sees every GPU")]
        listed, started = len(device_ids(word.value()) or ()), launch.layout.gpus_per_node.integer or 0
        fewer = [f"then start at most {listed} processes, not {started}"] if started > listed else []
        fixes = [] if fewer or name != VARIABLE else _exporting(word)
        yield GPU_LIST_IGNORED.finding(message, places, [advice, *fewer], subject=name, fixes=fixes)


def _exporting(assignment: Word) -> list[Fix]:
    span = assignment.span
    is_alone = span.text.strip() == span.text[span.column - 1 : span.end_column - 1]
    start = span._replace(end_line=span.line, end_column=span.column)
    return [Fix("export it", (Edit(start, "export "),), is_safe=True)] if is_alone else []


def _resembles_variable(name: str) -> bool:
    upper = name.upper()
    if upper == VARIABLE or sorted(upper[:4]) != sorted("CUDA") or VARIABLE in upper or len(name) < 16:
        return upper == VARIABLE
    return bool(nearest_names(upper, [VARIABLE], cutoff=0.88))


def _would_matter(launch: Launch, name: str, word: Word) -> bool:
    ids = device_ids(word.value())
    if not ids or any(name in passed.variables and word.text in passed.text for passed in launch.command.words):
        return False
    # Processes that each take one GPU take the first ones anyway.
    count = launch.layout.gpus_per_node.integer if launch.layout.distributed else None
    return count is None or count > len(ids) or ids[:count] != [str(index) for index in range(count)]
