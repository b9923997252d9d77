"""The folders that a launch is started in or takes its configs from."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from analyzer.findings import Failure
from analyzer.launch.checks.arguments import Argument, named_values
from analyzer.launch.checks.path_search import Evidence
from analyzer.launch.checks.paths import missing_failure
from analyzer.launch.model import Launch
from analyzer.repository import Repository
from analyzer.source import HOLE, Source


def missing_config_folder(launch: Launch) -> Iterator[Failure]:
    """Hydra's `--config-path`, where the config that is named lies in another folder."""
    given = {one.name.replace("_", "-"): one for one in named_values(launch.arguments)}
    if "config-path" not in given or "config-name" not in given:
        return
    workspace, argument = launch.workspace, given["config-path"]
    entry = workspace.find(launch.program_file)
    repository = Repository.around(workspace)
    path = argument.text.removeprefix(f"{os.getcwd()}/").removeprefix(f"{repository.root}/")
    starts_with_placeholder = re.match(r"(?i)\w+_(?:dir|path|root)/", path)
    if not entry or HOLE in path or starts_with_placeholder or os.path.isabs(path) or workspace.find_folder(path):
        return
    configs = repository.named(f"{given['config-name'].text.removesuffix('.yaml')}.yaml")
    folders = [os.path.dirname(config) for config in configs]
    # The program may look for the folder from one of its own.
    tail = re.sub(r"^(?:\.\./)+", "", os.path.normpath(path))
    is_there = workspace.files.is_folder(os.path.join(os.path.dirname(entry), path))
    if folders and not is_there and not any(f"/{folder}".endswith(f"/{tail}") for folder in folders):
        evidence = Evidence("the config that is named lies in another folder", tuple(folders[:3]))
        yield missing_failure(argument._replace(text=path), evidence)


def missing_working_folder(launch: Launch) -> Iterator[Failure]:
    """A `cd` that goes one folder too deep: the program is found from the folder above, which is the repository's."""
    workspace, program = launch.workspace, launch.program.text
    if not workspace.cwd or not program.endswith(".py") or program.startswith(("/", "..", HOLE)):
        return
    # The folder's known end is lost in the evaluation, where a variable that is not known stands before it.
    source = workspace.files.read(workspace.script) if workspace.files.is_file(workspace.script) else Source("", "")
    before = "\n".join(source.lines[: launch.command.span.line])
    moves = list(re.finditer(r"(?m)^[ \t]*cd\b.*", before))
    entering = re.fullmatch(r"""\s*cd +(\S*?([\w./-]+)/([\w.-]+))/?["']?\s*""", moves[-1][0]) if moves else None
    if entering is None or launch.command.span.path != workspace.script:
        return
    repository, parts, name = Repository.around(workspace), entering[2].strip("/").split("/"), entering[3]
    tails = ("/".join(parts[start:]) for start in range(len(parts)))
    home = next((tail for tail in tails if workspace.files.is_file(repository.absolute(f"{tail}/{program}"))), None)
    if home is None or ".." in home or workspace.files.is_folder(repository.absolute(f"{home}/{name}")):
        return
    is_made = re.search(rf"(?:mkdir|clone|cp|ln) .*(?:{re.escape(parts[-1])}/| ){re.escape(name)}\b", before)
    if not is_made and not repository.may_lack(f"{home}/{name}/{program}"):
        argument = Argument("cd", f"{home}/{name}", (source.line_span(before.count("\n", 0, moves[-1].start())),))
        yield missing_failure(argument, Evidence(f"{program} is found from the folder above it", (home,)))
