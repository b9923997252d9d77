"""References from one entry of a config to another that lead nowhere: OmegaConf's `${a.b}` and HyperPyYAML's `<a>`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from analyzer.diagnosis.project.config import Config
from analyzer.diagnosis.project.siblings import Entry
from analyzer.diagnosis.project.signatures import Signatures
from analyzer.errors import nearest_names
from analyzer.files import SCRIPT_ENDINGS
from analyzer.findings import Finding, Location, Severity
from analyzer.launch.checks.arguments import Argument
from analyzer.repository import FIELD_INDENT
from analyzer.settings.documents import entries
from analyzer.settings.hydra.faults import UNRESOLVED_VALUE
from analyzer.settings.placeholders import may_be_placeholder
from analyzer.source import Span

Keys = tuple[str, ...]


def dangling_references(config: Config, texts: Sequence[Argument]) -> Iterator[Finding]:
    yield from _hyperpyyamls(config, texts)
    references = {
        tuple(path.split(".")): spans[0]
        for _, text, spans in reversed(texts)
        for path in re.findall(r"\$\{([a-z_]\w*(?:\.[A-Za-z_]\w*)*)\}", text)
        if not path.startswith("hydra") and not may_be_placeholder(path)
    }
    vocabulary = config.vocabulary
    if not references or not config.siblings.is_whole or not (vocabulary.has("omegaconf") or vocabulary.has("hydra")):
        return
    own = config.siblings.keys_by_path.get(config.path, frozenset())
    package = _package(own, list(references))
    group = _group(config, own, list(references))
    for keys, span in reversed(references.items()):
        if group and keys in own and not _may_stand_at_root(config, keys, group):
            path = ".".join(keys)
            message = f"`${{{path}}}` is looked up from the top of the whole config, but this file is put under {group}"
            help = [f"write ${{{group}.{path}}}"]
            yield UNRESOLVED_VALUE.finding(message, [Location(span)], help, Severity.WARNING, path)
        if keys in own or (package and keys[: len(package)] == package and keys[len(package) :] in own):
            continue
        # In a part of the whole config that this file is known to fill, only what is merged with it can help.
        is_own_part = keys[: len(package)] == package if package else package is not None and keys[:1] in own
        is_placed = is_own_part and not config.has_absent_base
        holders = [one for one in config.siblings.named(keys[-1]) if not is_placed or _may_be_merged(config, one, keys)]
        if _is_at_hand(config, keys, references):
            # An entry that only repeats the reference is not what it refers to.
            holders = [one for one in holders if one.value != f"${{{'.'.join(keys)}}}"]
        if package == () and not keys[1:]:
            # The file's other references start at its top, so a key inside a section is not the one.
            holders = [one for one in holders if not one.trail]
        if not _may_exist(config, keys, holders):
            yield from _absent(config, keys, span, is_placed)


def _package(own: frozenset[Keys], references: list[Keys]) -> Keys | None:
    """The keys under which the file is put, going by its references to its own entries. None if it has too few."""
    found = Counter(
        keys[:start] for keys in references for start in range(3) if len(keys) - start > 1 and keys[start:] in own
    )
    best = max(found, key=lambda package: (found[package], len(package)), default=None)
    return best if best is not None and found[best] >= 2 else None


def _is_at_hand(config: Config, keys: Keys, references: Iterable[Keys]) -> bool:
    """Whether another reference into the same section leads to an entry, so that the section is not a package's."""
    others = (one for one in references if one != keys and one[:-1] == keys[:-1])
    found = (entry for one in others for entry in config.siblings.named(one[-1]))
    return any(entry.trail == keys[:-1] and entry.value[:1] != "$" for entry in found)


def _group(config: Config, own: frozenset[Keys], references: list[Keys]) -> str:
    """The Hydra group that the file is in, if it refers to its own entries by that folder's name."""
    folders = config.path.split("/")[:-1]
    named = (keys[0] for keys in references if keys[0] in folders and keys[1:] in own and keys[:1] not in own)
    return "" if "@package" in config.source.text else next(named, "")


def _may_stand_at_root(config: Config, keys: Keys, group: str) -> bool:
    """Whether a primary config, another group, the code or a command may put that key there."""
    repository, root = config.repository, f"/{config.path}".rpartition(f"/{group}/")[0]
    for entry in config.siblings.named(keys[-1]):
        text, folder = repository.text(entry.path), f"/{entry.path}".rpartition("/")[0]
        is_at_root = folder == root or "@package" in text or ("searchpath" in text and not folder.startswith(root))
        is_in_group = len(keys) > 1 and f"/{keys[0]}/" in f"{folder}/"
        if is_in_group or (is_at_root and (*entry.trail, entry.key) == keys):
            return True
    dotted = ".".join(keys)
    ways = (f"+{dotted}=", f"cfg.{dotted} =", f"config.{dotted} =", f"@{keys[0]}:", "@_global_", "ConfigStore")
    return any(repository.mentioning(way, (".py", ".yaml", ".md", *SCRIPT_ENDINGS)) for way in ways)


