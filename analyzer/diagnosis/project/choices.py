"""Names, such as a model's or a dataset's, that the code which reads the setting has no case for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from analyzer.diagnosis.project.vocabulary import Vocabulary
from analyzer.errors import nearest_names
from analyzer.files import Workspace
from analyzer.findings import Finding, Location, Severity, listed
from analyzer.launch.checks.arguments import Argument
from analyzer.python.program import Program
from analyzer.settings.placeholders import may_be_placeholder
from analyzer.settings.rules import INVALID_VALUE
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.probing import Refusal

# A setting that more files read is no choice among a few names.
_MOST_FILES = 8
_NO_CHOICE = (
    r"(?i)(?:run|exp\w*|job|project|output|save|log\w*)_?(?:name|id)$|wandb|dir$|path$|file$|report_to"
    r"|token$|api_?key|passw|secret"
)
_OUTCOMES = {"SystemExit": "exits", "": "silently takes a default in its place"}
_LISTED_TEXTS = r"""[\[(]((?:\s*(?:"[^"]*"|'[^']*'|None),?)+)\s*[\])]"""


def refused_values(
    arguments: Iterable[Argument], workspace: Workspace, program: Program | None = None
) -> Iterator[Finding]:
    """A nested key's name is dotted. Without a program, as for a config alone, any of the project's files counts."""
    vocabulary = Vocabulary.around(workspace)
    by_key: dict[str, list[Argument]] = {}
    for argument in arguments:
        by_key.setdefault(argument.name.replace("-", "_"), []).append(argument)
    for key, (argument, *further) in by_key.items():
        # A setting with several words is a list, and not a name.
        if further or not _may_be_choice(key, argument.text):
            continue
        if program and key not in program.own_flags and (choices := _declared_choices(argument, program, vocabulary)):
            yield unlisted_value(argument, choices, f"--{argument.name}")
            continue
        refusal = _refusal(Value(argument.text, Origin.DECLARED, argument.spans, key), workspace, program)
        if refusal and not _is_converted(key, vocabulary):
            yield _refused(argument, refusal, vocabulary)


def _is_converted(key: str, vocabulary: Vocabulary) -> bool:
    """Whether the code gets another thing than the text, such as an enum's member, from the flag's or field's type.

    It may also respell the setting in one place, as in `args.name = args.name.lower()`, and look it up in another.
    """
    name, repository = key.rpartition(".")[2], vocabulary.repository
    flag = rf"""["']--{name.replace("_", "[-_]")}["'],(?:(?!add_argument)[^)]){{0,200}}?(?:type=(?!str\b)|action=)"""
    field = rf"\n +{name}: (?:Optional\[)?(?!Optional|Literal|Any|Union)[A-Z]"
    respelt = rf"""\.{name} = .*\.{name}\b *[^\s#,]"""
    paths = (path for path, words in vocabulary.words_by_file.items() if name in words)
    return any(re.search(f"{flag}|{field}|{respelt}", repository.text(path)) for path in paths)


def _may_be_choice(key: str, text: str) -> bool:
    is_name = re.fullmatch(r"[A-Za-z][\w.-]{1,60}", text) and text.lower() not in ("true", "false", "none", "null")
    return bool(key and is_name) and not re.search(_NO_CHOICE, key) and not may_be_placeholder(text)


def _declared_choices(argument: Argument, program: Program, vocabulary: Vocabulary) -> list[str]:
    """For a parser that was not reached, and a value that the code lacks. None unless every declaration lists some."""
    flag, repository = f"--{argument.name}", vocabulary.repository
    if program.is_closed or flag not in argument.spans[0].text or vocabulary.has(argument.text):
        return []
    paths = repository.mentioning(flag, (".py",))
    declaration = rf"""(?s)add_argument\(\s*["']{re.escape(flag)}["'](.*?)(?=add_argument|\Z)"""
    rests = (rest for path in paths for rest in re.findall(declaration, repository.text(path)))
    lists = [re.search(rf"choices={_LISTED_TEXTS}\s*[,)]", rest) for rest in rests]
    choices = [name for one in lists if one for name in re.findall(r"""["']([^"']*)["']""", one[1])]
    # `type=str.lower` comes before the choices.
    if not choices or not all(lists) or argument.text.lower() in map(str.lower, choices):
        return []
    return [] if vocabulary.imported_by(program.path).isdisjoint(paths) else list(dict.fromkeys(choices))


def _refusal(value: Value, workspace: Workspace, program: Program | None) -> Refusal | None:
    """Many launches give the same value, so it is first tried without their other settings, and that is kept."""
    vocabulary = Vocabulary.around(workspace)
    home = program.path if program else os.path.dirname(value.spans[0].path)
    key = ("refusal", value.key, value.data, home, os.path.splitext(value.spans[0].path)[1])

    def first_try() -> tuple[list[str], Refusal | None]:
        paths = _readers(value, vocabulary, program)
        return paths, _try(value, paths, workspace, None)

    paths, refusal = workspace.files.cached(key, first_try)
    return _try(value, paths, workspace, program.settings if program else {}) if refusal else None


def _readers(value: Value, vocabulary: Vocabulary, program: Program | None) -> list[str]:
    """The files on which the value is worth trying."""
    repository, text, name = vocabulary.repository, str(value.data), value.key.rpartition(".")[2]
    naming = [path for path, words in vocabulary.words_by_file.items() if name in words]
    # A file that has both the setting and this text most likely takes it, and that spares nearly all the work.
    quoted = {f"{mark}{one}{mark}" for mark in "'\"" for one in (text, text.lower())}
    if not naming or any(one in repository.text(path) for path in naming for one in quoted):
        return []
    # A config's keys are read by many classes, of which the launch uses few.
    is_in_config = value.spans[0].path.endswith((".yaml", ".yml", ".json", ".toml"))
    if is_in_config and (vocabulary.has(text) or vocabulary.repository.quotes(text)):
        return []
    if program:
        naming = [path for path in naming if path in vocabulary.imported_by(program.path)]
    else:
        # A repository may hold many projects. The config's own is the nearest that knows the setting.
        home = repository.relative(value.spans[0].path)
        nearness = {path: len(os.path.commonpath([path, home])) for path in naming}
        nearest = max(nearness.values())
        naming = [path for path in naming if nearness[path] == nearest]
    from analyzer.python.probing import reading_lines

    readers = [path for path in naming if reading_lines(repository.text(path), value.key)]
    return [os.path.relpath(repository.absolute(path)) for path in readers if len(readers) <= _MOST_FILES]


def _try(value: Value, paths: list[str], workspace: Workspace, settings: Mapping[str, Value] | None) -> Refusal | None:
    if not paths:
        return None
    from analyzer.python.probing import probe

    refusals = []
    for outcome in (one for path in paths for one in probe(workspace, path, value, settings)):
        if outcome.refusal:
            refusals.append(outcome.refusal)
        elif outcome.may_take:
            return None
    may_register = Vocabulary.around(workspace).may_register
    return next((one for one in refusals if not one.rests_on_registry or not may_register(str(value.data))), None)


def unlisted_value(argument: Argument, choices: list[str], spelling: str) -> Finding:
    name, text, _ = argument
    help = [f"did you mean {one}?" for one in nearest_names(text, choices)[:1]]
    message = f"{spelling} takes {listed(choices, 'or')}, not `{text}`"
    return INVALID_VALUE.finding(message, argument.places, help, Severity.WARNING, name)


def _refused(argument: Argument, refusal: Refusal, vocabulary: Vocabulary) -> Finding:
    name, text, _ = argument
    code = vocabulary.repository.files.text_of(refusal.span.path)
    names = vocabulary.words if refusal.rests_on_registry else set(re.findall(r"""["']([\w.-]+)["']""", code))
    near = nearest_names(text, (one for one in names if one[:2].lower() == text[:2].lower() and one != text), 0.7)
    how = _OUTCOMES.get(refusal.exception, f"raises {refusal.exception}")
    return INVALID_VALUE.finding(
        f"{name} is `{text}`, for which {os.path.basename(refusal.span.path)} has no case: it {how}",
        [*argument.places, Location(refusal.span, "looked up here")],
        [f"did you mean {one}?" for one in near[:1]],
        Severity.WARNING,
        name,
    )
