"""Puts a config together from its files, as its defaults lists and the command's choices of groups say."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.findings import Failure, listed
from analyzer.own_copy import find_installed
from analyzer.settings.documents import MAX_DEPTH, MalformedDocument, entries, read_yaml, repeated_keys
from analyzer.settings.hydra import faults, trees
from analyzer.settings.hydra.overrides import ADD, DELETE, FORCE, Override
from analyzer.source import Source, Span
from analyzer.values import Value

MAX_CONFIG_FILES = 1000
_SELF = "_self_"
_PIN_FILES = ("requirements.txt", "setup.py", "pyproject.toml")


class _File(NamedTuple):
    body: Value
    defaults: list[Value]
    # From a `# @package` line.
    package: str | None


class _Default(NamedTuple):
    """An item of a defaults list."""

    # As written, so relative to the file's own group unless it starts with a slash.
    group: str
    choice: Value
    package: str | None
    # False for a plain file's name, which no override can change.
    is_choice: bool
    keywords: tuple[str, ...] = ()


class _Place(NamedTuple):
    """A file's group, and the dotted key under which its content goes."""

    group: str
    package: str

    def inside(self, default: _Default, header: str | None = None) -> _Place:
        relative = default.group.lstrip("/")
        group = relative if default.group.startswith("/") else "/".join(filter(None, (self.group, relative)))
        own = default.package
        if own is None:
            own = relative.replace("/", ".") if header in (None, "_group_") else f"_global_.{header}"
        package = ".".join(part for part in (self.package, own) if part and part != "_here_")
        # Hydra drops the character after the keyword too, whichever it is, so `__global__` works.
        _, keyword, below = package.rpartition("_global_")
        return _Place(group, (below[1:] if keyword else below).strip("."))

    @property
    def key(self) -> str:
        """What an override calls a choice in this place."""
        return (
            self.group if self.package == self.group.replace("/", ".") else f"{self.group}@{self.package or '_global_'}"
        )


def _parse(source: Source) -> _File:
    document = read_yaml(source)
    for key, value in repeated_keys(document):
        raise MalformedDocument(value.spans[0], "YAML", f"found duplicate key {key}")
    body = dict(entries(document))
    defaults = body.pop("defaults", Value([])).data
    header = re.match(r"(?:\s*#[ \t]*@(?!package).*\n)*\s*#[ \t]*@package[ \t]+(\S+)", source.text)
    return _File(
        document if isinstance(document.data, list) else Value(body, spans=document.spans),
        defaults if isinstance(defaults, list) else [],
        header[1] if header else None,
    )


def _default(item: Value) -> _Default:
    for name, choice in entries(item).items():
        *keywords, target = name.split() or [""]
        group, at, package = target.partition("@")
        return _Default(group, choice, package if at else None, True, tuple(keywords))
    path, at, package = str(item).partition("@")
    group, _, name = path.rpartition("/")
    return _Default(
        "/" if path.startswith("/") and not group else group, item.but(data=name), package if at else None, False
    )


def _choice_key(override: Override) -> str:
    return override.key if override.package is None else f"{override.key}@{override.package}"


