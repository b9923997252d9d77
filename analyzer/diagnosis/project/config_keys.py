"""A config's keys that the project's code does not take."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from analyzer.diagnosis.project.config import Config, Section
from analyzer.diagnosis.project.names import MOST_ABSENT, NAMES_FOR_EACH_ABSENT, NOT_IN_CODE, is_put_together
from analyzer.diagnosis.project.signatures import Signatures
from analyzer.errors import nearest_names
from analyzer.files import SCRIPT_ENDINGS
from analyzer.findings import Finding, Location, Severity
from analyzer.settings.documents import entries
from analyzer.settings.hydra.faults import takes_any_keys
from analyzer.settings.rules import SETTING_HAS_NO_EFFECT, UNKNOWN_SETTING

# The key that names a class, and the key under which its arguments stand, if they do not stand beside it.
_ARGUMENTS_OF = {"_target_": "", "_component_": "", "target": "params", "class_path": "init_args"}
_LEAST_PEERS = 4
# Too many names share these for that to mean anything.
_EMPTY_WORDS = frozenset(str.split("use num enable is do n max min per for of to the with path dir type name"))
_CONFIG_VARIABLE = "cfg|conf|args|opt|param|hp"


class _Handed(NamedTuple):
    section: Section
    # What to call it: the arguments under `params` go by the key above that.
    name: str
    # The dotted path of the class or function that it is handed to, if it names one.
    target: str


def unknown_keys(config: Config) -> Iterator[Finding]:
    # HyperPyYAML's keys refer to each other, and go to SpeechBrain under names of the user's choice.
    is_hyperpyyaml = "!ref " in config.source.text
    doubted: list[Finding] = []
    for handed in _handed(config, config.sections[0], "", ""):
        refused = list(_refused_keys(config, handed))
        yield from refused
        if not is_hyperpyyaml:
            keys = [key for key in handed.section.entries if all(one.subject != key for one in refused)]
            doubted += filter(None, (_unread_key(config, handed.section, key) for key in keys))
    # With more of them, a program that is not at hand reads the config.
    if len({one.subject for one in doubted}) <= MOST_ABSENT:
        # Several keys cannot all be meant for one.
        meant = Counter(help for help, _ in {(one.help, one.subject) for one in doubted})
        yield from (one for one in doubted if one.severity is Severity.NOTE or meant[one.help] == 1)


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


def is_used_otherwise(config: Config, section: Section, key: str) -> bool:
    """Whether a config refers to the key, or gives it an anchor."""
    if re.search(rf"{re.escape(key)}: *&", section.entries[key].spans[0].text):
        return True
    referring = re.compile(rf"\$\{{[^{{}}]*(?<!\w){re.escape(key)}(?!\w)")
    # `size: ${size}` in a section refers to the key at the top.
    repeating = rf"(?m)^ +{re.escape(key)}: *\$\{{{re.escape(key)}\}}" if section.trail else "(?!)"
    texts = map(config.repository.text, config.repository.mentioning(key, config.siblings.endings))
    return any(referring.search(re.sub(repeating, "", text)) for text in texts)


def _refused_keys(config: Config, handed: _Handed) -> Iterator[Finding]:
    """For a section that is handed to a class: the one that it names, or the dataclass of the field of its name."""
    section, title, target = handed
    signatures = Signatures.of(config.repository)
    package, name = target.partition(".")[0], target.rpartition(".")[2]
    names = [name] if target else sorted(signatures.classes_of_field(title))
    if not target and not all(map(signatures.is_record, names)):
        return
    taken = {name: keywords for name in names if (keywords := signatures.keywords_of(name, package)) is not None}
    # A class that is named at the top of a config gets that config as a whole.
    if not title or not taken or len(taken) < len(names):
        return
    known = set().union(*taken.values())
    keys = {key for key in section.entries if re.fullmatch(r"[A-Za-z]\w*", key)} - {"defaults", "type"}
    foreign = sorted(keys - known)
    if len(foreign) > MOST_ABSENT or (not target and len(keys & known) < max(2, 2 * len(foreign))):
        return
    owner = max(taken, key=lambda name: (len(taken[name] & keys), -len(taken[name])))
    for key in foreign:
        near = successors(key, known - keys)
        # Some loaders drop a key that the dataclass lacks, and then many configs keep it.
        is_telling = target or near or _is_rare(config, key, title)
        if is_telling and not is_used_otherwise(config, section, key) and not _is_taken_out(config, key, handed):
            help = [f"did you mean {near[0]}?"] if near else []
            message = f"{key} is not a setting of {owner}, which gets the section {title}"
            yield UNKNOWN_SETTING.finding(
                message, [Location(section.entries[key].spans[0])], help, Severity.WARNING, key
            )


def _is_rare(config: Config, key: str, section: str) -> bool:
    with_key, with_section = ({entry.path for entry in config.siblings.named(name)} for name in (key, section))
    return len(with_key) <= max(1, len(with_section) / NAMES_FOR_EACH_ABSENT)


def _is_taken_out(config: Config, key: str, handed: _Handed) -> bool:
    """Whether some code may read or remove the key before the class gets the rest."""
    reading = rf"""(?:pop\(|del \w+\[|del [\w.]+\.)["']?{key}\b|["']{key}["'] (?:not )?in """
    reading += rf"|{re.escape(handed.name)}\.{key}\b"
    if handed.target:
        reading += rf"""|(?:get|getattr|hasattr)\([^()]*["'.]{key}["']|\[["']{key}["']\]|(?:cfg|conf)\w*\.{key}\b"""
    return any(config.has_line(path, key, reading) for path in config.files_with(key))


def _unread_key(config: Config, section: Section, key: str) -> Finding | None:
    if not re.fullmatch(r"[A-Za-z][\w-]{3,}", key) or len(section.entries) < 2:
        return None
    if not config.vocabulary.has(key) and _is_projects_to_read(config, section, key):
        finding = _not_in_code(config, section, key)
    else:
        finding = _in_place_of_another(config, section, key) or _in_wrong_section(config, section, key)
    return None if finding is None or is_used_otherwise(config, section, key) else finding


def _is_projects_to_read(config: Config, section: Section, key: str) -> bool:
    """Whether the project's code has the keys beside this one, and no library may be the one that reads it."""
    vocabulary, own = config.vocabulary, section.entries
    lacking = sum(not vocabulary.has(one) for one in own)
    most_lacking = max(2 if len(own) > 4 else 1, len(own) / NAMES_FOR_EACH_ABSENT)
    if lacking > most_lacking or (len(own) == 2 and section.name and not vocabulary.has(section.name)):
        return False
    return not (key.isupper() or vocabulary.may_be_a_librarys(key) or is_put_together(key, vocabulary))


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
    if misspelt or (renamed and having <= max(1, len(peers) / 2)):
        is_harmless = not misspelt and value.data in (None, "", False, [])
        help = f"did you mean {(misspelt or renamed)[0]}?"
    elif len(peers) >= _LEAST_PEERS and having <= len(peers) / NAMES_FOR_EACH_ABSENT and not entries(value):
        is_harmless, help = True, "use the name that the code has now, or remove it"
    else:
        return None
    if not misspelt and config.repository.mentioning(key, SCRIPT_ENDINGS):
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


def _is_odd_one_out(config: Config, section: Section, key: str) -> bool:
    """Whether there are several similar configs, and hardly any config has the key in this section."""
    others = sum(one.section == section.name and one.path != config.path for one in config.siblings.named(key))
    return len(config.peers(section)) >= _LEAST_PEERS + NAMES_FOR_EACH_ABSENT * others


def _is_read(config: Config, holder: str, key: str) -> bool:
    """Whether code reads the key from a variable whose name matches `holder`."""
    reading = rf"""(?:{holder})\w*["'\]]*(?:\.|\[["']|\.(?:get|pop)\(["']|, ["']){re.escape(key)}\b"""
    return any(config.has_line(path, key, reading) for path in config.files_with(key))


def _in_place_of_another(config: Config, section: Section, key: str) -> Finding | None:
    """The word is known for something else, and nearly all similar configs have a name much like it."""
    if not key.isidentifier() or not _is_odd_one_out(config, section, key):
        return None
    peers = config.peers(section)
    counts = Counter(one for peer in peers for one in peer if one not in section.entries)
    meant = successors(key, [one for one, count in counts.items() if count >= 0.8 * len(peers)])
    holder = f"{_CONFIG_VARIABLE}|{re.escape(section.name or 'cfg')}"
    if not meant or not _is_read(config, holder, meant[0]) or _is_read(config, holder, key):
        return None
    if any(config.has_line(path, key, rf"^    {key}: .*[^,]$|--{key}\b") for path in config.files_with(key)):
        return None
    # A section is often handed to a function as its keywords.
    beside = (
        path
        for path in config.files_with(key)
        if 2 * len(config.code[path] & section.entries.keys()) > len(section.entries)
    )
    if any(config.has_line(path, key, rf"^\s+{key}(?::|=| =|,)|def .*\b{key}\b") for path in beside):
        return None
    message = f"no code reads {key} from a config, and {counts[meant[0]]} similar configs have {meant[0]} in its place"
    place = [Location(section.entries[key].spans[0])]
    return SETTING_HAS_NO_EFFECT.finding(message, place, [f"did you mean {meant[0]}?"], subject=key)


def _in_wrong_section(config: Config, section: Section, key: str) -> Finding | None:
    """Similar configs have the key in another section, and that is where the code reads it."""
    if not section.name or not _is_odd_one_out(config, section, key):
        return None
    alike = {entry.path for peer in config.peers(section) for entry in peer.values()}
    homes = Counter(one.trail for one in config.siblings.named(key) if one.path in alike)
    if len(homes) != 1 or sum(key in one.entries for one in config.sections) > 1:
        return None
    ((home, count),) = homes.items()
    is_read_there = _is_read(config, re.escape(home[-1]) if home else "cfg|config", key)
    if home == section.trail or 2 * count < len(alike) or not is_read_there:
        return None
    if _is_read(config, re.escape(section.name), key):
        return None
    where = f"under {'.'.join(home)}" if home else "at the top"
    message = f"{key} stands under {section.name}, while the code reads it {where}, as {count} similar configs have it"
    place = [Location(section.entries[key].spans[0])]
    return SETTING_HAS_NO_EFFECT.finding(message, place, ["move it there"], subject=key)


def successors(key: str, names: Collection[str], cutoff: float = 0.5) -> list[str]:
    """The names that the key may have become: with words added or dropped, or with some of several words changed."""
    words = _words(key)

    def is_alike(name: str) -> bool:
        other = _words(name)
        least_shared = 1 if words <= other or other <= words else 2
        shared = words & other
        return len(shared - _EMPTY_WORDS) >= least_shared and 2 * len(shared) >= max(len(words), len(other))

    others = [name for name in names if name.replace("-", "_") != key.replace("-", "_")]
    return nearest_names(key, filter(is_alike, others), cutoff) or nearest_names(key, others, cutoff=0.87)


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") for word in re.split("[-_]", name.lower())}
