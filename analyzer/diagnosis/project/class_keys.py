"""A config's keys against the class that each of its sections is handed to."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from analyzer.diagnosis.project.config import Config, Section
from analyzer.diagnosis.project.names import MOST_ABSENT, NAMES_FOR_EACH_ABSENT
from analyzer.diagnosis.project.renames import successors
from analyzer.diagnosis.project.signatures import Signatures
from analyzer.findings import Finding, Location, Severity
from analyzer.settings.documents import entries
from analyzer.settings.hydra.faults import takes_any_keys
from analyzer.settings.rules import UNKNOWN_SETTING

# The key that names a class, and the key under which its arguments stand, if they do not stand beside it.
_ARGUMENTS_OF = {"_target_": "", "_component_": "", "target": "params", "class_path": "init_args"}
# So many of a section's keys must be a class's fields for that alone to say that the class gets the section.
_LEAST_FITTING = 3
_FIELDS_FOR_EACH_KEY = 3


class _Handed(NamedTuple):
    section: Section
    # What to call it: the arguments under `params` go by the key above that.
    name: str
    # The dotted path of the class or function that it is handed to, if it names one.
    target: str


def refused_keys(config: Config) -> Iterator[Finding]:
    signatures = Signatures.of(config.repository)
    for handed in _handed(config, config.sections[0], "", ""):
        if handed.target:
            # A class that is named at the top of a config gets that config as a whole.
            if handed.name:
                yield from _refused_by_class(config, handed, {handed.target.rpartition(".")[2]})
        elif any(signatures.keywords_of(name) for name in signatures.classes_of_field(handed.name)):
            yield from _refused_by_class(config, handed, signatures.classes_of_field(handed.name))
        elif receivers := _receivers(config, handed):
            yield from _refused_by_class(config, handed._replace(target=f".{min(receivers)}"), receivers)
        else:
            yield from _refused_by_fitting_class(config, handed)


def read_sections(config: Config) -> list[Section]:
    """Those whose keys are settings, and not names of the user's choice."""
    return [one.section for one in _handed(config, config.sections[0], "", "")]


def _handed(config: Config, section: Section, name: str, target: str) -> Iterator[_Handed]:
    own = section.entries
    naming = next((key for key in _ARGUMENTS_OF if key in own and "." in str(own[key])), None)
    inner, named = (_ARGUMENTS_OF[naming], str(own[naming])) if naming else ("", "")
    if tag := re.search(r": +!(?:new|name):([\w.]+)", section.value.spans[0].text if name else ""):
        named = tag[1]
    if not inner:
        yield _Handed(section, name, named or target)
    for child in (one for one in config.sections if one.trail and one.trail[:-1] == section.trail):
        if child.name == inner:
            yield from _handed(config, child, name, named)
        elif not takes_any_keys(child.name) and not re.search("env|hydra|deepspeed", child.name.lower()):
            # A plain mapping among a class's arguments is that class's to read.
            yield from (one for one in _handed(config, child, child.name, "") if one.target or not (named or target))


def _receivers(config: Config, handed: _Handed) -> set[str]:
    """What the code unpacks the section into, as in `Encoder(**cfg.encoder)`, if that takes most of its keys."""
    name, keys = re.escape(handed.name), _keys(handed.section)
    call = rf"""\*\*(?:[\w.\[\]"']*[."'])?{name}["'\]]*,?\s*\)"""
    texts = (text for text in map(config.repository.text, config.files_with(handed.name)) if re.search(call, text))
    # A call whose callee is not plain to see has an empty name, which no class has.
    callees = (re.search(r"(\w*)\([^()]*$|$", part[-500:]) for text in texts for part in re.split(call, text)[:-1])
    names = {one[1] or "" for one in callees if one}
    # Such a model drops what it lacks, which is mostly harmless.
    if any(map(Signatures.of(config.repository).is_pydantics, names)):
        return set()
    known = set().union(*_keywords(config, handed._replace(target="."), names).values())
    fitting = [key for key in keys if key in known or _renamed_to(key, known - keys)]
    return names if keys & known and 3 * len(fitting) >= 2 * len(keys) else set()


def _keywords(config: Config, handed: _Handed, names: set[str]) -> dict[str, set[str]]:
    """By class. Empty if any of them may take other keywords."""
    signatures, package = Signatures.of(config.repository), handed.target.partition(".")[0]
    if not handed.target and not all(map(signatures.is_record, names)):
        return {}
    taken = {name: found for name in sorted(names) if (found := signatures.keywords_of(name, package)) is not None}
    return taken if len(taken) == len(names) else {}


def _keys(section: Section) -> set[str]:
    return {key for key in section.entries if re.fullmatch(r"[A-Za-z]\w*|_[a-z]\w*[a-z]", key)} - {"defaults", "type"}


