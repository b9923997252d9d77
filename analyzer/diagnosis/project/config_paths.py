"""The files, other configs and classes that a config names, where the repository lacks them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from analyzer.errors import nearest_names
from analyzer.files import SCRIPT_ENDINGS, Workspace
from analyzer.findings import Finding, Location, Severity
from analyzer.launch.checks.arguments import Argument
from analyzer.launch.checks.modules import missing_modules
from analyzer.launch.checks.path_search import Evidence
from analyzer.launch.checks.paths import missing_failure, missing_paths
from analyzer.planning.configs import MALFORMED_CONFIG
from analyzer.repository import Repository
from analyzer.settings.documents import entries
from analyzer.settings.placeholders import may_be_placeholder
from analyzer.source import Source
from analyzer.values import Value

_INCLUDE_KEY = r"(?i)_*(?:bases?|base_configs?|inherits?(?:_from)?|includes?|extends?|parent(?:_config)?)_*"
# MMEngine, Detectron2 and Paddle take these from the folder of the config that names them, and from nowhere else.
_BESIDE_KEYS = ("_base_", "_BASE_", "__include__")
_OPENED_AS_GIVEN = r"(?:deepspeed|ds|fsdp)(?:_config)?(?:_file|_path)?"
_CONFIG_PATH = r"[\w.][\w./+@-]*\.(?:ya?ml|json|toml)"
# HyperPyYAML's and PyYAML's tags. The document does not keep them.
_TAG = r"(?m)^[^#\n]*?!(?:new|name|apply|!python/(?:name|object[/\w]*)):(\w+(?:\.\w+)+)"


def broken_paths(source: Source, document: Value, leaves: list[Argument], workspace: Workspace) -> Iterator[Finding]:
    """`leaves` are the config's texts. `workspace` is that of the launch which names it, or else the config's own."""
    beside = Workspace(workspace.files, source.path)
    includes = [one for one in leaves if re.fullmatch(_INCLUDE_KEY, one.name) and re.fullmatch(_CONFIG_PATH, one.text)]
    # A bare name is mostly looked for in a folder of the program's choice.
    paths = [one for one in leaves if "/" in one.text or re.fullmatch(_OPENED_AS_GIVEN, one.name)]
    paths = [one for one in paths if one not in includes and not beside.matches(one.text)]
    yield from (failure.finding for failure in missing_paths(paths, workspace, ()))
    tags = (Argument("class", tag[1], (source.span(*tag.span(1)),)) for tag in re.finditer(_TAG, source.text))
    yield from _missing_classes([*leaves, *tags], workspace)
    repository = Repository.around(beside)
    # A repository that is too large is not listed, so it cannot show that a file is nowhere.
    if repository.is_git and workspace.files.is_file(source.path) and repository.paths:
        yield from _missing_includes(includes, beside, repository)
        yield from _missing_defaults(document, beside, repository)


def _missing_classes(leaves: Sequence[Argument], workspace: Workspace) -> Iterator[Finding]:
    """Where all the paths into a package break, at several places, the config means another package of that name."""
    missing = [failure.finding for failure in missing_modules(leaves, workspace)]
    for package in dict.fromkeys(finding.subject.partition(".")[0] for finding in missing):
        broken = [finding for finding in missing if finding.subject.startswith(f"{package}.")]
        paths = {one.text for one in leaves if one.text.startswith(f"{package}.")}
        reasons = {finding.message.rpartition("; ")[2] for finding in broken}
        if len(reasons) == 1 or paths - {finding.subject for finding in broken}:
            yield from broken


def _missing_includes(includes: Sequence[Argument], config: Workspace, repository: Repository) -> Iterator[Finding]:
    folder, files = os.path.dirname(config.script) or ".", config.files
    if len(includes) > 1 and not any(config.matches(one.text) for one in includes):
        # A config that is meant to be copied into another project builds on that project's files.
        includes = includes if all(repository.named(os.path.basename(one.text)) for one in includes) else ()
    for include in includes:
        target = os.path.join(folder, include.text)
        if [repository.relative(target)] == repository.named(os.path.basename(config.script)):
            message = f"{include.name} names this very file, so the config inherits from itself"
            places, help = [Location(include.spans[0])], ["name the config that it builds on"]
            yield MALFORMED_CONFIG.finding(message, places, help, Severity.WARNING, include.name)
        if files.is_file(target) or may_be_placeholder(include.text) or repository.relative(target).startswith(".."):
            continue
        # Another loader may start from a folder of its own.
        is_found = config.matches(include.text) or repository.ending_in(os.path.normpath(include.text))
        # Other loaders have a `_base_` too, which they take from the working folder.
        is_beside_only = include.name in _BESIDE_KEYS and not re.match(r"\w.*/", include.text)
        if (is_found and not is_beside_only) or repository.may_lack(repository.relative(target)):
            continue
        inner, name = os.path.split(include.text)
        namesakes = [os.path.relpath(repository.absolute(path), folder) for path in repository.named(name)]
        home = config.find_folder(inner) if inner else folder
        near = nearest_names(name, files.list_folder(home), cutoff=0.8) if home else []
        likely = sorted(namesakes, key=len) or [os.path.join(inner, one) for one in near]
        # A bare name may be that of a library's own config.
        if likely or (home and (inner or include.name in _BESIDE_KEYS)):
            yield missing_failure(include, Evidence("this config builds on it", tuple(likely[:3]))).finding


def _missing_defaults(document: Value, config: Workspace, repository: Repository) -> Iterator[Finding]:
    """The items of Hydra's defaults list, where the group is the repository's and no folder of it has the config."""
    defaults = entries(document).get("defaults", Value(None)).data
    for group, option in (one for item in defaults for one in _chosen(item)) if isinstance(defaults, list) else ():
        name = re.sub(r"\.ya?ml$", "", os.path.normpath(os.path.join(group, option.data)).lstrip("/"))
        if not re.fullmatch(r"[\w./+-]+", name) or name in (".", "_self_") or name.startswith("hydra/"):
            continue
        tail = re.sub(r"^(?:\.\./)+", "", name)
        if repository.ending_in(f"{tail}.yaml") or repository.ending_in(f"{tail}.yml"):
            if not (group or option.data).startswith(("/", ".")) and _lies_only_above(name, config, repository):
                message = f"Hydra looks for {name}.yaml in this config's own folder, but it lies at the configs' root"
                finding = missing_failure(Argument("", option.data, option.spans), Evidence("", ())).finding
                yield finding._replace(message=message, help=(f"write /{group or option.data}",))
            continue
        folder, stem = os.path.split(name)
        home = next(filter(config.files.is_folder, (os.path.join(top, folder) for top in config.folders())), None)
        offered = [one[:-5] for one in config.files.list_folder(home) if one.endswith(".yaml")] if home else []
        if not offered or stem in offered or repository.may_lack(repository.relative(f"{home}/{stem}.yaml")):
            continue
        if not _may_lie_elsewhere(stem, repository):
            near = [option.data.replace(stem, one) for one in nearest_names(stem, offered, cutoff=0.7)]
            evidence = Evidence(f"Hydra needs {name}.yaml for this defaults list", tuple(near))
            yield missing_failure(Argument("", option.data, option.spans), evidence).finding


def _lies_only_above(name: str, config: Workspace, repository: Repository) -> bool:
    """Whether a config in a group names one at the root of Hydra's configs as if it lay beside it."""
    folder = os.path.dirname(repository.relative(config.script))
    homes = {path.removesuffix(f"{name}.yaml") for path in repository.ending_in(f"{name}.yaml")}
    home = max((home for home in homes if f"{folder}/".startswith(home)), key=len, default="")
    # In `data=robots/arm` the group is `data`, so a folder above that is not the root may be the one that counts.
    root = rf"""config_path ?= ?["'](?:[^"']*/)?{re.escape(os.path.basename(home[:-1]))}/?["']"""
    programs = map(repository.text, repository.mentioning("hydra.main", (".py",)) if home != f"{folder}/" else ())
    if not home or not any(re.search(root, text) for text in programs):
        return False
    # A search path may bring the folder above into reach.
    added = rf"\.searchpath|SearchPathPlugin|ConfigStore|(?:--config-dir|-cd)\b.*{re.escape(os.path.basename(folder))}"
    texts = map(repository.text, repository.with_ending((".py", ".md", *SCRIPT_ENDINGS)))
    return "searchpath" not in config.files.text_of(config.script) and not any(re.search(added, one) for one in texts)


def _chosen(item: Value) -> Iterator[tuple[str, Value]]:
    """The group and the name of each config that an item of a defaults list needs."""
    if isinstance(item.data, str):
        yield "", item.but(data=item.data.partition("@")[0])
    for key, choice in entries(item).items():
        *keywords, target = key.split() or [""]
        for option in choice.data if isinstance(choice.data, list) else [choice]:
            if isinstance(option.data, str) and "optional" not in keywords:
                yield target.partition("@")[0], option


def _may_lie_elsewhere(name: str, repository: Repository) -> bool:
    """Whether code may store a config of that name, or Hydra also searches a package that is not at hand."""
    if repository.quotes(name):
        return True
    texts = map(repository.text, repository.mentioning("searchpath", (".yaml", ".py", *SCRIPT_ENDINGS)))
    searched = {path for text in texts for path in re.findall(r"(?:pkg|file)://[./]*([\w./]*\w)", text)}
    folders = (f"/{path.replace('.', '/')}/" for path in searched)
    return any(not any(folder in f"/{path}" for path in repository.paths) for folder in folders)
