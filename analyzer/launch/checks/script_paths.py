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
from analyzer.launch.checks.paths import MISSING_FILE, missing_files, missing_paths
from analyzer.launch.model import Launch
from analyzer.repository import Repository
from analyzer.shell.checks.outline import looks_like_training
from analyzer.shell.model import Command, Script, Word
from analyzer.shell.programs import program_name

_CONFIG_PATH = r"[\w./+-]+\.(?:ya?ml|toml|json)"


def missing_in_launch(launch: Launch, commands: Sequence[Command]) -> Iterator[Failure]:
    """`commands` are all of the script's."""
    command = launch.command
    arguments = list(named_values(launch.arguments))
    if launch.is_module:
        arguments.append(Argument("module", launch.program.text, (launch.program.span, *launch.program.trail)))
    # Another branch may start in another folder, such as a container's, so a bare name there says nothing.
    in_branches = [one for one in paths_in_branches(command) if not re.fullmatch(r"\./[^/]+\.py", one.text)]
    yield from missing_files(command, _before(command, commands), [*in_branches, *_exported_configs(command)])
    # The program shows which folder the launcher is started in.
    program = (
        [Argument("", launch.program.text, (launch.program.span,))]
        if launch.workspace.matches(launch.program.text)
        else []
    )
    yield from missing_paths([*program, *_config_values(launch)], launch.workspace, _before(command, commands))
    yield from missing_modules(arguments, launch.workspace)
    yield from misnamed_program(launch)
    yield from missing_working_folder(launch)
    yield from missing_config_folder(launch)


def _config_values(launch: Launch) -> Iterator[Argument]:
    """The texts that the launcher takes from its config file, such as accelerate's `deepspeed_config_file`."""
    for key, value in launch.options.given.items():
        if isinstance(value.data, str) and value.spans and value.spans[0].path.endswith((".yaml", ".yml", ".json")):
            yield Argument(key, value.data, value.spans)


def _exported_configs(command: Command) -> Iterator[Argument]:
    """The configs that a program is given through its environment."""
    passed = " ".join(word.text for word in command.words)
    for name, word in command.environment.items():
        if re.fullmatch(_CONFIG_PATH, word.text) and word.text not in passed and "/" in word.text:
            yield Argument(name.lower(), word.text, (word.span, *word.trail))


def _before(command: Command, commands: Sequence[Command]) -> Iterator[Command]:
    """Leaves out the earlier passes of a loop over the same line."""
    return takewhile(lambda other: other.span != command.span, commands)


def missing_in_step(launch: Launch) -> Iterator[Finding]:
    """For a launch that is no run. Its other paths may be data that it makes, and so may a config generator's."""
    program = launch.program.text
    for finding in (failure.finding for failure in launch.failures if failure.finding.rule is MISSING_FILE):
        is_config = finding.subject.endswith((".yaml", ".yml", ".toml")) and "config" not in program
        if is_config or finding.subject == program or finding.subject.endswith(".py"):
            yield finding


def _inner_script(command: Command) -> Word | None:
    """The script that a command runs, also behind a submitter, as in `submit -- bash -c "train.sh 8"`."""
    names = [program_name(word.text) for word in command.words]
    if names[0].endswith(SCRIPT_ENDINGS):
        return command.words[0]
    starts = (index for index, name in enumerate(names) if index == 0 or names[index - 1] == "--")
    start = next((index for index in starts if names[index] in ("bash", "sh", "sbatch", "qsub")), len(names))
    heads = (word._replace(text=word.text.partition(" ")[0]) for word in command.words[start:])
    return next((word for word in heads if word.text.endswith(SCRIPT_ENDINGS)), None)


def _is_optional(path: Word, command: Command) -> bool:
    """Whether the script runs or sources the file only if it is there, or goes on without it."""
    if command.workspace.find(path.text):
        return False
    names = "|".join([re.escape(os.path.basename(path.text)), *(rf"\$\{{?{name}\b" for name in path.variables)])
    is_tested = re.search(rf"(?<!! )-[efrsx] +\S*(?:{names})\}}?\"?\s", command.workspace.files.text_of(path.span.path))
    return bool(is_tested or re.search(r"\|\| *(?:true|:)|2> */dev/null", path.span.text))


def _may_launch(path: str, command: Command) -> bool:
    """Whether a script that is not at hand trains, by the names around it or the text of a script of its name."""
    names = " ".join([path, os.path.basename(command.span.path), *(word.text for word in command.words)])
    if re.search(r"train(?!ed)|finetune|sft|po\b|--gpus", names):
        return True
    if command.workspace.find(path):
        return False
    repository = Repository.around(command.workspace)
    texts = map(repository.text, repository.named(os.path.basename(path))[:MAX_NAMESAKES])
    return any(re.search(r"torchrun|accelerate launch|learning[_-]rate|[._-]lr\b", text) for text in texts)


def missing_in_script(script: Script, launches: Sequence[Launch]) -> Iterator[Finding]:
    """What is missing outside the launches: the scripts that are run or sourced, and the files of other commands."""
    trains = any(map(looks_like_training, script.commands))
    launching = {launch.command.span for launch in launches}
    failures: list[Failure] = []
    for command in script.commands:
        before, path = _before(command, script.commands), _inner_script(command)
        if path and (trains or _may_launch(path.text, command)) and not _is_optional(path, command):
            failures += missing_files(command._replace(words=(path,)), before)
        elif command.span not in launching and any(word.text in ("train", "pretrain") for word in command.words[1:5]):
            configs = [one for one in named_values(command.words) if one.name in ("config", "cfg")]
            failures += missing_files(command._replace(words=()), before, configs)
    # These are not evaluated where they stand, so their folder is known only if the script never changes it.
    if trains and len({command.workspace.cwd for command in script.commands}) == 1:
        first = script.commands[0]
        sourced = (word for word in script.unsourced if word.text.endswith(".sh") and not _is_optional(word, first))
        paths = [Argument("source", word.text, (word.span, *word.trail)) for word in sourced]
        failures += missing_paths(paths, first.workspace, script.commands)
    return (failure.finding for failure in failures)
