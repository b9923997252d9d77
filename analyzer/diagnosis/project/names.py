"""Settings and values whose names stand nowhere in the project's code.

This needs no parser, so it still works where the program builds its parser in a way that is not followed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from analyzer.diagnosis.project.vocabulary import Vocabulary
from analyzer.findings import Example, Finding, Location, Rule, Severity, listed
from analyzer.launch.checks.arguments import Argument
from analyzer.launch.checks.branches import words_in_branches
from analyzer.planning.setup import Setup
from analyzer.settings.hydra.faults import takes_any_keys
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
    " refuses it, or nothing reads it. A config's key is reported only if the code has nearly that name, or if hardly"
    " any of the configs like this one have it. A value is reported only if the code has nearly that text.",
    fires=Example(_LAUNCH.format("--noise_lmdb"), files=_PROJECT),
    quiet=Example(_LAUNCH.format("--noise_file"), files=_PROJECT),
)

# Where more are absent than one name in so many, a library that is not at hand declares them.
NAMES_FOR_EACH_ABSENT = 5
MOST_ABSENT = 4
_KNOWN_PARSERS = str.split("argparse configargparse jsonargparse simple_parsing transformers trl typing")
_DECLARES_FLAGS = r"\.(?:[A-Z]\w*(?:Parser|Arguments|Args)|(?:add|get|parse|default)_\w*(?:args|arguments|parser))$"
_CONFIG_ENDINGS = (".yaml", ".yml", ".toml", ".gin")
# The settings whose values are a user's own words, and no choices.
FREE_TEXT = (
    r"(?i)(?:run|exp\w*|job|project|group|entity|output|save|log\w*|^)[-_.]?(?:name|id)$|^exp|wandb|project|dir|path"
    r"|tag|suffix|prefix|comment|note|desc?$|prompt|token$|token_|column|key|field|user|data|split|subset|vocab|label"
    r"|pretrain"
)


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
    if not unknown or not vocabulary.words:
        return
    absent = [name for name in unknown if not vocabulary.has(name) and not is_put_together(name, vocabulary)]
    if not absent or len(absent) > min(MOST_ABSENT, len(given) / NAMES_FOR_EACH_ABSENT):
        return
    # Where a library reads one of them, it may be a newer release of that library that reads the others.
    if any(map(vocabulary.may_be_a_librarys, absent)) or _has_foreign_parser(program.imports, vocabulary):
        return
    absent = [name for name in absent if name.startswith("--") or not _is_in_config(name, vocabulary)]
    absent = [name for name in absent if not _is_abbreviation(name, vocabulary)]
    if absent:
        yield absent_names({name: given[name] for name in absent}, vocabulary)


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
    return re.split(r"[-_.]", name.lstrip("-+"))[0] in vocabulary.prefixes


def _is_abbreviation(name: str, vocabulary: Vocabulary) -> bool:
    return name.startswith("--") and bool(vocabulary.repository.mentioning(name, (".py",)))


def _is_in_config(name: str, vocabulary: Vocabulary) -> bool:
    return bool(vocabulary.repository.mentioning(name.lstrip("+").rpartition(".")[2], _CONFIG_ENDINGS))


def absent_names(absent: Mapping[str, Span], vocabulary: Vocabulary) -> Finding:
    verb, pronoun = ("stands", "it") if len(absent) == 1 else ("stand", "them")
    near = [
        f"for {name}, did you mean {meant[0]}?"
        for name in absent
        if (meant := vocabulary.meant_by(name, or_plural=True))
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
        quoted = [one for one in _spellings(text, vocabulary) if vocabulary.is_quoted(one)]
        # A module may be named as the value is written, while the table that lists it has the dash.
        is_in_table = vocabulary.has(text) and not vocabulary.has("hydra")
        if quoted and (is_in_table or not vocabulary.names_file(text)):
            yield absent_value(argument, quoted[0])


def _spellings(text: str, vocabulary: Vocabulary) -> list[str]:
    """What a value that the code lacks may have been meant as."""
    if vocabulary.has(text):
        others = {text.replace("-", "_"), text.replace("_", "-")} - {text}
        is_absent = others and not vocabulary.is_quoted(text)
        listing = (form.format(one) for one in others for form in ("'{}':", '"{}":', "register('{}'", 'register("{}"'))
        is_listed = is_absent and any(vocabulary.repository.mentioning(form, (".py",)) for form in listing)
        return sorted(others) if is_listed and not vocabulary.converts_dashes(text) else []
    meant = vocabulary.meant_by(text) if len(text) > 5 else []
    # The code may well change the case of what it is given.
    is_recased = text.islower() or text.isupper() or {text.lower(), text.upper()} & set(meant)
    return [one for one in meant if not (is_recased and one.lower() == text.lower())]


def absent_value(argument: Argument, meant: str) -> Finding:
    name, text, spans = argument
    return NOT_IN_CODE.finding(
        f"`{text}`, the value of {name}, stands nowhere in the project's Python, while `{meant}` does",
        [Location(span, "set here" if index else "") for index, span in enumerate(spans)],
        [f"did you mean {meant}?"],
        subject=name,
    )
