"""Settings and values whose names stand nowhere in the project's code.

This needs no parser, so it still works where the program builds its parser in a way that is not followed.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from analyzer.diagnosis.project.vocabulary import Vocabulary
from analyzer.errors import nearest_names
from analyzer.findings import Example, Finding, Location, Rule, Severity, listed
from analyzer.launch.checks.arguments import Argument
from analyzer.launch.checks.branches import words_in_branches
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.settings.hydra.faults import takes_any_keys
from analyzer.settings.tables import load_table
from analyzer.settings.typos import near_misses, suggestions
from analyzer.shell.model import Word
from analyzer.source import Span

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
    " refuses it, or nothing reads it. The same holds for a flag that only another script declares. A config's key is a"
    " warning only if the code reads a name much like it, which the config lacks; one that is merely left over is a"
    " note, if hardly any of the similar configs have it. A value is reported only if the code has nearly that text.",
    fires=Example(_LAUNCH.format("--noise_lmdb"), files=_PROJECT),
    quiet=Example(_LAUNCH.format("--noise_file"), files=_PROJECT),
)

# Where more are absent than one name in so many, a library that is not at hand declares them.
NAMES_FOR_EACH_ABSENT = 5
_FLAGS_FOR_EACH_ABSENT = 3
MOST_ABSENT = 4
_MOST_STALE_SCRIPTS = 20
_LEAST_TELLING_LENGTH = 10
_NEARLY_THE_SAME = 0.92
_KNOWN_PARSERS = str.split("argparse configargparse jsonargparse simple_parsing transformers trl typing")
_DECLARES_FLAGS = r"\.(?:[A-Z]\w*(?:Parser|Arguments|Args)|(?:add|get|parse|default)_\w*(?:args|arguments|parser))$"
_CONFIG_ENDINGS = (".yaml", ".yml", ".toml", ".gin")
# The settings whose values are a user's own words, and no choices.
FREE_TEXT = (
    r"(?i)(?:run|exp\w*|job|project|group|entity|output|save|log\w*|^)[-_.]?(?:name|id)$|^exp|wandb|project|dir|path"
    r"|tag|suffix|prefix|comment|note|desc?$|prompt|token$|token_|column|key|field|user|data|split|subset|vocab|label"
    r"|pretrain|passw|secret|credential"
)


def unmentioned_flags(setup: Setup) -> Iterator[Finding]:
    """Those that no parser has judged: all, unless it is known to refuse what it lacks, and those of other branches."""
    program = setup.program
    if program is None:
        return
    passed = dict(_names(setup.launch.arguments))
    in_branches = _names(words_in_branches(setup.launch.command))
    given = {name: span for name, span in in_branches if name[0] == "-" and not _is_launcher_option(name)} | passed
    known = {*setup.setting_names, *program.own_flags}
    # A library's classes are judged only where the launch is of that library's framework.
    is_judged = program.is_closed and not program.parsed_classes
    unjudged = (name for name in given if not is_judged or name not in passed)
    unknown = [
        name for name in unjudged if name.lstrip("-+").replace("-", "_") not in known and not takes_any_keys(name)
    ]
    vocabulary = Vocabulary.around(setup.launch.workspace)
    if not unknown or not vocabulary.words:
        return
    unmentioned = [name for name in unknown if not vocabulary.has(name)]
    undeclared = _undeclared([name for name in unknown if name not in unmentioned], passed, program, vocabulary)
    absent = (
        _not_a_librarys([*unmentioned, *undeclared], len(given), program, vocabulary)
        or _not_a_librarys(unmentioned, len(given), program, vocabulary)
        or [name for name in (*unmentioned, *undeclared) if _is_misspelt(name, given, program, vocabulary)]
    )
    if nowhere := {name: given[name] for name in absent if name in unmentioned}:
        yield absent_names(nowhere, vocabulary, _declared_flags(program, vocabulary))
    for name in absent:
        if name in undeclared:
            yield _undeclared_flag(name, given[name], program, vocabulary)


def _is_launcher_option(flag: str) -> bool:
    tables = (load_table(f"launch/schemas/{name}.json") for name in ("torchrun", "deepspeed", "accelerate"))
    return any(flag[2:].replace("-", "_") in table.schema("", "launcher") for table in tables)


def _is_misspelt(name: str, given: Collection[str], program: Program, vocabulary: Vocabulary) -> bool:
    """Whatever flags a library adds, none is one typo away from a long flag of the project's."""
    if not name.startswith("--") or len(name) < _LEAST_TELLING_LENGTH:
        return False
    flags = [one for one in _declared_flags(program, vocabulary) if _initials(one) == _initials(name)]
    if name.replace("_", "-") in (one.replace("_", "-") for one in flags):
        return True
    meant = {*near_misses(name, flags), *nearest_names(name, flags, _NEARLY_THE_SAME)}.difference(given)
    return bool(meant) and not vocabulary.may_be_a_librarys(name) and not _is_abbreviation(name, program, vocabulary)


