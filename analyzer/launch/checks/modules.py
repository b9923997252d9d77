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
from analyzer.launch.checks.path_search import INSTRUCTIONS, Evidence, PathSearch
from analyzer.launch.checks.paths import MISSING_FILE, missing_failure
from analyzer.launch.model import Launch
from analyzer.repository import Repository

_DOTTED = r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+(?::\w+)?"
_FILE_ENDING = r"\.(?:py|sh|ya?ml|jsonl?|txt|pt|pth|bin|csv|tsv|parquet|toml|ckpt|pkl|model|log|safetensors|gz)$"
_NAMES_CODE = (
    r"^m$|module|func|(?<![a-z])(?:fn|cls|spec)(?![a-z])|class|_target_|target$|_component_|plugin|callback|path$"
)
# With these, a module has names that its text does not show.
_HIDDEN_NAMES = r"__getattr__(?!\(self)|__path__|sys\.modules|(?:globals|locals|vars)\(\)|\bexec\("


def missing_modules(arguments: Iterable[Argument], workspace: Workspace) -> Iterator[Failure]:
    for argument in arguments:
        if not re.fullmatch(_DOTTED, argument.text) or re.search(_FILE_ENDING, argument.text):
            continue
        names_code = bool(re.search(_NAMES_CODE, argument.name))
        if not names_code and argument.text.count(".") < 2:
            continue
        key = ("module", workspace.script, workspace.cwd, argument.text, names_code)
        if evidence := workspace.files.cached(key, partial(_evidence, argument.text, names_code, workspace)):
            yield missing_failure(argument, evidence)


def misnamed_program(launch: Launch) -> Iterator[Failure]:
    """A module that is run as a file, or a file that is run as a module."""
    program, is_module, workspace = launch.program, launch.is_module, launch.workspace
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
    if not is_module and not launch.command.span.shares_line(program.span):
        places.append(Location(launch.command.span, "run as a file here"))
    fixes = respelling(spans, text, meant, is_safe=is_module)
    advice = f"write {meant}" if is_module else f"write -m {module}, or {file}"
    finding = MISSING_FILE.finding(message, places, [advice], Severity.WARNING, text, fixes)
    yield Failure(finding, (f"{text}': [Errno 2]", f"module specification for '{text}'"), certain=False)


def _evidence(text: str, names_code: bool, workspace: Workspace) -> Evidence | None:
    """Under a key that does not say so, the text is code only if its start or its end is the repository's."""
    search = PathSearch(workspace)
    repository, parts = search.repository, re.split(r"[.:]", text)
    roots = [os.path.normpath(os.path.join(base, inner)) for base in search.bases for inner in ("", "src")]
    holders = [root for root in roots if _is_package(repository, os.path.join(root, parts[0]), parts[1])]
    if workspace.script.endswith((".yaml", ".yml")):
        # A config may lie deep inside a package, whose folders are not on Python's path.
        holders = [
            root
            for root in holders
            if "__init__.py" not in _names_in(repository, root) or _names_in(repository, os.path.join(root, *parts[:2]))
        ]
    if not holders and names_code and repository.is_git:
        holders = _installable_roots(repository, parts[0])
    if not holders:
        return _renamed_package(repository, parts, text) if names_code else None
    breaks = [_first_missing(repository, root, parts) for root in holders]
    if not all(breaks) or _is_importable_elsewhere(repository, parts, holders) or not breaks[0]:
        return None
    depth, choices = breaks[0]
    if repository.may_lack(os.path.normpath(os.path.join(holders[0], *parts[: depth + 1])) + ".py"):
        return None
    # Another distribution may add to the package, as megatron-energon does.
    if depth == 1 and repository.mentioning(f"from {parts[0]}.{parts[1]} import", (".py",)):
        return None
    moved = [] if ":" in text else _moved(repository, parts, depth)
    if not names_code and not moved and depth < 3:
        return None
    respelt = (re.sub(rf"(?<=[.:]){parts[depth]}\b", near, text) for near in nearest_names(parts[depth], choices))
    return Evidence(f"{'.'.join(parts[:depth])} has no {parts[depth]}", (*moved[:2], *respelt)[:3])


def _moved(repository: Repository, parts: list[str], depth: int) -> list[str]:
    """The dotted paths under which the package has the module, or else the class or function."""
    inside = [path for path in repository.with_ending((".py",)) if f"/{parts[0]}/" in f"/{path}"]
    for end in range(depth + 1, len(parts) + 1):
        tail, rest = "/" + "/".join(parts[depth:end]) + ".py", parts[end:]
        paths = (path for path in inside if path.endswith(tail))
        if found := [path for path in paths if not rest or _may_define(repository, path, rest[0])]:
            return [".".join([*_from_package(path, parts[0]), *rest]) for path in found]
    defining = (path for word in ("class", "def") for path in repository.mentioning(f"{word} {parts[-1]}", (".py",)))
    found = [path for path in defining if path in inside and parts[-1] in _definitions(repository.text(path))]
    return [".".join([*_from_package(path, parts[0]), parts[-1]]) for path in found]


def _definitions(text: str) -> list[str]:
    return re.findall(r"(?m)^(?:async def|def|class) (\w+)", text)


def _from_package(path: str, package: str) -> list[str]:
    parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
    # A project's folder often has the name of the package in it.
    return parts[max(index for index, part in enumerate(parts[:-1] or parts) if part == package or not index) :]


def _names_in(repository: Repository, folder: str) -> list[str]:
    return repository.files.list_folder(repository.absolute(folder))


