"""JSON in an argument, or in a config that the script writes, that no parser would accept."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator

from analyzer.findings import Example, Failure, Location, Rule, Severity
from analyzer.launch.checks.arguments import Argument, named_values
from analyzer.shell.model import Command
from analyzer.source import HOLE

_RAY = (
    'ray job submit --runtime-env-json \'{"env_vars": {"A": "1"%s "B": "2"}}\' -- python train.py --lr 1 --epochs 1\n'
)
BAD_JSON = Rule(
    "malformed-json",
    Severity.ERROR,
    "An argument, or a config that the script writes, is not valid JSON",
    "Typically a comma is missing, or bash has taken the inner quotes away. It is an error for Ray's"
    " `--runtime-env-json`. Elsewhere it is a warning, since the program may read the text more leniently.",
    fires=Example(_RAY % ""),
    quiet=Example(_RAY % ","),
)
_SIGNATURES = ("JSONDecodeError", "Expecting ',' delimiter", "Expecting property name")


def malformed_json(command: Command) -> Iterator[Failure]:
    own = list(named_values(command.words))
    for wrapper in command.wrappers:
        for argument in named_values(wrapper.options):
            if argument.name.endswith("-json") and (error := _parse_error(argument.text)):
                yield _failure(argument, error, is_strict=wrapper.name == "ray job submit")
    for argument in own:
        if argument.name and _is_broken_object(argument) and (error := _parse_error(argument.text)):
            yield _failure(argument, error, is_strict=False)
    # Lightning reads this file itself, as strict JSON, before DeepSpeed sees it.
    if config := command.environment.get("PL_DEEPSPEED_CONFIG_PATH"):
        own.append(Argument("PL_DEEPSPEED_CONFIG_PATH", config.text, (config.span, *config.trail)))
    yield from _written_configs(command, own)


def _parse_error(text: str) -> json.JSONDecodeError | None:
    """None also where an unknown part may be what makes the text valid."""
    if not text.lstrip().startswith("{"):
        return None
    # An unknown part is taken for a number, which fits as a value and inside a string.
    try:
        json.loads(text.replace(HOLE, "1"))
    except json.JSONDecodeError as error:
        around = text[: error.pos].rstrip()[-1:] + text[error.pos : error.pos + 1]
        return None if HOLE in around else error
    except (RecursionError, ValueError):
        return None
    return None


def _is_broken_object(argument: Argument) -> bool:
    """Whether it was written as JSON, and is not Python, YAML or Hydra's syntax, which programs also take."""
    text, span = argument.text, argument.spans[0]
    if re.match(r'\s*\{\s*"', text):
        is_comma_lost = re.search(r'["\d}\]el]\s+"[^"\n]*"\s*:', text)
        return bool(is_comma_lost) or (text.count("{") != text.count("}") and HOLE not in text)
    # Bash removes the quotes of {"a": 1}, unless others stand around it. Hydra wants the keys bare anyway.
    is_flag = f"--{argument.name}" in span.text
    written = span.text[span.column - 1 :]
    return is_flag and bool(re.match(r'(?:--[\w-]+=)?"?\{\s*"\w+"\s*:', written))


def _failure(argument: Argument, error: json.JSONDecodeError, is_strict: bool) -> Failure:
    before = argument.text[: error.pos].replace(HOLE, "…").split()[-2:]
    cause = f"{error.msg[0].lower()}{error.msg[1:]} after `{' '.join(before)[-40:]}`"
    has_quotes = '"' in argument.text
    finding = BAD_JSON.finding(
        f"the value of {argument.name} is not valid JSON: {cause if has_quotes else 'bash removes its quotes'}",
        [Location(span, "set here" if index else "") for index, span in enumerate(argument.spans)],
        ["look for a missing comma, quote or bracket" if has_quotes else "put single quotes around the whole value"],
        Severity.ERROR if is_strict else Severity.WARNING,
        argument.name,
    )
    return Failure(finding, _SIGNATURES, certain=is_strict)


def _written_configs(command: Command, arguments: list[Argument]) -> Iterator[Failure]:
    workspace = command.workspace
    for argument in arguments if workspace.written else ():
        source = workspace.written.get(os.path.normpath(os.path.join(workspace.cwd, argument.text)))
        error = _parse_error(source.text) if source and argument.text.endswith(".json") else None
        # DeepSpeed reads its config as Hjson, which needs no commas, and has a check of its own.
        if source and error and error.msg != "Extra data" and not re.search("deepspeed|^ds", argument.name):
            position, cause = _fault(error)
            finding = BAD_JSON.finding(
                f"the script writes {argument.text.replace(HOLE, '…')}, which is not valid JSON: {cause}",
                [Location(source.span(position, position + 1)), Location(argument.spans[0], "read here")],
                ["look for a missing or extra comma, a comment, or an empty variable"],
                Severity.WARNING,
                argument.name,
            )
            yield Failure(finding, _SIGNATURES, certain=False)


def _fault(error: json.JSONDecodeError) -> tuple[int, str]:
    """Where the text is wrong, and how. The parser notices a trailing comma only at the bracket after it."""
    before = error.doc[: error.pos].rstrip()
    if before.endswith(",") and error.doc.startswith(("}", "]"), error.pos):
        return len(before) - 1, "a comma follows the last item"
    return error.pos, error.msg.lower()
