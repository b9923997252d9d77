"""A config's keys that the project's code does not take."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from analyzer.diagnosis.project.class_keys import read_sections, refused_keys
from analyzer.diagnosis.project.config import Config, Section
from analyzer.diagnosis.project.names import MOST_ABSENT, NAMES_FOR_EACH_ABSENT, NOT_IN_CODE, is_put_together
from analyzer.diagnosis.project.renames import successors
from analyzer.files import SCRIPT_ENDINGS
from analyzer.findings import Finding, Location, Severity
from analyzer.settings.documents import entries

_LEAST_PEERS = 4
_CONFIG_VARIABLE = "cfg|conf|args|opt|param|hp"


def unknown_keys(config: Config) -> Iterator[Finding]:
    yield from (refused := list(refused_keys(config)))
    # HyperPyYAML's keys refer to each other, and go to SpeechBrain under names of the user's choice.
    if "!ref " in config.source.text:
        return
    known = {one.subject for one in refused}
    keys = ((one, key) for one in read_sections(config) for key in _unread(config, one) if key not in known)
    doubted = list(filter(None, (_not_in_code(config, section, key) for section, key in keys)))
    # With more of them, a program that is not at hand reads the config.
    if len({one.subject for one in doubted}) <= MOST_ABSENT:
        # Several keys cannot all be meant for one.
        meant = Counter(help for help, _ in {(one.help, one.subject) for one in doubted})
        yield from (one for one in doubted if one.severity is Severity.NOTE or meant[one.help] == 1)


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
    elif len(peers) >= _LEAST_PEERS and having <= len(peers) / NAMES_FOR_EACH_ABSENT and not entries(value):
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