def _is_package(repository: Repository, folder: str, inner: str) -> bool:
    """A folder without `__init__.py` may just share an installed package's name, unless it is imported from."""
    names, package = _names_in(repository, folder), os.path.basename(folder)
    if "__init__.py" in names or any(name.endswith(".py") for name in _names_in(repository, f"{folder}/{inner}")):
        return True
    if not names or not repository.is_git:
        return False
    if package == "src":
        return True
    texts = map(repository.text, repository.mentioning(f"from {package}.", (".py",)))
    imported = {name for text in texts for name in re.findall(rf"from {package}\.(\w+)", text)}
    return any(name.removesuffix(".py") in imported for name in names)


def _installable_roots(repository: Repository, package: str) -> list[str]:
    """The folders from which `pip install` takes a package of this name that the repository has."""
    roots = (os.path.dirname(os.path.dirname(path)) for path in repository.ending_in(f"{package}/__init__.py"))
    return [
        root
        for root in roots
        if "__init__.py" not in _names_in(repository, root)
        and {"setup.py", "pyproject.toml"} & {*_names_in(repository, root), *_names_in(repository, f"{root}/..")}
    ]


def _first_missing(repository: Repository, root: str, parts: list[str]) -> tuple[int, list[str]] | None:
    """The index of the first part that is not there, and the names that are there in its place."""
    folder = root
    for depth, part in enumerate(parts):
        names = _names_in(repository, folder)
        # A package goes before a module of the same name.
        if f"{part}.py" in names and "__init__.py" not in _names_in(repository, os.path.join(folder, part)):
            file = os.path.join(folder, f"{part}.py")
            is_there = depth + 1 == len(parts) or not repository.text(file)
            if is_there or _may_define(repository, file, parts[depth + 1]):
                return None
            return depth + 1, _definitions(repository.text(file))
        if part not in names:
            is_there = _may_define(repository, os.path.join(folder, "__init__.py"), part)
            is_compiled = any(name.startswith(f"{part}.") for name in names)
            modules = [name.removesuffix(".py") for name in names if name.endswith(".py") or "." not in name]
            return None if is_there or is_compiled or not names else (depth, modules)
        folder = os.path.join(folder, part)
    return None


def _may_define(repository: Repository, file: str, name: str) -> bool:
    """Whether the module, or one that it takes all names from, has the name outside comments."""
    pending, seen = [os.path.normpath(file)], set()
    while pending:
        if (path := pending.pop()) in seen:
            continue
        seen.add(path)
        text = repository.text(path)
        is_unread = not text and repository.files.size(repository.absolute(path)) > 0
        if is_unread or re.search(rf"(?m)^[^#\n]*\b{name}\b|{_HIDDEN_NAMES}", text):
            return True
        for dots, module in re.findall(r"from +(\.*)([\w.]*) +import +\*", text):
            start = os.path.join(os.path.dirname(path), *[".."] * (len(dots) - 1)) if dots else ""
            stem = os.path.normpath(os.path.join(start, *module.split(".")))
            starred = [*repository.ending_in(f"{stem}.py"), *repository.ending_in(f"{stem}/__init__.py")]
            # Importing a package's module also puts that module's name into the package.
            if not starred or name in _names_in(repository, stem) or f"{name}.py" in _names_in(repository, stem):
                return True
            pending += starred
    return False


def _is_importable_elsewhere(repository: Repository, parts: list[str], holders: list[str]) -> bool:
    """Whether another copy of the package, which may be the installed one, has the whole path."""
    stems = ["/".join(parts[:depth]) for depth in range(2, len(parts) + 1)]
    tails = [f"{stem}{ending}" for stem in stems for ending in (".py", "/__init__.py")]
    roots = {os.path.normpath(path.removesuffix(tail)) for tail in tails for path in repository.ending_in(tail)}
    return any(_first_missing(repository, root, parts) is None for root in roots - set(holders))


def _renamed_package(repository: Repository, parts: list[str], text: str) -> Evidence | None:
    """A package of another name has the rest of the path, and nothing shows that one of this name exists."""
    package = parts[0]
    for end in range(len(parts), 1, -1):
        tail = "/".join(parts[1:end]) + ".py"
        paths = [path for path in repository.ending_in(tail) if path != tail]
        paths = [path for path in paths if end == len(parts) or parts[end] in _definitions(repository.text(path))]
        names = list(dict.fromkeys(os.path.basename(path.removesuffix(f"/{tail}")) for path in paths))
        near = nearest_names(package, names, cutoff=0.85)
        is_telling = repository.is_git and len(parts) > 2 and len(names) == 1
        if not (near and len(parts) > 2) and not (is_telling and not _is_library(repository, package)):
            continue
        if any(f"/{package}/" in f"/{path}" for path in repository.paths) or repository.may_lack(f"{package}/{tail}"):
            return None
        meant = (near or names)[0]
        return Evidence(f"the package is called {meant}", (meant + text.removeprefix(package),), is_sure=bool(near))
    return None


def _is_library(repository: Repository, package: str) -> bool:
    """Whether the project imports or installs a package of this name."""
    name = package.replace("_", "[-_]")
    using = rf"""(?im)(?:from|import) {name}\b|(?:install|clone) .*\b{name}\b|^[ "'-]*{name} *(?:[<=>~\["'@]|$)"""
    texts = map(
        repository.text, repository.mentioning(package.partition("_")[0], (".py", ".txt", ".toml", *INSTRUCTIONS))
    )
    return package != "src" and any(re.search(using, text) for text in texts)