class Composition:
    """`folders` are the search path. `is_whole` says that no other place may hold configs."""

    def __init__(self, workspace: Workspace, folders: Sequence[str], is_whole: bool) -> None:
        self.tree = Value({})
        self.failures: list[Failure] = []
        # By the name that an override would use, such as `model` or `db@backup`.
        self.choices: dict[str, Value] = {}
        # The packages of the files that are not at hand.
        self.open_parts: list[str] = []
        # The names of those files that belong to no group.
        self.absent: list[str] = []
        # The overrides that choose no group.
        self.remaining: list[Override] = []
        self._workspace = workspace
        self._folders = list(folders)
        self._is_whole = is_whole
        self._files: dict[str, _File | None] = {}
        # The choices that `override` items make, and those that the command makes.
        self._wanted: dict[str, Value] = {}
        self._commands: dict[str, Override] = {}
        self._included = 0

    def compose(self, name: str, overrides: Sequence[Override]) -> bool:
        """False if the primary config is not at hand."""
        if (primary := self._load(name)) is None:
            return False
        self._extend_search_path(primary, overrides)
        appended = []
        for override in overrides:
            if override.value is not None and isinstance(override.value.data, dict):
                continue
            if override.prefix in ("", DELETE):
                self._commands[_choice_key(override)] = override
            elif override.value is not None and override.prefix == ADD and self._is_group(override.key):
                appended.append(_Default(override.key, override.value, override.package, True))
        top = _Default(os.path.dirname(name), Value(name), None, False)
        for package, body in self._expand(primary, _Place("", "").inside(top, primary.package), (name,), appended):
            self.tree = trees.merged(self.tree, trees.nested(package, body))
        for override in overrides:
            self._classify(override)
        return True

    def _classify(self, override: Override) -> None:
        """Keeps an override that sets a value, and refuses one that chooses from a group in a wrong way."""
        key = _choice_key(override)
        is_dict = override.value is not None and isinstance(override.value.data, dict)
        if is_dict or not (key in self.choices or self._is_group(override.key)):
            self.remaining.append(override)
        elif override.prefix == FORCE:
            message = f"`{key}` is a group of configs, which `++` cannot choose from"
            self.failures.append(faults.refused(override, message, ["drop the `++`"], "force-add of config groups"))
        elif key not in self.choices and not self.open_parts:
            message = f"no defaults list has the group `{key}`"
            others = [f"`{other}`" for other in self.choices if other.partition("@")[0] == override.key]
            help = f"write {listed(others, 'or')}" if others else f"add it with `+{key}`"
            signatures = f"Could not override '{key}'", "No match in the defaults list"
            self.failures.append(faults.refused(override, message, [help], *signatures))

    def _extend_search_path(self, primary: _File, overrides: Sequence[Override]) -> None:
        given = (override.value for override in overrides if override.key == "hydra.searchpath")
        paths = next(given, trees.select(primary.body, "hydra.searchpath"))
        for item in [] if paths is None else paths.data if isinstance(paths.data, list) else [paths]:
            scheme, _, path = str(item).rpartition("://")
            if folder := self._find_folder(path.replace(".", "/") if scheme == "pkg" else path):
                self._folders.append(folder)
            else:
                self._is_whole = False

    def _find_folder(self, path: str) -> str | None:
        """A package of configs may also lie in a copy of a framework that the project installs."""
        if folder := self._workspace.find_folder(path):
            return folder
        marker = find_installed(self._workspace, f"{path}/__init__.py")
        return marker and os.path.dirname(marker)

    def _is_group(self, group: str) -> bool:
        return bool(group) and any(self._workspace.files.is_folder(os.path.join(top, group)) for top in self._folders)

    def _load(self, name: str) -> _File | None:
        if name not in self._files:
            files = self._workspace.files
            paths = (os.path.join(folder, name.removesuffix(".yaml") + ".yaml") for folder in self._folders)
            path = next(filter(files.is_file, paths), None)
            try:
                self._files[name] = files.cached(("hydra", path), lambda: _parse(files.read(path))) if path else None
            except MalformedDocument as error:
                self._fail(error.span, f"this is not valid YAML: {error.cause}", "", error.cause)
                self._files[name] = _File(Value({}), [], None)
                self.open_parts.append("")
        return self._files[name]

    def _fail(self, span: Span, message: str, help: str, *signatures: str) -> None:
        self.failures.append(faults.broken_config(span, message, help, *signatures))

    def _expand(
        self, file: _File, place: _Place, trail: tuple[str, ...], appended: Sequence[_Default] = ()
    ) -> list[tuple[str, Value]]:
        """The bodies of a file and of all that it includes, in the order in which they are merged."""
        defaults = [_default(item) for item in file.defaults]
        if not any(default.choice.data == _SELF for default in defaults):
            defaults.append(_Default("", Value(_SELF), None, False))
        for default in reversed(defaults):
            if "override" in default.keywords:
                self._wanted.setdefault(place.inside(default).key, default.choice)
        defaults = [default for default in (*defaults, *appended) if "override" not in default.keywords]
        # Hydra goes backwards, so that a later file's `override` reaches an earlier one, and takes `${...}` last.
        order = sorted(range(len(defaults)), key=lambda index: ("${" in str(defaults[index].choice), -index))
        parts = {
            index: [(place.package, file.body)]
            if defaults[index].choice.data == _SELF
            else self._choose(defaults[index], place, trail)
            for index in order
        }
        return [part for index in sorted(parts) for part in parts[index]]

    def _choose(self, default: _Default, parent: _Place, trail: tuple[str, ...]) -> list[tuple[str, Value]]:
        key, choice = parent.inside(default).key, default.choice
        if default.is_choice:
            choice = self._wanted.get(key, choice)
            if command := self._commands.get(key):
                choice = Value(None) if command.prefix == DELETE or command.value is None else command.value
            if (earlier := self.choices.get(key)) is not None and self._clashes(
                earlier, choice, parent.inside(default)
            ):
                message, help = f"the group `{key}` is chosen twice", f"choose it once, as `{key}=NAME` without a `+`"
                signatures = f"Multiple values for {key}", "appears more than once"
                self._fail((earlier.spans or choice.spans)[0], message, help, *signatures)
                return []
            self.choices[key] = choice
        options = choice.data if isinstance(choice.data, list) else [choice]
        return [part for option in options for part in self._include(default, option, parent, trail)]

    def _clashes(self, earlier: Value, choice: Value, place: _Place) -> bool:
        """Hydra overlooks the same file chosen twice, if that has a defaults list."""
        file = self._load(f"{place.group}/{choice}")
        return str(earlier) != str(choice) or (file is not None and not file.defaults)

    def _include(
        self, default: _Default, option: Value, parent: _Place, trail: tuple[str, ...]
    ) -> list[tuple[str, Value]]:
        place = parent.inside(default)
        if option.known and option.data is None:
            return []
        name = re.sub(r"\$\{([^${}]+)\}", lambda match: str(self.choices.get(match[1], "?")), str(option))
        path = "/".join(filter(None, (place.group, name)))
        self._included += 1
        if self._included > MAX_CONFIG_FILES or len(trail) > MAX_DEPTH:
            raise InputError(f"{trail[0]} includes more than {MAX_CONFIG_FILES} configs, or {MAX_DEPTH} in a chain.")
        if path in trail:
            circle = " → ".join((*trail[trail.index(path) :], path))
            message = f"the defaults lists include each other without end: {circle}"
            self._fail(option.spans[0], message, "remove one of these items", "RecursionError")
        elif file := self._load(path):
            package = "_global_" if file.package is None and place.group and self._is_hydra_1_0() else file.package
            return self._expand(file, parent.inside(default, package), (*trail, path))
        elif "optional" not in default.keywords and place.group.partition("/")[0] != "hydra":
            self._note_absent_file(default, option, place, name)
        elif "?" in name and place.group.partition("/")[0] != "hydra":
            # An optional file whose name is not known may well be there.
            self.open_parts.append("" if self._may_set_any_key(place.group) else place.package)
        return []

    def _is_hydra_1_0(self) -> bool:
        """Up to 1.0, a group's file that has no `@package` line goes to the top of the config."""
        workspace = self._workspace

        def is_pinned() -> bool:
            paths = (os.path.join(folder, name) for folder in workspace.folders() for name in _PIN_FILES)
            pins = (re.search(r"hydra[-_]core *([<=~]=? *[\d.]+)", workspace.files.text_of(path)) for path in paths)
            nearest = next(filter(None, pins), None)
            return bool(nearest and re.match(r"[=~]= *(?:0\.|1\.0\.)|< *1\.1(?:\.0)?$", nearest[1]))

        return workspace.files.cached(("hydra 1.0", os.path.dirname(workspace.script)), is_pinned)

    def _may_set_any_key(self, group: str) -> bool:
        """Whether a file of the group, or of a folder in it, puts its content at the top of the config."""
        files = self._workspace.files
        folders = [os.path.join(top, group) for top in self._folders]
        folders += [os.path.join(folder, name) for folder in folders for name in files.list_folder(folder)]
        paths = [os.path.join(folder, name) for folder in folders for name in files.list_folder(folder)]
        configs = [path for path in paths if path.endswith(".yaml")][:MAX_CONFIG_FILES]
        return any(re.search(r"@package +_+global_", files.text_of(path)) for path in configs)

    def _note_absent_file(self, default: _Default, option: Value, place: _Place, name: str) -> None:
        self.open_parts.append(place.package)
        files = self._workspace.files
        if default.is_choice and self._may_set_any_key(place.group):
            self.open_parts.append("")
        names = (name for folder in self._folders for name in files.list_folder(os.path.join(folder, place.group)))
        offered = sorted({name.removesuffix(".yaml") for name in names if name.endswith(".yaml")})
        help = f"choose from {listed(offered)}" if offered else ""
        if name == trees.MANDATORY:
            message = f"the command must choose a config with `{place.key}=NAME`"
            self._fail(option.spans[0], message, help, f"You must specify '{place.key}'")
        elif not default.is_choice:
            # The program may register a schema under this name.
            self.absent.append(name)
        elif offered and self._is_whole and "?" not in name:
            message = f"the group `{place.group}` has no config named `{name}`"
            self._fail(option.spans[0], message, help, f"Could not find '{place.group}/{name}'")