def _may_be_merged(config: Config, entry: Entry, keys: Keys) -> bool:
    """A file of a Hydra group is put under its folder's name. The config's own groups hold alternatives to it."""
    groups = set(entry.path.split("/")[:-1]) - set(config.path.split("/")[:-1])
    is_alternative = not set(config.path.split("/")[:-1]).isdisjoint(keys[:1]) and f"/{keys[0]}/" in f"/{entry.path}"
    is_included = entry.path in config.layers and (not is_alternative or "defaults" in entries(config.document))
    return is_included or not groups.isdisjoint(keys) or "@package" in config.repository.text(entry.path)


def _may_exist(config: Config, keys: Keys, holders: list[Entry]) -> bool:
    section, siblings = keys[-2] if keys[1:] else "", config.siblings
    # The top of a file, or a section with an anchor, may be put anywhere.
    if any(not section or entry.section in (section, "") for entry in holders):
        return True
    if any(entry.value[:1] in ("$", "*", "{") for entry in siblings.named(section)):
        return True
    if siblings.named(keys[-1]) and any("<<" in config.repository.text(one.path) for one in siblings.named(section)):
        return True
    return _is_set_elsewhere(config, keys) or (
        not siblings.named(keys[-1]) and config.vocabulary.may_be_a_librarys(keys[-1])
    )


def _is_set_elsewhere(config: Config, keys: Keys) -> bool:
    """Whether code, a dataclass or a command may set it."""
    repository, key, dotted = config.repository, keys[-1], ".".join(keys[-2:])
    assigned = rf"""(?<![\w{{]){dotted}["'\]]* ?[=:]|\[["']{key}["']\] ="""
    # A field of some class is a key of the section only if the section can be made from a class.
    types = Signatures.of(repository).classes_of_field(keys[-2]) if keys[1:] else ()
    is_typed = not keys[1:] or repository.mentioning("ConfigStore", (".py",)) or any(one[0].isupper() for one in types)
    field = rf"|^{FIELD_INDENT}{key}: " if is_typed else ""
    setting = re.compile(rf"""(?m){assigned}{field}|["']{dotted}["']""")
    # A job file may give it as an override.
    jobs = repository.mentioning(f"{dotted}=", (".yaml",))
    pages = repository.mentioning(key, (".md", *SCRIPT_ENDINGS))
    texts = map(repository.text, (*config.files_with(key.strip("_")), *pages, *jobs))
    return any(setting.search(re.sub(r"(?m)^ +\w+: .*", "", text) if "${" in text else text) for text in texts)


def _absent(config: Config, keys: Keys, span: Span, is_placed: bool) -> Iterator[Finding]:
    section = keys[-2] if keys[1:] else ""
    beside = {key for key, found in config.siblings.by_key.items() if any(one.section == section for one in found)}
    # A section of which no config at hand has a key belongs to a package that is installed.
    if beside or is_placed:
        near = [".".join((*keys[:-1], one)) for one in nearest_names(keys[-1], beside - {keys[-1]}, cutoff=0.75)]
        where = "neither this config nor one that is merged with it" if is_placed else "none of the project's configs"
        path, help = ".".join(keys), [f"did you mean {one}?" for one in near[:1]]
        message = f"`${{{path}}}` refers to a key that {where} has"
        yield UNRESOLVED_VALUE.finding(message, [Location(span)], help, Severity.WARNING, path)


def _hyperpyyamls(config: Config, texts: Sequence[Argument]) -> Iterator[Finding]:
    """A file that another includes gets further keys from that one."""
    own = entries(config.document)
    named = {
        key: spans[0] for _, text, spans in texts if "!ref" in spans[0].text for key in re.findall(r"<(\w+)", text)
    }
    for key, span in named.items():
        if key not in own and not config.users:
            help = [f"did you mean {one}?" for one in nearest_names(key, own, cutoff=0.8)[:1]]
            message = f"`<{key}>` refers to a key that this file lacks, so HyperPyYAML refuses it"
            yield UNRESOLVED_VALUE.finding(message, [Location(span)], help, Severity.WARNING, key)
