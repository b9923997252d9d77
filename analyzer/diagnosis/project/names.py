"""Settings and values whose names stand nowhere in the project's code.

This needs no parser, so it still works where the program builds its parser in a way that is not followed.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from analyzer.diagnosis.project.vocabulary import Vocabulary
from analyzer.findings import Example, Finding, Location, Rule, Severity, listed
from analyzer.launch.checks.arguments import Argument
from analyzer.launch.checks.branches import words_in_branches
from analyzer.planning.setup import Setup
from analyzer.settings.documents import entries
from analyzer.settings.hydra.faults import takes_any_keys
from analyzer.shell.model import Word
from analyzer.source import Span
from analyzer.values import Value

_PROJECT = {
    "train.py": "import fire\n\ndef train(**given):\n"
    "    print(given['data'], given['epochs'], given['width'], given['lr'], given['decay'], given['noise_file'])\n\n"
    "fire.Fire(train)\n"
}
_LAUNCH = "torchrun train.py --data d --epochs 1 --width 2 --lr 0.1 --decay 0 {} n\n"
NOT_IN_CODE = Rule(
    "name-not-in-code",
    Severity.WARNING,
    "A setting's name or value stands nowhere in the project's code",
    "The project's Python has the names of the other settings and lacks this one, as after a rename. So the program"
    " refuses it, or nothing reads it. A config's key is reported only if the code has nearly that name, or if hardly"
    " any of the configs like this one have it. A value is reported only if the code has nearly that text.",
    fires=Example(_LAUNCH.format("--noise_lmdb"), files=_PROJECT),
    quiet=Example(_LAUNCH.format("--noise_file"), files=_PROJECT),
)

# Where more are absent than one name in so many, a library that is not at hand declares them.
_NAMES_FOR_EACH_ABSENT = 5
_MOST_ABSENT = 4
_LEAST_SIMILAR_CONFIGS = 4
_MAX_CONFIGS = 300
_CONFIG_ENDINGS = (".yaml", ".yml", ".json", ".toml", ".gin")
# A mapping with one of these keys is handed to a class, which may be a library's.
_NAMES_CLASS = ("_target_", "_component_", "target", "class_path")
_FREE_TEXT = r"(?i)(?:run|exp\w*|job|project|group|entity|output|save|log\w*|wandb\w*|^)[-_.]?(?:name|id)$|^exp|wandb"
_FREE_TEXT += r"|project|dir|path|tag|suffix|prefix|comment|note|desc?$|prompt|token$|column|key|field|user|data|split"


def unmentioned_flags(setup: Setup) -> Iterator[Finding]:
    """Those that no parser has judged: all, unless it is known to refuse what it lacks, and those of other branches."""
    program = setup.program
    if program is None:
        return
    passed = dict(_names(setup.launch.arguments))
    in_branches = {name: span for name, span in _names(words_in_branches(setup.launch.command)) if name[0] == "-"}
    given = in_branches | passed
    known = {*setup.setting_names, *program.own_flags}
    unjudged = (name for name in given if not program.is_closed or name not in passed)
    unknown = [
        name for name in unjudged if name.lstrip("-+").replace("-", "_") not in known and not takes_any_keys(name)
    ]
    vocabulary = Vocabulary.around(setup.launch.workspace)
    absent = [name for name in unknown if not vocabulary.has(name) and not _is_put_together(name, vocabulary)]
    if not absent or len(absent) > min(_MOST_ABSENT, len(given) / _NAMES_FOR_EACH_ABSENT):
        return
    # Where a library reads one of them, it may be a newer release of that library that reads the others.
    if any(map(vocabulary.may_be_a_librarys, absent)):
        return
    absent = [name for name in absent if name.startswith("--") or not _is_in_config(name, vocabulary)]
    absent = [name for name in absent if not _is_abbreviation(name, vocabulary)]
    if absent:
        yield _finding({name: given[name] for name in absent}, vocabulary)


def _names(words: Sequence[Word]) -> Iterator[tuple[str, Span]]:
    """Flags, and overrides such as `model.width=2`."""
    follows_flag = False
    for word in words:
        match = re.match(r"(--|\+{0,2})([A-Za-z][\w.-]*[A-Za-z]\d*)(=|$)", word.text)
        if match and (match[1] == "--" or (match[3] and ("." in match[2] or not follows_flag))):
            yield match[1] + match[2], word.span
        follows_flag = word.text.startswith("-") and "=" not in word.text


def _is_put_together(name: str, vocabulary: Vocabulary) -> bool:
    """Whether the code may make it of a prefix and another name, as in `f"--sglang-{option}"`."""
    first = re.split(r"[-_.]", name.lstrip("-+"))[0]
    prefixes = (f"--{first}-{{", f"--{first}_{{", f'"{first}_"', f"'{first}_'", f'"--{first}-"', f'prefix="{first}"')
    return any(vocabulary.repository.mentioning(prefix, (".py",)) for prefix in prefixes)


def _is_abbreviation(name: str, vocabulary: Vocabulary) -> bool:
    return name.startswith("--") and bool(vocabulary.repository.mentioning(name, (".py",)))


def _is_in_config(name: str, vocabulary: Vocabulary) -> bool:
    return bool(vocabulary.repository.mentioning(name.lstrip("+").rpartition(".")[2], _CONFIG_ENDINGS))


def _finding(absent: Mapping[str, Span], vocabulary: Vocabulary) -> Finding:
    verb, pronoun = ("stands", "it") if len(absent) == 1 else ("stand", "them")
    near = [f"for {name}, did you mean {meant[0]}?" for name in absent if (meant := vocabulary.meant_by(name))]
    return NOT_IN_CODE.finding(
        f"{listed(absent)} {verb} nowhere in the project's Python, so the program refuses or ignores {pronoun}",
        [Location(span) for span in absent.values()],
        near or [f"use the name that the code has now, or remove {pronoun}"],
        subject=next(iter(absent)).lstrip("-+"),
    )


def unmentioned_keys(document: Value, path: str, vocabulary: Vocabulary) -> Iterator[Finding]:
    """Many configs keep a key that no longer does anything, and nobody minds. So more must speak against a key."""
    text = vocabulary.repository.files.text_of(path)
    absent: dict[str, Span] = {}
    for section in _own_sections(document, vocabulary):
        lacking = [key for key in section if not vocabulary.has(key)]
        for key in lacking if len(lacking) <= max(1, len(section) / _NAMES_FOR_EACH_ABSENT) else ():
            value = section[key]
            is_referred_to = re.search(rf"\$\{{[^}}]*{re.escape(key)}|{re.escape(key)}: *&", text)
            if not re.fullmatch(r"[A-Za-z][\w-]{3,}", key) or isinstance(value.data, dict) or is_referred_to:
                continue
            is_misspelt = any(one not in section and one.islower() for one in vocabulary.meant_by(key))
            if (is_misspelt or _is_odd_one_out(key, section, path, vocabulary)) and not (
                vocabulary.may_be_a_librarys(key) or _is_put_together(key, vocabulary)
            ):
                absent[key] = value.spans[0]
    if 0 < len(absent) <= _MOST_ABSENT:
        yield _finding(absent, vocabulary)


def _own_sections(document: Value, vocabulary: Vocabulary) -> Iterator[Mapping[str, Value]]:
    """The mappings whose keys the project's code is likely to read one by one."""
    section = entries(document)
    if len(section) > 2 and not any(key in section for key in _NAMES_CLASS):
        yield section
    for key, value in section.items():
        is_handed_on = takes_any_keys(key) or re.search("env|hydra|deepspeed", key.lower())
        if not is_handed_on and vocabulary.has(key) and not any(name in section for name in _NAMES_CLASS):
            yield from _own_sections(value, vocabulary)