def _initials(flag: str) -> list[str]:
    """Another first letter of a word, or another number, makes another flag."""
    return re.findall(r"(?<=[-_])[a-z]|\d+", flag.lower())


def _not_a_librarys(names: Sequence[str], count: int, program: Program, vocabulary: Vocabulary) -> list[str]:
    """Of the names that the project lacks among `count` that are given, those that nothing else is likely to read."""
    absent = [name for name in names if not is_put_together(name, vocabulary)]
    if program.is_closed:
        absent = [name for name in absent if not vocabulary.may_be_a_librarys(name)]
    if not absent or len(absent) > min(MOST_ABSENT, count / _FLAGS_FOR_EACH_ABSENT):
        return []
    # Where a library reads one of them, it may be a newer release of that library that reads the others.
    if not program.is_closed and (
        any(map(vocabulary.may_be_a_librarys, absent)) or _has_foreign_parser(program.imports, vocabulary)
    ):
        return []
    absent = [name for name in absent if program.is_closed or not _is_in_many_scripts(name, vocabulary)]
    absent = [name for name in absent if name.startswith("--") or not _is_in_config(name, vocabulary)]
    return [name for name in absent if not _is_abbreviation(name, program, vocabulary)]


def _undeclared(names: Sequence[str], passed: Collection[str], program: Program, vocabulary: Vocabulary) -> list[str]:
    """The flags that the code has only as other words, such as a variable's name or another script's flag."""
    flags = [name for name in names if name.startswith("--") and "." not in name]
    if program.is_closed:
        # A word in another branch may be for a command that wraps the launch.
        return [name for name in flags if name in passed or suggestions(name, _declared_flags(program, vocabulary))]
    # A script may hand its flags to another, which it starts.
    if not flags or not program.names.isdisjoint(("subprocess", "system", "execvp")):
        return []
    declared = vocabulary.flags_of(program.path)
    lacking = [name for name in passed if name not in declared]
    if len(lacking) > len(passed) / NAMES_FOR_EACH_ABSENT:
        return []
    return [name for name in flags if name in lacking and not vocabulary.may_make_flag(name, program.path)]


def _declared_flags(program: Program, vocabulary: Vocabulary) -> Collection[str]:
    return program.schema.flags.keys() if program.schema and program.is_closed else vocabulary.flags_of(program.path)


def _undeclared_flag(name: str, span: Span, program: Program, vocabulary: Vocabulary) -> Finding:
    declared = _declared_flags(program, vocabulary)
    return NOT_IN_CODE.finding(
        f"{name} is not among the flags that {os.path.basename(program.path)} declares, so it is refused or ignored",
        [Location(span)],
        [f"did you mean {one}?" for one in suggestions(name, declared)[:1]],
        subject=name.lstrip("-"),
    )


def _has_foreign_parser(imports: Iterable[str], vocabulary: Vocabulary) -> bool:
    """Whether the program takes a parser or a class of arguments from a library whose flags are not known."""
    foreign = (name for name in imports if name.partition(".")[0] not in _KNOWN_PARSERS)
    names = {name.rpartition(".")[2] for name in foreign if re.search(_DECLARES_FLAGS, name)}
    definitions = (f"def {name}" if name.islower() else f"class {name}" for name in names)
    return not all(vocabulary.repository.mentioning(definition, (".py",)) for definition in definitions)


