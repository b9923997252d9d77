"""Paths that lead nowhere, although they were meant to name a file of the repository."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from analyzer.files import Workspace
from analyzer.findings import Example, Failure, Location, Rule, Severity, listed
from analyzer.launch.checks.arguments import Argument, named_values, respelling
from analyzer.launch.checks.path_search import COMMON_NAME, Evidence, PathSearch
from analyzer.repository import Repository
from analyzer.shell.model import Command
from analyzer.source import HOLE, Span

_FILES = {"src/finetune.py": "print()\n"}
MISSING_FILE = Rule(
    "file-not-in-repository",
    Severity.ERROR,
    "A launch names a file or a module that the repository lacks",
    "This is typical after a move, a rename or a change of letter case. It is reported only on evidence that the file"
    " belongs in the repository: the same name in another folder, a similar name, or its folder being there. Paths that"
    " git ignores, submodules, data and files that the script makes are left alone. It is a warning until a log shows"
    " the failure, since the machine that trains may have more files.",
    fires=Example("torchrun --nproc_per_node 2 src/fintune.py\n", files=_FILES),
    quiet=Example("torchrun --nproc_per_node 2 src/finetune.py\n", files=_FILES),
)

MAX_PATHS = 40
_PATH = r"[\w./+@-]{0,500}\w\.[A-Za-z]\w{0,7}"
_CODE = (".py", ".sh", ".bash", ".slurm", ".sbatch")
_CONFIG = (".yaml", ".yml", ".toml", ".gin", ".jinja", ".j2", ".jsonnet")
_CONFIG_NAME = r"config|cfg|conf\b|deepspeed|fsdp|hostfile|zero|^cf$|^ds\b|device_map"
_OUTPUT_NAME = (
    r"(?<![a-z])(?:out(?:put)?|save|logs?|results?|cache|dump|export|dest|write|pred\w*|ckpt|resume)(?![a-z])"
)
_PLACEHOLDER = r"(?i)path[/_-]?to|your|xxx|\.\.\./|(?<![a-z])my[_-]|todo|placeholder"
# What stands before a file's name in a line that makes the file.
_MAKES = (
    r"(?:\b(?:cp|mv|ln|wget|curl|touch|tee|[Cc]reate|[Gg]enerate[sd]?|[Dd]ownload|accelerate config) .*"
    r"|>\s*\S*|--out\w*[ =]\S*)"
)
# Any argument of these programs may name a file that they make.
_MAKE_FILES = ("cp", "mv", "ln", "rsync", "scp", "wget", "curl", "touch", "tar", "unzip", "git", "aws", "mkdir")
# Under these, paths are those of another machine or of a container.
_ELSEWHERE = ("ssh", "docker", "podman", "nvidia-docker")


def missing_files(command: Command, earlier: Iterable[Command] = ()) -> Iterator[Failure]:
    """`earlier` are the commands before this one, which may make files."""
    if not any(wrapper.name.startswith(_ELSEWHERE) for wrapper in command.wrappers):
        assumed = {word.span for word in command.words if word.assumed}
        arguments = list(named_values(command.words))
        workspace = _without_placeholder(command.workspace, arguments)
        yield from missing_paths(arguments, workspace, earlier, assumed)


def _without_placeholder(workspace: Workspace, arguments: Sequence[Argument]) -> Workspace:
    """`cd /path/to/repo` stands for this repository, if the program is found in it."""
    if HOLE in workspace.cwd or not re.search(_PLACEHOLDER, workspace.cwd) or workspace.find_folder("."):
        return workspace
    here = Workspace(workspace.files, workspace.script, written=workspace.written)
    program = next((one.text for one in arguments if one.text.endswith(".py")), "")
    return here if not os.path.isabs(program) and here.matches(program) else workspace


def missing_paths(
    arguments: Iterable[Argument], workspace: Workspace, earlier: Iterable[Command], assumed: Collection[Span] = ()
) -> Iterator[Failure]:
    """`assumed` are the places of the words that rest on a default, which a variable or an argument may replace."""
    named = [one for one in arguments if re.fullmatch(_PATH, one.text) or "hostfile" in one.name][:MAX_PATHS]
    paths = [_from_working_folder(one, workspace) for one in named]
    missing = [one for one in paths if _is_missing(one, workspace)]
    if not missing or HOLE in workspace.cwd:
        return
    earlier = list(earlier)
    search = PathSearch(workspace, [one.text for one in paths if not os.path.isabs(one.text)])
    for argument in missing:
        if _may_be_joined(argument) and search.repository.ending_in(os.path.normpath(argument.text)):
            continue
        evidence = search.evidence(argument.text, _is_code_or_config(argument))
        # A default such as `CONFIG=None` may be meant to be replaced, so only a file much like it shows a mistake.
        if (
            evidence
            and (evidence.likely or argument.spans[0] not in assumed)
            and not may_make(earlier, argument.text)
            and not _is_made_elsewhere(argument.text, search.repository)
        ):
            # The report is the same wherever the repository is checked out.
            shown = argument.text.removeprefix(f"{search.repository.root}/")
            yield missing_failure(argument._replace(text=shown), evidence)


def _from_working_folder(argument: Argument, workspace: Workspace) -> Argument:
    """`$PWD/x` as `x`, since both depend on the folder that the script is started in."""
    if workspace.cwd or not any(re.search(r"(?<!&& )\bpwd\b", span.text, re.I) for span in argument.spans):
        return argument
    starts = (f"{folder}/" for folder in (os.getcwd(), Repository.around(workspace).root))
    start = next((start for start in starts if argument.text.startswith(start)), "")
    return argument._replace(text=argument.text.removeprefix(start))


def _may_be_joined(argument: Argument) -> bool:
    """Whether the program may look for it in a folder of its own choice, as Hydra does for `--config-name`."""
    is_opened_as_given = re.search(r"deepspeed|fsdp|hostfile|^config_file$|^source$", argument.name)
    is_program = argument.text.endswith(_CODE) and not re.search(_CONFIG_NAME, argument.name)
    return not is_opened_as_given and not is_program and not argument.text.startswith(("./", "../", "/"))


def _is_code_or_config(argument: Argument) -> bool:
    is_config = bool(re.search(_CONFIG_NAME, argument.name.lower())) and "data" not in argument.name
    return (
        argument.text.endswith(_CODE) or is_config or (argument.text.endswith(_CONFIG) and "data" not in argument.name)
    )


def _is_missing(argument: Argument, workspace: Workspace) -> bool:
    path = argument.text
    is_output = bool(re.search(_OUTPUT_NAME, argument.name.lower())) and not path.endswith(_CODE)
    if not path or HOLE in path or is_output or re.search(_PLACEHOLDER, path):
        return False
    if "/" not in path and not _is_code_or_config(argument):
        return False
    if workspace.find(path) or workspace.find_folder(path):
        return False
    name = os.path.basename(path)
    return not any(os.path.basename(made) == name for made in workspace.written)


def may_make(commands: Sequence[Command], path: str) -> bool:
    """Whether one of these commands may bring the file: it names the file or a folder on its way, or it downloads."""
    name, folders = os.path.basename(path), set(path.split("/")[:-1]) - {"", ".", ".."}
    for command in commands:
        program, *texts = (word.text for word in command.words)
        outputs = [one.text for one in named_values(command.words) if re.search(_OUTPUT_NAME, one.name)]
        if program in _MAKE_FILES:
            outputs = texts
        names = {os.path.basename(output.rstrip("/")).removesuffix(".git") for output in (*outputs, *command.outputs)}
        is_copied_in = program in ("cp", "rsync", "tar", "unzip") and bool(names & {".", "*"})
        if name in names or names & folders or is_copied_in:
            return True
    return False


def _is_made_elsewhere(path: str, repository: Repository) -> bool:
    """Whether another script or a README says how to make or fetch the file."""
    name = os.path.basename(path)
    tail = "/".join(os.path.normpath(path).split("/")[-2:]) if re.fullmatch(COMMON_NAME, name) else name
    files = repository.mentioning(name, (".sh", ".md", ".slurm", ".sbatch", "Makefile", "Dockerfile"))
    lines = (line for file in files for line in repository.text(file).split("\n") if name in line and len(line) < 500)
    return any(re.search(rf"{_MAKES}(?<![\w-]){re.escape(tail)}", line) for line in lines)


def missing_failure(argument: Argument, evidence: Evidence) -> Failure:
    path, spans = argument.text, argument.spans
    advice = (
        f"did you mean {listed(evidence.likely, 'or')}?" if evidence.likely else "correct the path, or add the file"
    )
    fixes = [
        fix for likely in evidence.likely[:1] for fix in respelling(spans, *_difference(path, likely), evidence.is_sure)
    ]
    finding = MISSING_FILE.finding(
        f"{path} is not in the repository; {evidence.reason}",
        [Location(spans[0], "not found"), *(Location(span, "set here") for span in spans[1:])],
        [advice],
        Severity.WARNING,
        path,
        fixes,
    )
    name = os.path.basename(path)
    signatures = (f"{name}': [Errno 2]", f"No such file or directory: '{path}'", f"No module named {path}")
    return Failure(finding, signatures, certain=False)


def _difference(old: str, new: str) -> tuple[str, str]:
    """Both paths from the folder in which they part, since a variable may hold what comes before it."""
    while "/" in old and "/" in new and old.partition("/")[0] == new.partition("/")[0]:
        old, new = old.partition("/")[2], new.partition("/")[2]
    return old, new
