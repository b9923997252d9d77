"""Paths that lead nowhere, although they were meant to name a file of the repository."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from analyzer.errors import nearest_names
from analyzer.files import SCRIPT_ENDINGS, Workspace
from analyzer.findings import Example, Failure, Location, Rule, Severity, listed
from analyzer.launch.checks.arguments import Argument, named_values, respelling
from analyzer.launch.checks.cluster_roots import in_repository, module_files, under_known_root
from analyzer.launch.checks.path_search import COMMON_NAME, INSTRUCTIONS, Evidence, PathSearch
from analyzer.repository import Repository
from analyzer.settings.placeholders import may_be_placeholder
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
_PATH = rf"(?:.{{0,500}}{HOLE}(?=/))?[\w./+@-]{{0,500}}\w\.[A-Za-z]\w{{0,7}}"
_FOLDER = r"[\w.-]{1,100}(?:/[\w-]{1,100}){1,9}/?"
_CODE = (".py", *SCRIPT_ENDINGS)
_CONFIG = (".yaml", ".yml", ".toml", ".gin", ".jinja", ".j2", ".jsonnet")
_CONFIG_NAME = r"config|cfg|conf\b|deepspeed|fsdp|hostfile|runtime-env|zero|^cf$|^ds\b|device_map"
_OUTPUT_NAME = (
    r"(?<![a-z])(?:out(?:put)?|save|logs?|results?|cache|dump|export|dest|write|pred\w*|ckpt|resume|^to|^o$)(?![a-z])"
)
# What stands before a file's name in a line that makes the file.
_MAKES = (
    r"(?:\b(?:cp|mv|ln|wget|curl|touch|tee|accelerate config) .*|>\s*\S*|--out\w*[ =]\S*"
    r"|\b(?:[Cc]reate|[Gg]enerate[sd]?|[Dd]ownload) (?:(?!python|bash|\b(?:run|us(?:e|ing)|with|by|via)\b).)*)"
)
# Any argument of these programs may name a file that they make.
_COPIERS = ("cp", "mv", "ln", "rsync", "scp", "install")
_MAKE_FILES = (*_COPIERS, "wget", "curl", "touch", "tar", "unzip", "git", "aws", "mkdir")
_GENERATOR = r"(?:^|[/_])(?:gen|make|create|prepare|build|write)\w*\.(?:py|sh)$"
_WRAPPER_FILE = r"runtime-env|hostfile|machinefile"
# Under these, paths are those of another machine or of a container.
_ELSEWHERE = ("ssh", "docker", "podman", "nvidia-docker")


def missing_files(
    command: Command, earlier: Iterable[Command] = (), more: Sequence[Argument] = ()
) -> Iterator[Failure]:
    """`earlier` are the commands before this one, which may make files. It may get `more` arguments than it has."""
    if any(wrapper.name.startswith(_ELSEWHERE) for wrapper in command.wrappers):
        return
    assumed = {word.span for word in command.words if word.assumed}
    options = named_values([word for wrapper in command.wrappers for word in wrapper.options])
    written = [
        *named_values(under_known_root(command.words, command.workspace)),
        *(one for one in options if re.fullmatch(_WRAPPER_FILE, one.name)),
    ]
    given = [*written, *more]
    workspace = in_repository(command.workspace, given)
    if workspace is not command.workspace:
        given = [one for one in given if workspace.find(one.text) or not command.workspace.guess(one.text)]
    yield from missing_paths(given, workspace, earlier, assumed)
    for argument in written:
        if evidence := _rooted_by_mistake(argument, workspace) or _absent_hydra_config(argument, given, workspace):
            yield missing_failure(argument, evidence)


def _rooted_by_mistake(argument: Argument, workspace: Workspace) -> Evidence | None:
    """`/configs/a.yaml`, unless something shows that a container has that folder at its root."""
    path = argument.text
    top = re.match(r"/(?:configs?|conf|scripts|examples|recipes)/", path)
    if not top or not _is_code_or_config(argument) or workspace.matches(path) or not workspace.matches(path[1:]):
        return None
    repository = Repository.around(workspace)
    texts = map(repository.text, repository.mentioning(top[0][:-1], INSTRUCTIONS))
    if any(re.search(rf"(?::|(?:COPY|ADD) .* ){top[0][:-1]}\b", text) for text in texts):
        return None
    return Evidence("the path is right without its first slash", (path[1:],))


def _absent_hydra_config(argument: Argument, arguments: Sequence[Argument], workspace: Workspace) -> Evidence | None:
    """For `--config-name`, which gives a file without its folder and its ending."""
    if not re.fullmatch(r"config[-_]name|cn", argument.name) or not re.fullmatch(r"[\w./-]+", argument.text):
        return None
    name = re.sub(r"\.ya?ml$", "", os.path.basename(argument.text))
    programs = [*(one.text for one in arguments if one.text.endswith(".py")), *module_files(arguments)]
    is_own_program = "hydra" in workspace.files.text_of(next(filter(None, map(workspace.find, programs)), ""))
    folders = [one.text for one in arguments if re.fullmatch(r"config[-_](?:path|dir)|c[pd]", one.name)]
    # `--config-dir` only adds to the folders that a library's program searches.
    replacing = (one.text for one in arguments if re.fullmatch(r"config[-_]path|cp", one.name))
    is_own_folder = any(map(workspace.find_folder, replacing))
    if (
        not (is_own_program or is_own_folder)
        or may_be_placeholder(name)
        or any(name in made for made in workspace.written)
    ):
        return None
    repository = Repository.around(workspace)
    if repository.named(f"{name}.yaml") or repository.named(f"{name}.yml") or not repository.is_git:
        return None
    configs = {os.path.basename(path).removesuffix(".yaml") for path in repository.with_ending((".yaml",))}
    near = nearest_names(name, configs, cutoff=0.7)
    # A ConfigStore may hold it, or a folder on another machine.
    is_stored = repository.quotes(name)
    is_searched_here = configs and (is_own_folder or not folders)
    if is_stored or not (near or is_searched_here):
        return None
    return Evidence("Hydra needs a config file of that name", tuple(near))


def missing_paths(
    arguments: Sequence[Argument], workspace: Workspace, earlier: Iterable[Command], assumed: Collection[Span] = ()
) -> Iterator[Failure]:
    """`assumed` are the places of the words that rest on a default, which a variable or an argument may replace."""
    # Hydra looks for its `--config-name` beside the program, which may be a library's.
    named = [path for one in arguments if one.name != "config-name" for path in _paths_in(one)][:MAX_PATHS]
    paths = [_from_working_folder(one, workspace) for one in named]
    missing = [one for one in paths if _is_missing(one, workspace)]
    if not missing or HOLE in workspace.cwd:
        return
    earlier = list(earlier)
    relative = [one.text for one in paths if not one.text.startswith(("/", HOLE)) and _has_ending(one)]
    search = PathSearch(workspace, [*relative, *module_files(arguments)])
    for argument in missing:
        if _may_be_joined(argument) and search.repository.ending_in(os.path.normpath(argument.text)):
            continue
        if _has_ending(argument):
            evidence = search.evidence(argument.text, _is_code_or_config(argument))
        else:
            evidence = search.misspelt_folder(argument.text)
        # A default such as `CONFIG=None` may be meant to be replaced, so only a file much like it shows a mistake.
        is_stand_in = argument.spans[0] in assumed and not re.search(r"/(?!None\b)[^/]*$", argument.text)
        if (
            evidence
            and (evidence.likely or not is_stand_in)
            and not may_make(earlier, argument.text)
            and not _is_made_elsewhere(argument.text, search)
        ):
            # The report is the same wherever the repository is checked out.
            shown = argument.text.removeprefix(f"{search.repository.root}/")
            yield missing_failure(argument._replace(text=shown), evidence)


def _paths_in(argument: Argument) -> Iterator[Argument]:
    """A value may be a list of paths, or name a function in a file, as `rewards.py:score` does."""
    for item in argument.text.strip("[]").split(",")[:MAX_PATHS]:
        path = argument._replace(text=re.sub(r"(?<=\.py)::?\w+$", "", item.strip(" '\"")))
        if _has_ending(path) or re.fullmatch(_FOLDER, path.text):
            yield path


def _has_ending(argument: Argument) -> bool:
    return "hostfile" in argument.name or bool(re.fullmatch(_PATH, argument.text))


def _from_working_folder(argument: Argument, workspace: Workspace) -> Argument:
    """`$PWD/x` as `x`, since both depend on the folder that the script is started in."""
    if not any(re.search(r"(?<!&& )\bpwd\b", span.text, re.I) for span in argument.spans):
        return argument
    starts = (f"{folder}/" for folder in (os.getcwd(), Repository.around(workspace).root))
    path = argument.text.removeprefix(next((start for start in starts if argument.text.startswith(start)), ""))
    if not workspace.cwd:
        return argument._replace(text=path)
    # The script may have kept its first folder in a variable before its `cd`.
    found = Workspace(workspace.files, workspace.script).matches(path)
    return argument._replace(text=os.path.abspath(found[0])) if found else argument


def _may_be_joined(argument: Argument) -> bool:
    """Whether the program may look for it in a folder of its own choice, as Hydra does for `--config-name`."""
    is_opened_as_given = re.search(r"deepspeed|fsdp|hostfile|^config_file$|^source$", argument.name)
    is_program = argument.text.endswith(_CODE) and not re.search(_CONFIG_NAME, argument.name)
    return not is_opened_as_given and not is_program and not argument.text.startswith(("./", "../", "/"))


def _is_code_or_config(argument: Argument) -> bool:
    is_named_config = bool(re.search(_CONFIG_NAME, argument.name.lower()))
    if argument.text.endswith(_CONFIG):
        # A library may have its own `data=coco.yaml`.
        return is_named_config or "data" not in argument.name or "/" in argument.text
    is_json_config = is_named_config and argument.text.endswith(".json")
    return argument.text.endswith(_CODE) or is_json_config or (is_named_config and "data" not in argument.name)


def _is_missing(argument: Argument, workspace: Workspace) -> bool:
    path = argument.text
    is_output = bool(re.search(_OUTPUT_NAME, argument.name.lower())) and not path.endswith(_CODE)
    if not path or HOLE in os.path.basename(path) or is_output or may_be_placeholder(path):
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
            outputs = _made_by_copying(texts, path) if program in _COPIERS else texts
        elif any(re.search(_GENERATOR, text) for text in texts[:1]):
            outputs = texts[1:]
        names = {os.path.basename(output.rstrip("/")).removesuffix(".git") for output in (*outputs, *command.outputs)}
        is_copied_in = program in ("cp", "rsync", "tar", "unzip") and bool(names & {".", "*"})
        if name in names or names & folders or is_copied_in:
            return True
    return False


def _made_by_copying(operands: Sequence[str], path: str) -> list[str]:
    """Leaves out a source that is the path or holds it: a copy for the run's record needs the file too."""
    sources = (one for one in operands[:-1] if not f"{os.path.normpath(path)}/".startswith(f"{os.path.normpath(one)}/"))
    return [*sources, *operands[-1:]]


