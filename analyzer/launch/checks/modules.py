"""Modules and dotted paths that start in a package of the repository and lead nowhere."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial

from analyzer.errors import nearest_names
from analyzer.files import Workspace
from analyzer.findings import Failure, Location, Severity
from analyzer.launch.checks.arguments import Argument, respelling
from analyzer.launch.checks.path_search import Evidence, PathSearch
from analyzer.launch.checks.paths import MISSING_FILE, missing_failure
from analyzer.repository import Repository
from analyzer.shell.model import Word

_DOTTED = r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+(?::\w+)?"
_FILE_ENDING = r"\.(?:py|sh|ya?ml|jsonl?|txt|pt|pth|bin|csv|tsv|parquet|toml|ckpt|pkl|model|log|safetensors|gz)$"
_NAMES_CODE = (
    r"^m$|module|func|(?<![a-z])(?:fn|cls|spec)(?![a-z])|class|_target_|^target$|_component_|plugin|callback|path$"
)
# With these, a module has names that its text does not show.
_HIDDEN_NAMES = r"import \*|__getattr__|__path__|sys\.modules|globals\(\)|setattr\("


def missing_modules(arguments: Iterable[Argument], workspace: Workspace) -> Iterator[Failure]:
    for argument in arguments:
        is_dotted = re.fullmatch(_DOTTED, argument.text) and not re.search(_FILE_ENDING, argument.text)
        if not is_dotted or not re.search(_NAMES_CODE, argument.name):
            continue
        key = ("module", workspace.script, workspace.cwd, argument.text)
        if evidence := workspace.files.cached(key, partial(_evidence, argument, workspace)):
            yield missing_failure(argument, evidence)


def misnamed_program(program: Word, is_module: bool, workspace: Workspace) -> Iterator[Failure]:
    """A module that is run as a file, or a file that is run as a module."""
    text, spans = program.text, (program.span, *program.trail)
    module = os.path.normpath(text).removesuffix(".py").replace("/", ".")
    if not re.fullmatch(r"\w+(?:\.\w+)*", module) or (not is_module and workspace.find(text)):
        return
    file = next(
        (path for root in ("", "src/") if workspace.matches(path := f"{root}{module.replace('.', '/')}.py")), ""
    )
    if not file:
        return
    # Python does find `-m folder/name`, as long as no dot stands in it.
    if is_module and (text.endswith(".py") or text.startswith("./")):
        message, meant = f"`-m` takes a module's name, so Python does not find {text}", module
    elif not is_module and "." in module and "/" not in text:
        message, meant = f"{text} is no file; a module's name needs `-m` before it", file
    else:
        return
    places = [Location(spans[0], "not found"), *(Location(span, "set here") for span in spans[1:])]
    fixes = respelling(spans, text, meant, is_safe=is_module)
    advice = f"write {meant}" if is_module else f"write -m {module}, or {file}"
    finding = MISSING_FILE.finding(message, places, [advice], Severity.WARNING, text, fixes)
    yield Failure(finding, (f"{text}': [Errno 2]", f"module specification for '{text}'"), certain=False)


def _evidence(argument: Argument, workspace: Workspace) -> Evidence | None:
    search = PathSearch(workspace)
    repository, parts = search.repository, re.split(r"[.:]", argument.text)
    roots = [os.path.normpath(os.path.join(base, inner)) for base in search.bases for inner in ("", "src")]
    if workspace.script.endswith((".yaml", ".yml")):
        # A config may lie deep inside a package, whose folders are not on Python's path.
        roots = [root for root in roots if "__init__.py" not in _names_in(repository, root)]
    holders = [root for root in roots if _is_package(repository, os.path.join(root, parts[0]), parts[1])]
    if not holders:
        return _misspelt_package(repository, roots, parts, argument.text)
    breaks = [_first_missing(repository, root, parts) for root in holders]
    if not all(breaks) or _is_importable_elsewhere(repository, parts, holders) or not breaks[0]:
        return None
    depth, choices = breaks[0]
    if repository.may_lack(os.path.normpath(os.path.join(holders[0], *parts[: depth + 1])) + ".py"):
        return None
    # Another distribution may add to the package, as megatron-energon does.
    if depth == 1 and repository.mentioning(f"from {parts[0]}.{parts[1]} import", (".py",)):
        return None
    reason = f"{'.'.join(parts[:depth])} has no {parts[depth]}"
    moved = [path for path in repository.named(f"{parts[depth]}.py") if f"/{parts[0]}/" in f"/{path}"]
    likely = [
        *(
            ".".join([*_from_package(path, parts[0]), *parts[depth + 1 :]])
            for path in moved[:2]
            if ":" not in argument.text
        ),
        *(re.sub(rf"(?<=[.:]){parts[depth]}\b", near, argument.text) for near in nearest_names(parts[depth], choices)),
    ]
    return Evidence(reason, tuple(likely[:3]))


def _from_package(path: str, package: str) -> list[str]:
    parts = path.removesuffix(".py").split("/")
    return parts[parts.index(package) :]


def _names_in(repository: Repository, folder: str) -> list[str]:
    return repository.files.list_folder(repository.absolute(folder))


def _is_package(repository: Repository, folder: str, inner: str) -> bool:
    """A folder without `__init__.py` may just share an installed package's name, unless the path goes on in it."""
    names = _names_in(repository, folder)
    is_namespace = any(name.endswith(".py") for name in _names_in(repository, os.path.join(folder, inner)))
    return "__init__.py" in names or is_namespace


