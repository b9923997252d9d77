"""Applies the checks of this folder to a script's launches, and to the other scripts that it starts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from analyzer.findings import Finding
from analyzer.launch.checks.arguments import Argument, named_values
from analyzer.launch.checks.assumed_files import assumed_files
from analyzer.launch.checks.flag_typos import mistyped_flags
from analyzer.launch.checks.json_values import malformed_json
from analyzer.launch.checks.modules import missing_modules
from analyzer.launch.checks.paths import missing_files, missing_paths
from analyzer.launch.model import Launch
from analyzer.shell.checks.outline import looks_like_training
from analyzer.shell.model import Command, Script
from analyzer.shell.programs import program_name


def check_words(launch: Launch, commands: Sequence[Command]) -> Launch:
    """`commands` are all of the script's."""
    command = launch.command
    if launch.launcher == "python" and not looks_like_training(command) and not command.wrappers:
        return launch
    arguments = list(named_values(launch.arguments))
    if launch.is_module:
        arguments.append(Argument("module", launch.program.text, (launch.program.span, *launch.program.trail)))
    return launch.noting(*(file.note for file in assumed_files(command))).failing(
        *missing_files(command, _before(command, commands)),
        *missing_paths(_config_values(launch), launch.workspace, _before(command, commands)),
        *missing_modules(arguments, launch.workspace),
        *malformed_json(command),
        *mistyped_flags(launch),
    )


def _config_values(launch: Launch) -> Iterator[Argument]:
    """The texts that the launcher takes from its config file, such as accelerate's `deepspeed_config_file`."""
    for key, value in launch.options.given.items():
        if isinstance(value.data, str) and value.spans and value.spans[0].path.endswith((".yaml", ".yml", ".json")):
            yield Argument(key, value.data, value.spans)


def _before(command: Command, commands: Sequence[Command]) -> Iterator[Command]:
    """Leaves out the earlier passes of a loop over the same line."""
    return takewhile(lambda other: other.span != command.span, commands)


def missing_scripts(script: Script) -> Iterator[Finding]:
    """The training scripts that this one runs or submits, and the files that it sources, where they are missing."""
    trains = any(map(looks_like_training, script.commands))
    for command in script.commands:
        name = program_name(command.words[0].text)
        if name in ("bash", "sh", "sbatch") or name.endswith(".sh"):
            scripts = [word for word in command.words if word.text.endswith((".sh", ".slurm", ".sbatch"))]
            if scripts and (trains or re.search(r"train|finetune|sft|po\b", scripts[0].text)):
                inner = command._replace(words=(scripts[0],))
                yield from (failure.finding for failure in missing_files(inner, _before(command, script.commands)))
    if trains:
        sourced = [Argument("source", word.text, (word.span, *word.trail)) for word in script.unsourced]
        scripts_only = [argument for argument in sourced if argument.text.endswith(".sh")]
        first = script.commands[0].workspace
        if all(command.workspace.cwd == first.cwd for command in script.commands):
            yield from (failure.finding for failure in missing_paths(scripts_only, first, script.commands))