def _is_made_elsewhere(path: str, search: PathSearch) -> bool:
    """Whether another script or a README says how to make or fetch the file."""
    repository, name = search.repository, os.path.basename(path)
    files, tail = repository.mentioning(name, INSTRUCTIONS), name
    if re.fullmatch(COMMON_NAME, name) or len(repository.named(name)) > 2:
        # Another example's instructions speak of its own file.
        script = repository.relative(search.workspace.script)
        files = [file for file in files if script.startswith(os.path.dirname(file))]
        tail = "/".join(os.path.normpath(path).split("/")[-2:])
    lines = (line for file in files for line in repository.text(file).split("\n") if name in line and len(line) < 500)
    for line in lines:
        copying = re.search(rf"\b(?:{'|'.join(_COPIERS)}) (.*)", line)
        is_only_copied = copying and not any(name in one for one in _made_by_copying(copying[1].split(), path))
        if re.search(rf"{_MAKES}(?<![\w-]){re.escape(tail)}", line) and not is_only_copied:
            return True
    return False


def missing_failure(argument: Argument, evidence: Evidence) -> Failure:
    path, spans = argument.text, argument.spans
    advice = (
        f"did you mean {listed(evidence.likely, 'or')}?" if evidence.likely else "correct the path, or add the file"
    )
    fixes = [
        fix for likely in evidence.likely[:1] for fix in respelling(spans, *_difference(path, likely), evidence.is_sure)
    ]
    finding = MISSING_FILE.finding(
        f"{path} is not in the repository; {evidence.reason}".replace(HOLE, "…"),
        [Location(spans[0], "not found"), *(Location(span, "set here") for span in spans[1:])],
        [advice.replace(HOLE, "…")],
        Severity.WARNING,
        path.replace(HOLE, "…"),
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