def _refused_by_class(config: Config, handed: _Handed, names: set[str]) -> Iterator[Finding]:
    """`names` are the class that the section names, or those that a dataclass's field of its name may hold."""
    section, _, target = handed
    taken, keys = _keywords(config, handed, names), _keys(section)
    known = set().union(*taken.values())
    foreign = sorted(keys - known)
    renamed = [key for key in foreign if _renamed_to(key, known - keys)]
    is_fitting = len(keys & known) >= max(2, 2 * (len(foreign) - len(renamed)))
    is_strict = bool(taken and foreign and not target) and _is_loaded_strictly(config, section)
    is_plausible = target or is_fitting or is_strict
    if not taken or len(foreign) > MOST_ABSENT or not is_plausible:
        return
    owner = max(taken, key=lambda name: (len(taken[name] & keys), -len(taken[name])))
    for key in foreign:
        # Some loaders drop a key that the dataclass lacks, and then many configs keep it.
        is_rare = _is_rare(config, section, key, is_strict)
        is_telling = target or (is_strict and is_rare) or (_is_on(section, key) and (key in renamed or is_rare))
        if is_telling and not _may_be_read(config, handed, key):
            yield _finding(handed, key, owner, [f"did you mean {one}?" for one in _renamed_to(key, known - keys)[:1]])


def _is_loaded_strictly(config: Config, section: Section) -> bool:
    """Whether the mapping that holds the section is itself a class's, and the loader refuses what a class lacks."""
    signatures = Signatures.of(config.repository)
    outer = next(_keys(one) for one in config.sections if one.trail == section.trail[:-1])
    fields = (signatures.keywords_of(name) or () for name in signatures.classes_fitting(outer))
    is_held = any(section.name in one and len(outer.intersection(one)) >= max(2, 0.8 * len(outer)) for one in fields)
    return is_held and config.is_loaded_strictly


def _refused_by_fitting_class(config: Config, handed: _Handed) -> Iterator[Finding]:
    """Only its fields tie the class to the section, so a key is reported only where it is plain what was meant."""
    section, signatures = handed.section, Signatures.of(config.repository)
    keys = {key for key in _keys(section) if not entries(section.entries[key])}
    taken = _keywords(config, handed, signatures.classes_fitting(keys)) if len(keys) > _LEAST_FITTING else {}
    known = set().union(*taken.values())
    foreign = sorted(keys - known)
    if len(keys & known) < max(_LEAST_FITTING, 2 * len(foreign)) or len(foreign) > MOST_ABSENT:
        return
    owner = min(taken, key=lambda name: len(taken[name]))
    # A class with many fields has a few of any small section's keys by chance.
    if handed.name and len(taken[owner]) > _FIELDS_FOR_EACH_KEY * len(keys):
        return
    for key in (key for key in foreign if _is_on(section, key)):
        if holders := signatures.classes_declaring(key):
            homes = [field for field in sorted(known) if not holders.isdisjoint(signatures.classes_of_field(field))]
            help = [f"it is a setting of the section {home}" for home in homes if len(homes) == 1]
        elif config.repository.quotes(key):
            # A loader may map the name to a field by hand.
            continue
        else:
            help = [f"did you mean {one}?" for one in _renamed_to(key, known - section.entries.keys())[:1]]
        if help and not config.vocabulary.may_be_a_librarys(key) and not _may_be_read(config, handed, key):
            yield _finding(handed, key, owner, help)


def _renamed_to(key: str, fields: set[str]) -> list[str]:
    """Among one class's few fields, one changed word says enough: `easy_border` is now `easy_threshold`."""
    words = key.split("_")
    alike = (one for one in sorted(fields) if len(words) > 1 and one.count("_") == key.count("_"))
    changed = [one for one in alike if sum(old != new for old, new in zip(words, one.split("_"), strict=True)) == 1]
    return successors(key, fields) or (changed if len(changed) == 1 else [])


def _finding(handed: _Handed, key: str, owner: str, help: list[str]) -> Finding:
    part = f"the section {handed.name}" if handed.name else "this config"
    place = Location(handed.section.entries[key].spans[0])
    message = f"{key} is not a setting of {owner}, which gets {part}"
    return UNKNOWN_SETTING.finding(message, [place], help, Severity.WARNING, key)


def _is_on(section: Section, key: str) -> bool:
    """Nothing is lost where a loader drops a key that is switched off."""
    return section.entries[key].data is not None and section.entries[key].data is not False


def _is_rare(config: Config, section: Section, key: str, is_strict: bool) -> bool:
    # A key that has moved is common in its new section.
    with_key = {entry.path for entry in config.siblings.named(key) if entry.section == section.name or not is_strict}
    with_section = {entry.path for entry in config.siblings.named(section.name)}
    in_peers = sum(key in peer for peer in config.peers(section))
    return len(with_key) <= max(1, len(with_section) / NAMES_FOR_EACH_ABSENT) and in_peers <= MOST_ABSENT


def _may_be_read(config: Config, handed: _Handed, key: str) -> bool:
    """Whether another config or some code may read the key, or remove it before the class gets the rest."""
    reading = rf"""(?:(?:get|pop|getattr|hasattr)\([^()]*|\[)["']{key}["']|["']{key}["'] (?:not )?in """
    # The class of a field gets the section whole, so `cfg.key` is a key of another section.
    is_field = not handed.target and Signatures.of(config.repository).classes_of_field(handed.name)
    holders = re.escape(handed.name or "args") + ("" if is_field else r"|(?:cfg|conf)\w*")
    reading += rf"|(?:del [\w.]+|(?<!--)(?:{holders}))\.{key}\b|--{key}\b(?!\.)"
    is_in_code = any(config.has_line(path, key, reading) for path in config.files_with(key.strip("_")))
    return is_in_code or config.refers_to(handed.section, key)
