"""A script's own arguments that go to the wrong variable, or nowhere."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.findings import Example, Finding, Location, Rule, Severity
from analyzer.shell.checks.outline import Assignment, Outline
from analyzer.shell.model import Word

_LAUNCH = "python train.py --output_dir $OUTPUT --learning_rate {}\n"
WRONG_ARGUMENT = Rule(
    "wrong-script-argument",
    Severity.WARNING,
    "A variable reads the wrong argument of the script",
    "A script's arguments start at `$1`, and `$0` is its own path. A number that is used again in a list of arguments"
    " gives two unrelated settings the same value.",
    fires=Example("OUTPUT=$0\nRATE=$1\n" + _LAUNCH.format("$RATE")),
    quiet=Example("OUTPUT=$1\nRATE=$2\n" + _LAUNCH.format("$RATE")),
)
ARGUMENT_IGNORED = Rule(
    "script-argument-ignored",
    Severity.WARNING,
    "The script reads an option, and then passes a fixed value or nothing in its place",
    "Whoever gives the script that option gets the fixed value, and no message.",
    fires=Example("OUTPUT=$1\nLEARNING_RATE=$2\n" + _LAUNCH.format("1e-4")),
    quiet=Example("OUTPUT=$1\nLEARNING_RATE=$2\n" + _LAUNCH.format("$LEARNING_RATE")),
)

_POSITIONAL = r"""["']?\$(?:(\d)|\{(\d\d?)(?::?[-?=][^{}]*)?\})["']?"""
_OWN_PATH_NAMES = r"(?i)script|prog|self|this|^me$|cmd|command|bin|exe|source|name|file$"


def _position(assignment: Assignment) -> int | None:
    """N, where the value is the script's argument `$N`."""
    match = re.fullmatch(_POSITIONAL, assignment.value.text)
    return int(match[1] or match[2]) if match and not assignment.statement.is_in_function else None


def wrong_arguments(outline: Outline) -> Iterator[Finding]:
    numbered = [(one, position) for one in outline.assignments if (position := _position(one)) is not None]
    if len(numbered) < 2 or re.search(r"\bshift\b|\bset +--", outline.text):
        return
    positions = {position for _, position in numbered}
    first_reader: dict[int, Assignment] = {}
    for assignment, position in numbered:
        earlier = first_reader.get(position)
        if position == 0 and assignment.name in outline.reaching and not re.search(_OWN_PATH_NAMES, assignment.name):
            yield WRONG_ARGUMENT.finding(
                f"{assignment.name} gets the script's own path, since $0 is not the first argument",
                [Location(assignment.at.span)],
                ["count the arguments from $1"],
                subject=assignment.name,
            )
        skips_next = position + 1 not in positions and position + 2 in positions
        # Two names for one argument stand next to each other. A mistake comes after later arguments, or skips one.
        is_out_of_order = position < max(first_reader, default=0) or skips_next
        if earlier and is_out_of_order and _are_unrelated(earlier, assignment, outline):
            yield WRONG_ARGUMENT.finding(
                f"{assignment.name} and {earlier.name} both read the script's argument {position}",
                [Location(assignment.at.span), Location(earlier.at.span, "the same argument")],
                [f"give {assignment.name} an argument of its own; if they are to be equal, write ${earlier.name}"],
                subject=assignment.name,
            )
            return
        if not assignment.statement.is_conditional:
            first_reader.setdefault(position, assignment)


def _are_unrelated(first: Assignment, second: Assignment, outline: Outline) -> bool:
    names = {first.name, second.name}
    shared_words = set(first.name.lower().split("_")) & set(second.name.lower().split("_"))
    return not shared_words - {"path", "dir", "size", "num"} and names <= outline.names_used & outline.reaching


def ignored_arguments(outline: Outline, sourced: list[str]) -> Iterator[Finding]:
    """An option that the script parses and never uses, while the launch has a fixed value for the flag of its name."""
    if re.search(r"\$\{!|\bset +-\w*a|allexport", outline.text):
        return
    parsed = {
        one.name.lower(): one
        for one in outline.assignments
        if re.match(r'"?\$\{?(?:[1-9@]|OPTARG)', one.value.text) and one.name not in outline.names_used
        if not any(one.name in text for text in sourced)
    }
    for launch in outline.launches[:1] if parsed else ():
        for name, word, value in _fixed_settings(launch.words):
            if (assignment := parsed.pop(name, None)) and not word.variables and not word.trail:
                yield ARGUMENT_IGNORED.finding(
                    f"the script reads {assignment.name} from its arguments, but the launch always gets {value}",
                    [Location(word.span, "a fixed value"), Location(assignment.at.span, "never reaches the launch")],
                    [f"write ${assignment.name} here, or remove the option"],
                    subject=assignment.name,
                )
    for name, assignment in parsed.items():
        if re.search(r"(?:^|_)(?:args|opts)$", name):
            yield ARGUMENT_IGNORED.finding(
                f"the script reads further arguments into {assignment.name}, and never passes them on",
                [Location(assignment.at.span, "never reaches the launch")],
                [f"add ${assignment.name} to the launch"],
                subject=assignment.name,
            )


def _fixed_settings(words: tuple[Word, ...]) -> Iterator[tuple[str, Word, str]]:
    """The name, the word and the value of each `--name value` and `section.name=value` that is written out."""
    for word, following in zip(words, (*words[1:], None), strict=True):
        key, equals, value = word.text.partition("=")
        name = key.lstrip("-+").rpartition(".")[2].replace("-", "_").lower()
        if equals and word.known:
            yield name, word, value
        elif key.startswith("--") and following and following.known and not following.text.startswith("--"):
            yield name, following, following.text
