"""A script's own arguments and settings that go to the wrong variable, or nowhere."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.findings import Example, Finding, Location, Rule, Severity, listed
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
_LORA = 'LORA_ARGS="--lora_rank 8 --lora_alpha 16"\npython train.py --learning_rate 1e-4'
VARIABLE_NEVER_PASSED = Rule(
    "variable-never-passed",
    Severity.WARNING,
    "A variable holds a setting, but never reaches the program",
    "The script assigns it and neither uses nor exports it, so the run takes the setting's default.",
    fires=Example(_LORA + "\n"),
    quiet=Example(_LORA + " $LORA_ARGS\n"),
)

MAX_IDLE_VARIABLES = 200
_POSITIONAL = r"""["']?\$(?:(\d)|\{(\d\d?)(?::?[-?=][^{}]*)?\})["']?"""
_OWN_PATH_NAMES = r"(?i)script|prog|self|this|^me$|cmd|command|bin|exe|source|name|file$"


def _position(assignment: Assignment) -> int | None:
    """N, where the value is the script's argument `$N`."""
    match = re.fullmatch(_POSITIONAL, assignment.value.text)
    return int(match[1] or match[2]) if match and not assignment.statement.is_in_function else None


def _default(assignment: Assignment) -> str:
    return re.sub(r"""^["']?\$\{?\d+:?[-?=]?|[}"']""", "", assignment.value.text)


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
        has_other_default = earlier and _default(earlier) != _default(assignment)
        if earlier and (is_out_of_order or has_other_default) and _are_unrelated(earlier, assignment, outline):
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


def ignored_settings(outline: Outline, sourced: list[str]) -> Iterator[Finding]:
    """The script's arguments and variables that are meant for the launch, and that nothing uses."""
    idle = [
        one
        for one in outline.assignments
        if one.name not in outline.names_used and not any(one.name in text for text in sourced)
    ]
    if not idle or re.search(r"\$\{!|\bset +-\w*a|allexport", outline.text):
        return
    launches = outline.launches[:1]
    fixed = {name: (word, value) for one in launches for name, word, value in _fixed_settings(one.words)}
    for one in {one.name: one for one in idle[:MAX_IDLE_VARIABLES]}.values():
        word, value = fixed.get(one.name.lower(), (None, ""))
        if word and _is_argument(one) and not word.variables and not word.trail:
            yield ARGUMENT_IGNORED.finding(
                f"the script reads {one.name} from its arguments, but the launch always gets {value}",
                [Location(word.span, "a fixed value"), Location(one.at.span, "never reaches the launch")],
                [f"write ${one.name} here, or remove the option"],
                subject=one.name,
            )
        elif not _is_mentioned(one.name, outline) or _holds_further_arguments(one):
            yield from _never_passed(one, outline)


def _is_mentioned(name: str, outline: Outline) -> bool:
    """A use that is commented out shows that the variable is left out on purpose."""
    return bool(re.search(rf"\b{name}\b(?!\+?=)", outline.text) or re.search(rf"\$\{{?{name}\b", outline.code.text))


def _is_argument(assignment: Assignment) -> bool:
    return bool(re.match(r'"?\$\{?(?:[1-9@]|OPTARG)', assignment.value.text))


def _holds_further_arguments(assignment: Assignment) -> bool:
    return _is_argument(assignment) and bool(re.search(r"(?i)(?:^|_)(?:args|opts)$", assignment.name))


def _never_passed(variable: Assignment, outline: Outline) -> Iterator[Finding]:
    name, launch = variable.name, outline.launch_statements[-1]
    places = [Location(variable.at.span, "never reaches the launch")]
    advice = [f"add ${name} to the launch, or remove it"]
    if _holds_further_arguments(variable):
        message = f"the script reads further arguments into {name}, and never passes them on"
        yield ARGUMENT_IGNORED.finding(message, places, advice, subject=name)
    elif re.match(r"""["'(][\s\\]*--\w""", variable.value.text) and variable.at.start < launch.start:
        flags = re.findall(r"(?<![\w-])--\w[\w.-]*", outline.text[variable.value.start : variable.value.end])
        passed = " ".join(outline.text[at.start : at.end] for at in outline.reaching_code)
        # Scripts keep single flags and other values for the same flags at hand, to be switched in by an edit.
        is_spare = len(flags) < 2 and not variable.statement.is_conditional
        # These are left over from another launcher.
        is_spare |= not {"--nproc_per_node", "--nnodes"}.isdisjoint(flags)
        if not is_spare and not any(flag in passed for flag in flags):
            message = f"{name} is never used, so the launch does not get {listed(flags, most=4)}"
            yield VARIABLE_NEVER_PASSED.finding(
                message, [*places, Location(launch.span, "the launch")], advice, subject=name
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
