"""Keys that the project's code reads with no default, and that a config lacks."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from analyzer.diagnosis.project.config import Config, Section
from analyzer.diagnosis.project.readers import Readers, ReadingFile
from analyzer.diagnosis.project.reads import Names, Read
from analyzer.errors import nearest_names
from analyzer.files import SCRIPT_ENDINGS, stem_of
from analyzer.findings import Finding, Location, Severity, listed
from analyzer.repository import FIELD_INDENT
from analyzer.settings.rules import MISSING_SETTING
from analyzer.source import Span

_MAX_FILES = 6
_LEAST_PEERS = 3
_CLASS_KEYS = {"_target_", "_component_", "class_path", "()"}
_LENIENT_DICT = (
    r"def __missing__|__getattr__ = \w+\.get\b|def __getattr__.*\n.*return self\.get\("
    r"|(?:from|import) (?:addict|dotmap)|\bDefaultMunch\b"
)
_TABLE_OF_DEFAULTS = r"(?i)default\w{0,40}(?:: [^=\n]{1,60})? = (?:\{|dict\()"
_OTHER_WORK = r"demo|infer|eval|(?<![a-z])test|sampl|generat|predict|serv"
_PARSERS_WITH_DEFAULTS = ("HfArgumentParser", "TrlParser", "TrainingArguments", "training_args")
# A config that lacks more is meant for another program, or is only a part of what the program gets.
_MOST_MISSING = 4


class _Missing(NamedTuple):
    section: Section
    read: Read


def missing_keys(config: Config) -> Iterator[Finding]:
    readers = Readers(config)
    found: dict[Names, _Missing] = {}
    for path in () if config.has_absent_base else islice(_files_to_read(config, readers), _MAX_FILES):
        for missing in _lacking(config, readers.file(path)):
            section, read = missing
            if _is_for_this_config(config, readers, missing) and not _may_do_without(config, section, read.key, path):
                found.setdefault((*section.trail, read.key), missing)
    if 0 < len(found) <= _MOST_MISSING and not _gives_none_for_any_key(config):
        yield _finding(config, found)


def _gives_none_for_any_key(config: Config) -> bool:
    """Whether the project has a kind of dict that does not fail for a key that it lacks."""
    repository = config.repository
    signs = ("__missing__", "__getattr__", "addict", "dotmap", "DefaultMunch")
    paths = {path for sign in signs for path in repository.mentioning(sign, (".py",))}
    return any(re.search(_LENIENT_DICT, repository.text(path)) for path in paths)


def _files_to_read(config: Config, readers: Readers) -> Iterator[str]:
    """The programs that are named, and the readers of the keys that similar configs have and this one lacks."""
    seen = dict.fromkeys(readers.named or filter(None, [readers.main]))
    yield from list(seen)
    for section in config.sections:
        for key in dict.fromkeys(key for peer in config.peers(section) for key in peer if key not in section.entries):
            if _is_layered(config, section, key):
                continue
            strict = rf"""\w\.{key}\b(?!\()|\[["']{key}["']\]"""
            paths = (path for path in readers.ranked if key in config.code[path] and path not in seen)
            is_certain = _is_in_nearly_all(config, section, key)
            meant = (
                path
                for path in paths
                if (is_certain or readers.is_meant(path, key)) and config.has_line(path, key, strict)
            )
            for path in islice(meant, 2):
                if _may_do_without(config, section, key, path):
                    break
                seen[path] = None
                yield path


def _lacking(config: Config, file: ReadingFile) -> Iterator[_Missing]:
    for holder, reads in file.by_holder.items():
        section = file.section(holder)
        if section and not _is_built(config, section):
            absent = (read for read in reads[::-1] if read.key not in section.entries and file.is_sure(read))
            lacking = {read.key: read for read in absent if not _is_layered(config, section, read.key)}
            had = {read.key for read in reads} & section.entries.keys()
            if len(lacking) <= (len(had) if holder.names[-1] == section.name else len(had) // 2):
                yield from (_Missing(section, read) for read in lacking.values() if _fits(section, read))


def _fits(section: Section, read: Read) -> bool:
    """A variable such as `cfg` may hold another part of the config in each function."""
    beside = [one for one in read.function.reads if one.holder == read.holder]
    had = {one.key for one in beside} & section.entries.keys()
    lacking = {one.key for one in beside if one.is_strict and not one.conditions} - had
    is_plain_variable = len(read.holder) == 1 and read.holder[0] != section.name
    return not is_plain_variable or len(had) >= 2 * len(lacking)


def _is_built(config: Config, section: Section) -> bool:
    """Whether it is among a class's arguments. The code then reads the object, which has defaults of its own."""
    around = (one for one in config.sections if one.trail == section.trail[: len(one.trail)])
    return any(one.entries.keys() & _CLASS_KEYS or re.search(r": +!\w", one.value.spans[0].text) for one in around)


def _is_layered(config: Config, section: Section, key: str) -> bool:
    """Whether a config that is merged with this one may have the key. The top of a file may be put anywhere."""
    placed = (one for one in config.siblings.named(key) if not section.name or one.section in (section.name, ""))
    is_group = key in config.included_by(config.path)
    return is_group or any(one.path in config.layers for one in placed)


def _is_usual(config: Config, section: Section, key: str) -> bool:
    peers = config.peers(section)
    having = sum(key in peer for peer in peers)
    return having >= _LEAST_PEERS and having >= 0.85 * len(peers) and key in peers[0]


def _is_in_nearly_all(config: Config, section: Section, key: str) -> bool:
    peers = config.peers(section)
    return len(peers) >= 15 and sum(key in peer for peer in peers) >= 0.95 * len(peers)


def _is_for_this_config(config: Config, readers: Readers, missing: _Missing) -> bool:
    """Whether there is ground to think that the file with the read is run with this config."""
    section, read = missing
    path = config.repository.relative(read.function.code.source.path)
    if readers.named and path not in readers.named and "__main__" in read.function.code.source.text:
        return False
    if path in readers.named:
        return all(read.key in config.code[other] for other in readers.named)
    if re.search(_OTHER_WORK, os.path.basename(config.path)):
        return False
    if readers.belongs_to_others(read):
        return False
    if _is_in_nearly_all(config, section, read.key):
        return True
    if not readers.is_meant(path, read.key):
        return False
    # A key that no other file reads ties the config to this function.
    had = {one.key for one in read.function.reads if one.holder == read.holder} & section.entries.keys()
    is_tied = path == readers.main or any(readers.sole_reader(key) == path for key in had)
    return _is_usual(config, section, read.key) or (is_tied and any(read.key in peer for peer in config.peers(section)))


def _may_do_without(config: Config, section: Section, key: str, reader: str) -> bool:
    """Whether code may allow for the key's absence, assign it or have a default for it, or a command may give it."""
    if not re.fullmatch(r"[A-Za-z]\w*", key) or not config.code[reader].isdisjoint(_PARSERS_WITH_DEFAULTS):
        return True
    quoted, name = rf"""["']{key}["']""", re.escape(section.name or "cfg")
    lenient = rf"(?:get|pop)\({quoted}|hasattr\([^()]*{quoted}|getattr\([^()]*{quoted},|{quoted} (?:not )?in "
    holder = rf"""(?:(?i:cfg|conf|arg|opt|param|hp|setting)|\b_*C\b|\b{name}\b)[\w.\[\]'"]*"""
    supplied = [
        rf"^\s*[\w., ]*{holder}(?:\.{key}|\[{quoted}\])(?:, [\w., ]+)? *=[^=]",
        rf"(?:setdefault|setattr|update)\(.*\b{key}\b",
        rf"""["']--{key.replace("_", "[-_]")}["']|^{FIELD_INDENT}{key} ?:.*=.*[^,]$|def {key}\(self\)""",
        rf"^(?=.*\b{name}\b).*(?:{lenient})" if section.name else "(?!)",
    ]
    default = rf"""{quoted}:|^{FIELD_INDENT}{key} ?= ?|self\.{key}\b[^=(]* = (?!.*[.\["']{key})"""
    for path in config.files_with(key):
        if not _is_other_program(config, path, reader):
            forms = [*supplied, default] if _holds_defaults(config, path) else supplied
            pattern = "|".join([*forms, lenient] if path == reader else forms)
            if any(config.has_line(path, word, pattern) for word in {key, key.replace("_", "-")}):
                return True
    return _may_be_given_by_command(config, key)


def _may_be_given_by_command(config: Config, key: str) -> bool:
    """The command may stand in the config's own comments, or in a script or a page that names the config."""
    naming = config.repository.mentioning(stem_of(config.path), (*SCRIPT_ENDINGS, ".md"))
    texts = (config.source.text, *map(config.repository.text, naming))
    return any(key in text and re.search(rf"""--{key}\b|[\s.+'"]{key}=""", text) for text in texts)


def _holds_defaults(config: Config, path: str) -> bool:
    is_named_so = re.search("conf|arg|opt|param|setting|default", os.path.basename(path))
    return bool(is_named_so or re.search(_TABLE_OF_DEFAULTS, config.repository.text(path)))


def _is_other_program(config: Config, path: str, reader: str) -> bool:
    are_programs = all(
        "main" in config.code[one] and "__main__" in config.repository.text(one) for one in (path, reader)
    )
    return path != reader and are_programs and not config.has_line(reader, os.path.basename(path)[:-3], "import")


def _finding(config: Config, found: dict[Names, _Missing]) -> Finding:
    """One for them all, since a config that has fallen behind the code is one cause."""
    names = [".".join(keys) for keys in found]
    readers = list(dict.fromkeys(os.path.basename(read.function.code.source.path) for _, read in found.values()))
    verb, pronoun = ("is", "it") if len(names) == 1 else ("are", "them")
    reading = f"{readers[0]} reads" if len(readers) == 1 else "the code reads"
    lacking: dict[Span, list[str]] = {}
    for section, read in found.values():
        lacking.setdefault(section.value.spans[0], []).append(read.key)
    places = [Location(span, f"no {listed(keys, 'or')} here") for span, keys in lacking.items()]
    places += (Location(read.function.code.span(read.node), "read here") for _, read in found.values())
    message = f"{listed(names)} {verb} missing, and {reading} {pronoun} with no default"
    help = [_advice(config, section, read.key) for section, read in found.values()]
    return MISSING_SETTING.finding(message, places, help, Severity.WARNING, names[0])


def _advice(config: Config, section: Section, key: str) -> str:
    if former := nearest_names(key, [one for one in section.entries if not config.vocabulary.has(one)]):
        return f"rename {former[0]} to {key}"
    model = next((peer[key] for peer in config.peers(section) if key in peer), None)
    return f"add {key}, as {model.path} does" if model else f"add {key}"