def _is_odd_one_out(key: str, section: Iterable[str], path: str, vocabulary: Vocabulary) -> bool:
    """Whether several configs have most of the keys beside this one, and hardly any of them has this one."""
    repository = vocabulary.repository
    own, beside = repository.relative(path), {*section} - {key}

    def keys_of_configs() -> dict[str, set[str]]:
        paths = [one for one in repository.paths if one.endswith((".yaml", ".yml"))][:_MAX_CONFIGS]
        return {one: set(re.findall(r"""(?m)^ *["']?([\w-]+)["']?:""", repository.text(one))) for one in paths}

    configs = repository.files.cached(("keys of configs", repository.root), keys_of_configs)
    similar = [keys for other, keys in configs.items() if other != own and len(keys & beside) > len(beside) / 2]
    is_rare = sum(key in keys for keys in similar) <= len(similar) / _NAMES_FOR_EACH_ABSENT
    is_read_by_script = bool(repository.mentioning(key, (".sh", ".slurm", ".sbatch")))
    return len(similar) >= _LEAST_SIMILAR_CONFIGS and is_rare and not is_read_by_script


def misspelt_values(arguments: Iterable[Argument], vocabulary: Vocabulary) -> Iterator[Finding]:
    """A choice such as a model's name that the code lacks, while it has nearly that text in quotes."""
    repository = vocabulary.repository
    for name, text, spans in arguments:
        if not name or not re.fullmatch(r"[A-Za-z][\w-]{5,60}", text) or re.search(_FREE_TEXT, name):
            continue
        # The code may well change the case of what it is given.
        meant = [] if vocabulary.has(text) else vocabulary.meant_by(text)
        is_recased = text.islower() or text.isupper() or {text.lower(), text.upper()} & set(meant)
        meant = [one for one in meant if not (is_recased and one.lower() == text.lower())]
        quoted = [one for one in meant if any(repository.mentioning(f"{mark}{one}{mark}", (".py",)) for mark in "'\"")]
        if not quoted or any(os.path.splitext(os.path.basename(path))[0] == text for path in repository.paths):
            continue
        if not repository.mentioning(f'"{text}"', (".json",)) and not repository.mentioning(
            f"{text}:", _CONFIG_ENDINGS
        ):
            yield NOT_IN_CODE.finding(
                f"`{text}`, the value of {name}, stands nowhere in the project's Python, while `{quoted[0]}` does",
                [Location(span, "set here" if index else "") for index, span in enumerate(spans)],
                [f"did you mean {quoted[0]}?"],
                subject=name,
            )
