"""A config's keys that the project's code does not take."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from analyzer.diagnosis.project.class_keys import read_sections, refused_keys
from analyzer.diagnosis.project.config import Config, Section
from analyzer.diagnosis.project.names import MOST_ABSENT, NAMES_FOR_EACH_ABSENT, NOT_IN_CODE, is_put_together
from analyzer.diagnosis.project.renames import successors
from analyzer.diagnosis.project.signatures import Signatures
from analyzer.errors import nearest_names
from analyzer.files import SCRIPT_ENDINGS
from analyzer.findings import Finding, Location, Severity
from analyzer.settings.documents import entries
from analyzer.settings.rules import UNKNOWN_SETTING

_LEAST_PEERS = 4
_LEAST_FIELDS = 4
_FIELDS_FOR_EACH_STALE = 10
_CONFIG_VARIABLE = "cfg|conf|args|opt|param|hp"


def unknown_keys(config: Config) -> Iterator[Finding]:
    yield from (refused := list(refused_keys(config)))
    # HyperPyYAML's keys refer to each other, and go to SpeechBrain under names of the user's choice.
    if "!ref " in config.source.text:
        return
    known = {one.subject for one in refused}
    sections = read_sections(config)
    found = (one for section in sections for one in (*_undeclared(config, section), *_passed_over(config, section)))
    yield from (stale := {one.locations: one for one in found if one.subject not in known}).values()
    known |= {one.subject for one in stale.values()}
    keys = ((one, key) for one in sections for key in _unread(config, one) if key not in known)
    doubted = list(filter(None, (_not_in_code(config, section, key) for section, key in keys)))
    # With more of them, a program that is not at hand reads the config.
    if len({one.subject for one in doubted}) <= MOST_ABSENT:
        # Several keys cannot all be meant for one.
        meant = Counter(help for help, _ in {(one.help, one.subject) for one in doubted})
        yield from (one for one in doubted if one.severity is Severity.NOTE or meant[one.help] == 1)


def _undeclared(config: Config, section: Section) -> Iterator[Finding]:
    """A flat config may be spread over several classes, as HfArgumentParser does it, and each key needs a field."""
    vocabulary, signatures = config.vocabulary, Signatures.of(config.repository)
    own = {key: key.replace("-", "_") for key in section.entries}
    foreign = [key for key in own if not signatures.classes_declaring(own[key])]
    if section.trail or not foreign or len(own) - len(foreign) < _LEAST_FIELDS or not config.is_loaded_strictly:
        return
    peers = config.peers(section)
    rare = [key for key in foreign if sum(key in peer for peer in peers) <= len(peers) / NAMES_FOR_EACH_ABSENT]
    # If the project declares all the usual keys, no library's class has a share in the config.
    stale = [key for key in foreign if rare == foreign or not vocabulary.may_be_a_librarys(key)]
    if len(peers) < _LEAST_PEERS or len(stale) * _FIELDS_FOR_EACH_STALE > len(own):
        return
    for key in (key for key in stale if key in rare):
        is_plain = re.fullmatch(r"[a-z][\w-]+", key) and not entries(section.entries[key])
        if is_plain and not config.repository.quotes(own[key]) and not config.refers_to(section, key):
            message = f"{key} is a field of none of the project's classes, and its loader refuses such a key"
            near = successors(key, {one for peer in peers for one in peer} - own.keys())
            help = f"did you mean {near[0]}?" if near else "use the name that the code has now, or remove it"
            place = Location(section.entries[key].spans[0])
            yield UNKNOWN_SETTING.finding(message, [place], [help], Severity.WARNING, key)


def _passed_over(config: Config, section: Section) -> Iterator[Finding]:
    """A key that nothing reads, while the inherited config or the code has one much like it in this very section.

    That the word occurs somewhere in the code, or is some library's setting, then says little.
    """
    own, holders = section.entries, config.siblings.sections.get(section.trail, {})
    most = 1 + len(holders) / NAMES_FOR_EACH_ABSENT
    rare = [key for key in own if sum(key in one for one in holders.values()) <= most]
    unread = [key for key in rare if re.fullmatch(r"[a-z]\w{3,}", key) and not _may_be_read(config, key)]
    # The top of a config is often handed to a library whole.
    unread = [key for key in unread if section.name or not config.vocabulary.may_be_a_librarys(key)]
    if not unread or len(unread) > max(1, len(own) / 3):
        return
    inherited = {key for path in config.bases for key in holders.get(path, ())}
    reading = rf"""\.{re.escape(section.name)}\.(\w+)\b(?!\()|["']{re.escape(section.name)}["']\]\[["'](\w+)"""
    texts = map(config.repository.text, config.files_with(section.name) if section.name else ())
    read = {first or second for text in texts for first, second in re.findall(reading, text)}
    for key in (key for key in unread if key not in inherited and own[key].data not in (None, "", [])):
        # One word is part of too many names.
        meant = [one for one in successors(key, inherited - own.keys()) if "_" in one]
        meant += nearest_names(key, (read | inherited) - own.keys(), cutoff=0.85)
        if meant and _may_be_read(config, meant[0]) and not config.refers_to(section, key):
            message = f"nothing in the project's Python reads {key}, so the program refuses or ignores it"
            help = [f"did you mean {meant[0]}?"]
            yield NOT_IN_CODE.finding(message, [Location(own[key].spans[0])], help, subject=key)


def _may_be_read(config: Config, key: str) -> bool:
    """Whether it stands in the code as an attribute, a text, a flag, a field or a parameter."""
    reading = rf"""^[^#]*(?:[."'-]{key}\b|def .*\b{key}\b)|^\s*{key}(?:[:,=]| =|$)"""
    return any(config.has_line(path, key, reading) for path in config.files_with(key))


def _unread(config: Config, section: Section) -> list[str]:
    """The keys that the project's code lacks while it has those beside them, and that no library may read."""
    vocabulary, own = config.vocabulary, section.entries
    lacking = [key for key in own if not vocabulary.has(key)]
    most_lacking = max(2 if len(own) > 4 else 1, len(own) / NAMES_FOR_EACH_ABSENT)
    is_too_small = len(own) < 2 or (len(own) == 2 and section.name and not vocabulary.has(section.name))
    if len(lacking) > most_lacking or is_too_small:
        return []
    names = (key for key in lacking if re.fullmatch(r"[A-Za-z][\w-]{3,}", key) and not key.isupper())
    return [key for key in names if not vocabulary.may_be_a_librarys(key) and not is_put_together(key, vocabulary)]


def _not_in_code(config: Config, section: Section, key: str) -> Finding | None:
    """Many configs keep a key that no longer does anything, and nobody minds, so that is a note at most.

    It is a warning where the value is plainly meant for another key, which is then left at its default.
    """
    vocabulary, value, peers = config.vocabulary, section.entries[key], config.peers(section)
    # Some loaders take the keys out of their sections, whose names are then free.
    if entries(value):
        return None
    having = sum(key in peer for peer in peers)
    misspelt = [
        one
        for one in vocabulary.meant_by(key, or_plural=True)
        if one not in section.entries and one.islower() and len(key) > 5
    ]
    in_peers = {one for peer in peers for one in peer if one not in section.entries and vocabulary.has(one)}
    renamed = successors(key, in_peers) or successors(key, _read_beside(config, section), cutoff=0.75)
    # One word is part of too many names.
    renamed = [one for one in renamed if re.search("[-_]", one)]
    if misspelt or (renamed and having <= max(1, len(peers) / 2)):
        is_harmless = not misspelt and value.data in (None, "", False, [])
        help = f"did you mean {(misspelt or renamed)[0]}?"
    elif len(peers) >= _LEAST_PEERS and having <= len(peers) / NAMES_FOR_EACH_ABSENT:
        is_harmless, help = True, "use the name that the code has now, or remove it"
    else:
        return None
    if config.refers_to(section, key) or (not misspelt and config.repository.mentioning(key, SCRIPT_ENDINGS)):
        return None
    message = f"{key} stands nowhere in the project's Python, so the program refuses or ignores it"
    severity = Severity.NOTE if is_harmless else Severity.WARNING
    return NOT_IN_CODE.finding(message, [Location(value.spans[0])], [help], severity, key)


def _read_beside(config: Config, section: Section) -> set[str]:
    """What the file with most of the section's keys reads or declares, and the config lacks."""
    keys = {key.replace("-", "_") for key in section.entries}
    path = max(config.code, key=lambda path: len(config.code[path] & keys), default=None)
    if path is None or 2 * len(config.code[path] & keys) <= len(keys):
        return set()
    naming = r"""(?m)^    (\w+): |(?:\[|get\(|argument\()["']-*(\w+)["']"""
    naming += rf"|(?:{_CONFIG_VARIABLE})[\w.]*\.(\w+)\b(?!\()"
    own = {key.replace("-", "_") for one in config.sections for key in one.entries}
    return {name for found in re.findall(naming, config.repository.text(path)) for name in found if name} - own