def _names(words: Sequence[Word]) -> Iterator[tuple[str, Span]]:
    """Flags, and overrides such as `model.width=2`."""
    follows_flag = False
    for word in words:
        match = re.match(r"(--|\+{0,2})([A-Za-z][\w.-]*[A-Za-z]\d*)(=|$)", word.text)
        if match and (match[1] == "--" or (match[3] and ("." in match[2] or not follows_flag))):
            yield match[1] + match[2], word.span
        follows_flag = word.text.startswith("-") and "=" not in word.text


def is_put_together(name: str, vocabulary: Vocabulary) -> bool:
    """Whether the code may make it of a prefix and another name, as in `f"--sglang-{option}"`."""
    return re.split(r"[-_]", name.lstrip("-+").rpartition(".")[2])[0] in vocabulary.prefixes


def _is_abbreviation(name: str, program: Program, vocabulary: Vocabulary) -> bool:
    declared = _declared_flags(program, vocabulary)
    return name.startswith("--") and any(one.startswith(name) for one in declared)


def _is_in_many_scripts(name: str, vocabulary: Vocabulary) -> bool:
    """So many would not all have been left behind by a rename: a library that is not at hand takes it."""
    return len(vocabulary.repository.mentioning(name, (".sh",))) > _MOST_STALE_SCRIPTS


def _is_in_config(name: str, vocabulary: Vocabulary) -> bool:
    return bool(vocabulary.repository.mentioning(name.lstrip("+").rpartition(".")[2], _CONFIG_ENDINGS))


def absent_names(absent: Mapping[str, Span], vocabulary: Vocabulary, flags: Collection[str] = ()) -> Finding:
    verb, pronoun = ("stands", "it") if len(absent) == 1 else ("stand", "them")
    near = [
        f"for {name}, did you mean {meant[0]}?"
        for name in absent
        if (meant := vocabulary.meant_by(name, or_plural=True) or suggestions(name, flags))
    ]
    return NOT_IN_CODE.finding(
        f"{listed(absent)} {verb} nowhere in the project's Python, so the program refuses or ignores {pronoun}",
        [Location(span) for span in absent.values()],
        near or [f"use the name that the code has now, or remove {pronoun}"],
        subject=next(iter(absent)).lstrip("-+"),
    )


def misspelt_values(arguments: Iterable[Argument], vocabulary: Vocabulary) -> Iterator[Finding]:
    """A choice such as a model's name that the code lacks, while it has nearly that text in quotes."""
    for argument in arguments:
        name, text, _ = argument
        if not name or not re.fullmatch(r"[A-Za-z][\w-]{4,60}", text) or re.search(FREE_TEXT, name):
            continue
        quoted = [one for one in _spellings(text, vocabulary) if vocabulary.repository.quotes(one)]
        # A module may be named as the value is written, while the table that lists it has the dash.
        is_in_table = vocabulary.has(text) and not vocabulary.has("hydra")
        if quoted and (is_in_table or not vocabulary.names_file(text)):
            yield absent_value(argument, quoted[0])


def _spellings(text: str, vocabulary: Vocabulary) -> list[str]:
    """What a value that the code lacks may have been meant as."""
    if vocabulary.has(text):
        others = {text.replace("-", "_"), text.replace("_", "-")} - {text}
        is_absent = others and not vocabulary.repository.quotes(text)
        listing = (form.format(one) for one in others for form in ("'{}':", '"{}":', "register('{}'", 'register("{}"'))
        is_listed = is_absent and any(vocabulary.repository.mentioning(form, (".py",)) for form in listing)
        return sorted(others) if is_listed and not vocabulary.converts_dashes(text) else []
    meant = vocabulary.meant_by(text) if len(text) > 5 else []
    # The code may well change the case of what it is given.
    is_recased = text.islower() or text.isupper() or {text.lower(), text.upper()} & set(meant)
    return [one for one in meant if not (is_recased and one.lower() == text.lower())]


def absent_value(argument: Argument, meant: str) -> Finding:
    name, text, _ = argument
    return NOT_IN_CODE.finding(
        f"`{text}`, the value of {name}, stands nowhere in the project's Python, while `{meant}` does",
        argument.places,
        [f"did you mean {meant}?"],
        subject=name,
    )
