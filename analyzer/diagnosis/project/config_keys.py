"""A config's keys that the project's code does not take."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from analyzer.diagnosis.project.names import MOST_ABSENT, NAMES_FOR_EACH_ABSENT, absent_names, is_put_together
from analyzer.diagnosis.project.siblings import Siblings
from analyzer.diagnosis.project.signatures import Signatures
from analyzer.diagnosis.project.vocabulary import Vocabulary
from analyzer.errors import nearest_names
from analyzer.findings import Finding, Location, Severity
from analyzer.repository import Repository
from analyzer.settings.documents import entries
from analyzer.settings.hydra.faults import takes_any_keys
from analyzer.settings.rules import UNKNOWN_SETTING
from analyzer.source import Span
from analyzer.values import Value

# The key that names a class, and the key under which its arguments stand, if they do not stand beside it.
_ARGUMENTS_OF = {"_target_": "", "_component_": "", "target": "params", "class_path": "init_args"}
_LEAST_SIMILAR_CONFIGS = 4
_MAX_SECTIONS = 60


class _Section(NamedTuple):
    name: str
    entries: Mapping[str, Value]
    # The dotted path of the class or function that it is handed to, if it names one.
    target: str = ""


def unknown_keys(document: Value, path: str, vocabulary: Vocabulary) -> Iterator[Finding]:
    repository = vocabulary.repository
    if not vocabulary.words:
        return
    # HyperPyYAML's keys refer to each other, and go to SpeechBrain under names of the user's choice.
    is_hyperpyyaml = "!ref " in repository.files.text_of(path)
    absent: dict[str, Span] = {}
    for section in list(_sections(document))[:_MAX_SECTIONS]:
        refused = list(_refused_keys(section, repository))
        yield from refused
        if not section.target and not is_hyperpyyaml:
            keys = (
                key for key in _unread_keys(section, path, vocabulary) if all(one.subject != key for one in refused)
            )
            absent |= {key: section.entries[key].spans[0] for key in keys}
    if 0 < len(absent) <= MOST_ABSENT:
        yield absent_names(absent, vocabulary)


def _sections(value: Value, name: str = "", target: str = "") -> Iterator[_Section]:
    own = entries(value)
    naming = next((key for key in _ARGUMENTS_OF if key in own and "." in str(own[key])), None)
    inner, named = (_ARGUMENTS_OF[naming], str(own[naming])) if naming else ("", "")
    if own and not inner:
        yield _Section(name, own, named or target)
    for key, item in own.items():
        if inner and key == inner:
            yield from _sections(item, name, named)
        elif not takes_any_keys(key) and not re.search("env|hydra|deepspeed", key.lower()):
            found = _sections(item, key)
            # A plain mapping among a class's arguments is that class's to read.
            yield from (one for one in found if one.target or not (named or target))


def _is_used_otherwise(key: str, value: Value, repository: Repository) -> bool:
    """Whether a config refers to the key, or gives it an anchor."""
    if re.search(rf"{re.escape(key)}: *&", value.spans[0].text):
        return True
    referring = re.compile(rf"\$\{{[^{{}}]*(?<!\w){re.escape(key)}(?!\w)")
    return any(referring.search(repository.text(path)) for path in repository.mentioning(key, (".yaml", ".yml")))


def _refused_keys(section: _Section, repository: Repository) -> Iterator[Finding]:
    """For a section that is handed to a class: the one that it names, or the dataclass of the field of its name."""
    signatures = Signatures.of(repository)
    package, name = section.target.partition(".")[0], section.target.rpartition(".")[2]
    names = [name] if section.target else sorted(signatures.classes_of_field(section.name))
    if not section.target and not all(map(signatures.is_record, names)):
        return
    taken = {name: keywords for name in names if (keywords := signatures.keywords_of(name, package)) is not None}
    # A class that is named at the top of a config gets that config as a whole.
    if not section.name or not taken or len(taken) < len(names):
        return
    known = set().union(*taken.values())
    keys = {key for key in section.entries if re.fullmatch(r"[A-Za-z]\w*", key)} - {"defaults", "type"}
    foreign = sorted(keys - known)
    if len(foreign) > MOST_ABSENT or (not section.target and len(keys & known) < max(2, 2 * len(foreign))):
        return
    owner = max(taken, key=lambda name: (len(taken[name] & keys), -len(taken[name])))
    for key in foreign:
        value, near = section.entries[key], nearest_names(key, known - keys, cutoff=0.75)
        # Some loaders drop a key that the dataclass lacks, and then many configs keep it.
        is_telling = section.target or near or _is_rare(key, section.name, repository)
        if (
            is_telling
            and not _is_used_otherwise(key, value, repository)
            and not _is_taken_out(key, section, repository)
        ):
            help = [f"did you mean {near[0]}?"] if near else []
            message = f"{key} is not a setting of {owner}, which gets the section {section.name}"
            yield UNKNOWN_SETTING.finding(message, [Location(value.spans[0])], help, Severity.WARNING, key)


def _is_rare(key: str, section: str, repository: Repository) -> bool:
    siblings = Siblings.of(repository)
    with_key = {entry.path for entry in siblings.named(key)}
    return len(with_key) <= max(1, len({entry.path for entry in siblings.named(section)}) / NAMES_FOR_EACH_ABSENT)


def _is_taken_out(key: str, section: _Section, repository: Repository) -> bool:
    """Whether some code may read or remove the key before the class gets the rest."""
    reading = rf"""(?:pop\(|del \w+\[|del [\w.]+\.)["']?{key}\b|["']{key}["'] (?:not )?in """
    reading += rf"|{re.escape(section.name)}\.{key}\b"
    if section.target:
        reading += rf"""|(?:get|getattr|hasattr)\([^()]*["'.]{key}["']|\[["']{key}["']\]|(?:cfg|conf)\w*\.{key}\b"""
    return any(re.search(reading, repository.text(path)) for path in repository.mentioning(key, (".py",)))


def _unread_keys(section: _Section, path: str, vocabulary: Vocabulary) -> Iterator[str]:
    """Many configs keep a key that no longer does anything, and nobody minds. So more must speak against a key."""
    own = section.entries
    lacking = [key for key in own if not vocabulary.has(key)]
    is_read = len(own) > 1 and (not section.name or vocabulary.has(section.name) or len(own) > 2)
    for key in lacking if is_read and len(lacking) <= max(1, len(own) / NAMES_FOR_EACH_ABSENT) else ():
        if not re.fullmatch(r"[A-Za-z][\w-]{3,}", key) or key.isupper():
            continue
        is_misspelt = any(one not in own and one.islower() for one in vocabulary.meant_by(key, or_plural=True))
        is_stale = not isinstance(own[key].data, dict) and _is_odd_one_out(key, section, path, vocabulary.repository)
        if (is_misspelt or is_stale) and not (
            _is_used_otherwise(key, own[key], vocabulary.repository)
            or vocabulary.may_be_a_librarys(key)
            or is_put_together(key, vocabulary)
        ):
            yield key


def _is_odd_one_out(key: str, section: _Section, path: str, repository: Repository) -> bool:
    """Whether several configs have most of the keys beside this one, and hardly any of them has this one."""
    siblings, beside = Siblings.of(repository), {*section.entries} - {key}
    shared = Counter(other for name in beside for other in {entry.path for entry in siblings.named(name)})
    similar = {other for other, count in shared.items() if count > len(beside) / 2} - {repository.relative(path)}
    having = similar & {entry.path for entry in siblings.named(key)}
    if len(beside) < 2 or len(similar) < _LEAST_SIMILAR_CONFIGS or len(having) > len(similar) / NAMES_FOR_EACH_ABSENT:
        return False
    return not repository.mentioning(key, (".sh", ".slurm", ".sbatch"))
