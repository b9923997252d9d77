"""Lines that look like assignments, and do something else."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from analyzer.findings import Example, Finding, Rule, Severity
from analyzer.shell.checks.outline import Outline, Slip, names_training
from analyzer.shell.programs import is_launcher
from analyzer.shell.syntax.nodes import Simple
from analyzer.shell.text import Stretch

_LAUNCH = "\ntorchrun --nproc_per_node 2 train.py\n"
FAILED_ASSIGNMENT = Rule(
    "failed-assignment",
    Severity.WARNING,
    "An assignment does not give a launch the value that it names",
    "An assignment is one word: it has no blank around its `=` or in an unquoted value, and no dollar sign before its"
    " name. `export` takes every word after it for a variable, and runs no command. `PATH` is where bash looks for"
    " programs, so it cannot hold a setting.",
    fires=Example("export CUDA_VISIBLE_DEVICES = 2,3" + _LAUNCH),
    quiet=Example("export CUDA_VISIBLE_DEVICES=2,3" + _LAUNCH),
)


def failed_assignments(outline: Outline, is_excerpt: bool) -> Iterator[Finding]:
    """A document's code block may hold lines of another language, so only its exports are judged."""
    end = max((at.end for at in outline.launch_statements), default=0)
    for statement in outline.statements:
        node, is_export = statement.node, statement.head == "export"
        if is_export and (slip := _swallowed_launch(node)):
            yield slip.finding(FAILED_ASSIGNMENT)
        elif node.at.start < end and (is_export or not is_excerpt):
            slip = _misspelt(node.words[1:] if is_export else node.words[:2], is_export, outline)
            slip = slip or _split_value(node) or _lost_search_path(node, outline)
            if slip and (slip.subject in outline.reaching or is_export or slip.subject.isupper()):
                yield slip.finding(FAILED_ASSIGNMENT)


def _swallowed_launch(export: Simple) -> Slip | None:
    texts = [word.text for word in export.words]
    for index, text in enumerate(texts[2:], 2):
        if "=" not in text and is_launcher(text, ()) and names_training(texts[index:]):
            message = f"`export` takes {text} and its arguments for variables, so the launch never runs"
            return Slip(export.words[index], message, "end the export's line before the launch, or drop `export`")
    return None


def _misspelt(words: list[Stretch], is_export: bool, outline: Outline) -> Slip | None:
    """`$NAME=value` and `NAME = value`."""
    first = words[0].text if words else ""
    name, equals, _ = first.removeprefix("$").partition("=")
    if not name.isidentifier():
        return None
    # `export $KEY=1` may set the variable that $KEY names.
    if first.startswith("$") and equals and not (is_export and _may_hold_a_name(name, outline)):
        message = f"with a dollar sign before its name, this does not set {name}"
        return Slip(words[0].part(0, len(f"${name}=")), message, f"write {name}=", f"{name}=", name)
    if first == name and words[1:] and words[1].text.startswith("="):
        rest = words[0].code.text[words[1].start + 1 : words[1].start + 20]
        at = Stretch(words[0].code, words[0].start, words[1].start + 1 + len(rest) - len(rest.lstrip(" ")))
        return Slip(at, f"with a blank before `=`, this does not set {name}", f"write {name}=", f"{name}=", name)
    return None


def _may_hold_a_name(variable: str, outline: Outline) -> bool:
    is_from_list = re.search(rf"\b(?:for|read)\b[-\w ]{{0,100}} {variable}\b", outline.text)
    if any(one.name == variable and one.value.text.strip("\"'").isidentifier() for one in outline.assignments):
        return True
    return not variable.isupper() or bool(is_from_list or re.search("KEY|VAR|NAME", variable))


def _split_value(node: Simple) -> Slip | None:
    """`NAME= value` and `NAME=0, 1`, in which the word after the blank is no variable and no program."""
    is_export = bool(node.words) and node.words[0].text == "export"
    for first, second in pairwise(node.words[1:] if is_export else [*node.assignments[-1:], *node.words[:1]]):
        name, equals, value = first.text.partition("=")
        if not equals or value[-1:] not in ("", ",") or first.code.text[first.end : second.start].strip(" "):
            continue
        value_start = r"""[\d"'$/.~-]""" if is_export else r"""[\d-]|["'][^$]"""
        if re.match(value_start, second.text) and "=" not in second.text:
            # The word is not quoted: without its name in front, a credential would not be masked.
            outcome = "is left out" if is_export else "is run as a command"
            blank = Stretch(first.code, first.end, second.start)
            message = f"this blank ends the value of {name}, so the word after it {outcome}"
            return Slip(blank, message, "delete the blank", "", name)
    return None


def _lost_search_path(node: Simple, outline: Outline) -> Slip | None:
    for word in node.words[1:] if node.words and node.words[0].text == "export" else node.assignments:
        if not word.text.startswith("PATH=") or re.search(r"(?i)bin|\$.*path|\$\(|:|\.\.\.", word.text):
            continue
        later = (one.words[0].text for one in outline.launch_nodes[-1:] if one.words and one.at.end > word.end)
        if program := next((text for text in later if "/" not in text and is_launcher(text, ())), None):
            message = f"PATH is where bash looks for programs, so it no longer finds {program}"
            return Slip(word, message, "give the variable another name", subject="PATH")
    return None
