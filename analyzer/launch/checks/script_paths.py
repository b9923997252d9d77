"""Applies the checks of paths to a script's launches, its other steps, and the scripts that it runs or sources."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from analyzer.files import SCRIPT_ENDINGS
from analyzer.findings import Failure, Finding
from analyzer.launch.checks.arguments import Argument, named_values
from analyzer.launch.checks.branches import paths_in_branches
from analyzer.launch.checks.folders import missing_config_folder, missing_working_folder
from analyzer.launch.checks.modules import misnamed_program, missing_modules
from analyzer.launch.checks.path_search import MAX_NAMESAKES
from analyzer.launch.checks.paths import missing_files, missing_paths
from analyzer.launch.model import Launch
from analyzer.repository import Repository
from analyzer.shell.checks.outline import looks_like_training
from analyzer.shell.model import Command, Script, Word
from analyzer.shell.programs import program_name


def missing_in_launch(launch: Launch, commands: Sequence[Command]) -> Iterator[Failure]:
    """`commands` are all of the script's."""
    command = launch.command
    if launch.launcher == "python" and not looks_like_training(command) and not command.wrappers:
        return
    arguments = list(named_values(launch.arguments))
    if launch.is_module:
        arguments.append(Argument("module", launch.program.text, (launch.program.span, *launch.program.trail)))
    yield from missing_files(command, _before(command, commands), paths_in_branches(command))
    yield from missing_paths(list(_config_values(launch)), launch.workspace, _before(command, commands))
    yield from missing_modules(arguments, launch.workspace)
    yield from misnamed_program(launch.program, launch.is_module, launch.workspace)
    yield from missing_working_folder(launch)
    yield from missing_config_folder(launch)


def _config_values(launch: Launch) -> Iterator[Argument]:
    """The texts that the launcher takes from its config file, such as accelerate's `deepspeed_config_file`."""
    for key, value in launch.options.given.items():
        if isinstance(value.data, str) and value.spans and value.spans[0].path.endswith((".yaml", ".yml", ".json")):
            yield Argument(key, value.data, value.spans)


def _before(command: Command, commands: Sequence[Command]) -> Iterator[Command]:
    """Leaves out the earlier passes of a loop over the same line."""
    return takewhile(lambda other: other.span != command.span, commands)


def _missing_step(command: Command, commands: Sequence[Command]) -> Iterator[Failure]:
    """The program of a step before the training, such as one that generates its data."""
    program = next((word for word in command.words[1:] if word.text != "-u"), None)
    later = commands[commands.index(command) :]
    if program and program.known and not program.text.startswith("-") and any(map(looks_like_training, later)):
        yield from misnamed_program(program, False, command.workspace)
        yield from missing_files(command._replace(words=(program,)), _before(command, commands))


def _is_optional(path: Word, command: Command) -> bool:
    """Whether the script runs or sources the file only if it is there, or goes on without it."""
    if command.workspace.find(path.text):
        return False
    names = "|".join([re.escape(os.path.basename(path.text)), *(rf"\$\{{?{name}\b" for name in path.variables)])
    is_tested = re.search(rf"(?<!! )-[efrsx] +\S*(?:{names})\}}?\"?\s", command.workspace.files.text_of(path.span.path))
    return bool(is_tested or re.search(r"\|\| *(?:true|:)|2> */dev/null", path.span.text))


def _may_launch(path: str, command: Command) -> bool:
    """Whether a script that is not at hand trains, by its name or by the text of a script of that name."""
    if re.search(r"train|finetune|sft|po\b", path):
        return True
    if command.workspace.find(path):
        return False
    repository = Repository.around(command.workspace)
    texts = map(repository.text, repository.named(os.path.basename(path))[:MAX_NAMESAKES])
    return any(re.search(r"torchrun|accelerate launch|learning[_-]rate|[._-]lr\b", text) for text in texts)


def missing_scripts(script: Script) -> Iterator[Finding]:
    """The training scripts that this one runs or submits, and the files that it sources, where they are missing."""
    trains = any(map(looks_like_training, script.commands))
    for command in script.commands:
        name = program_name(command.words[0].text)
        if name in ("bash", "sh", "sbatch") or name.endswith(".sh"):
            scripts = [word for word in command.words if word.text.endswith(SCRIPT_ENDINGS)]
            if scripts and (trains or _may_launch(scripts[0].text, command)) and not _is_optional(scripts[0], command):
                inner = command._replace(words=(scripts[0],))
                yield from (failure.finding for failure in missing_files(inner, _before(command, script.commands)))
        elif trains and name.startswith("python") and not looks_like_training(command):
            yield from (failure.finding for failure in _missing_step(command, script.commands))
    if trains:
        sourced = [
            Argument("source", word.text, (word.span, *word.trail))
            for word in script.unsourced
            if not _is_optional(word, script.commands[0])
        ]
        scripts_only = [argument for argument in sourced if argument.text.endswith(".sh")]
        first = script.commands[0].workspace
        if all(command.workspace.cwd == first.cwd for command in script.commands):
            yield from (failure.finding for failure in missing_paths(scripts_only, first, script.commands))