def _first_missing(repository: Repository, root: str, parts: list[str]) -> tuple[int, list[str]] | None:
    """The index of the first part that is not there, and the names that are there in its place."""
    folder = root
    for depth, part in enumerate(parts):
        names = _names_in(repository, folder)
        if f"{part}.py" in names:
            text = repository.text(os.path.join(folder, f"{part}.py"))
            is_there = depth + 1 == len(parts) or not text or _may_define(text, parts[depth + 1])
            return None if is_there else (depth + 1, re.findall(r"(?m)^(?:async def|def|class) (\w+)", text))
        if part not in names:
            is_there = _may_define(repository.text(os.path.join(folder, "__init__.py")), part)
            is_compiled = any(name.startswith(f"{part}.") for name in names)
            modules = [name.removesuffix(".py") for name in names if name.endswith(".py") or "." not in name]
            return None if is_there or is_compiled or not names else (depth, modules)
        folder = os.path.join(folder, part)
    return None


def _may_define(text: str, name: str) -> bool:
    return bool(re.search(rf"\b{name}\b|{_HIDDEN_NAMES}", text))


def _is_importable_elsewhere(repository: Repository, parts: list[str], holders: list[str]) -> bool:
    """Whether another copy of the package, which may be the installed one, has the whole path."""
    tails = ("/".join(parts[:depth]) + ".py" for depth in range(2, len(parts) + 1))
    roots = {os.path.normpath(path.removesuffix(tail)) for tail in tails for path in repository.ending_in(tail)}
    return any(_first_missing(repository, root, parts) is None for root in roots - set(holders))


def _misspelt_package(repository: Repository, roots: list[str], parts: list[str], text: str) -> Evidence | None:
    """A package with nearly that name, in which the rest of the path is found."""
    if len(parts) < 3:
        return None
    for root in roots:
        for near in nearest_names(parts[0], _names_in(repository, root), cutoff=0.85):
            modules = (os.path.join(root, near, *parts[1:depth]) + ".py" for depth in range(2, len(parts) + 1))
            if any(repository.files.is_file(repository.absolute(module)) for module in modules):
                # This comes last, since it lists the whole repository.
                if any(f"/{parts[0]}/" in f"/{path}" for path in repository.paths):
                    return None
                return Evidence(f"the package is called {near}", (near + text.removeprefix(parts[0]),), is_sure=True)
    return None
