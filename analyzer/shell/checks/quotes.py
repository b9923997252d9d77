"""Quotes that were lost, where the script is still valid bash."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from itertools import chain

from analyzer.findings import Edit, Example, Finding, Fix, Location, Rule, Severity
from analyzer.shell.checks.outline import MENTIONS_LAUNCH, Outline
from analyzer.shell.programs import is_launcher
from analyzer.shell.syntax.lexer import QUOTATION
from analyzer.shell.syntax.nodes import Redirect
from analyzer.shell.text import Stretch

LOST_QUOTE = Rule(
    "lost-quote",
    Severity.WARNING,
    "A lost quote changes which commands run",
    "`bash -c` takes one word as its command, so without quotes the program gets no arguments. A quote without its"
    " partner pairs up with the next one, and the lines between them become text that never runs. So"
    " do the lines after a here-document whose end bash does not see.",
    fires=Example("srun bash -c torchrun --nproc_per_node 2 train.py\n"),
    quiet=Example("srun bash -c 'torchrun --nproc_per_node 2 train.py'\n"),
)
# A command that is kept in a variable goes on over several lines on purpose, and the quotes inside it only pause it.
_COMMAND_IN_TEXT = r'\w+\+?="\s*(?:\\\n\s*)?(?:--\w|\S+\.py\s|python|torchrun|accelerate|deepspeed)'


def lost_quotes(outline: Outline, own_commands: Collection[str]) -> Iterator[Finding]:
    """The launch itself may be what the quotes swallow, so a mention of one is enough."""
    if not outline.launches and not re.search(MENTIONS_LAUNCH, outline.text):
        return
    for statement in outline.statements:
        words = statement.node.words
        swallowing = (_swallowing_quote(word) for word in (*statement.node.assignments, *words) if "\n" in word.text)
        documents = map(_swallowing_document, statement.node.redirects)
        if finding := _unquoted_command(words, own_commands) or next(filter(None, chain(swallowing, documents)), None):
            # From here on, quotes may pair up wrongly.
            yield finding
            return


def _unquoted_command(words: list[Stretch], own_commands: Collection[str]) -> Finding | None:
    texts = [word.text for word in words]
    for index in range(1, len(words)):
        if texts[index] != "-c" or texts[index - 1].rpartition("/")[2] not in ("bash", "sh"):
            continue
        command = words[index + 1 :]
        if not command and index > 1 and re.match(r"\s*(?:\\\s*)*(?:&&|;)", _after(words[index])):
            message = "`bash -c` has no command after it, so it fails"
            return LOST_QUOTE.finding(message, [Location(words[index].span)], ["put the whole command in quotes"])
        if len(command) > 1 and is_launcher(command[0].text, own_commands):
            whole = Stretch(command[0].code, command[0].start, command[-1].end)
            fix = Fix("put the whole command in quotes", (Edit(whole.span, f'"{whole.text}"'),), is_safe=True)
            return LOST_QUOTE.finding(
                f"`bash -c` runs only the first word, so {command[0].text} gets none of its arguments",
                [Location(command[0].span)],
                [fix.description],
                fixes=[] if re.search(r"""["']|\[@\]|\$@""", whole.text) else [fix],
            )
    return None


def _after(word: Stretch) -> str:
    return word.code.text[word.end : word.end + 200]


def _swallowing_quote(word: Stretch) -> Finding | None:
    """A text of several lines that starts like the end of one, and ends like the start of another."""
    if re.search(r"\$\(|`|<<|=\(", word.text) or re.match(_COMMAND_IN_TEXT, word.text):
        return None
    for quoted in QUOTATION.finditer(word.text):
        before, after = word.text[: quoted.start()][-1:], word.text[quoted.end() :][:1]
        starts_as_end = bool(re.match(r"[\w}/]", before)) and quoted[0][0] != "\\" and quoted[0][1].isspace()
        ends_as_start = bool(re.match(r"[\w$/.]", after)) and quoted[0][-2] in " ="
        is_left_open = before in ("", "=") and bool(re.match(r".\S+ \\\n", quoted[0]))
        if "\n" in quoted[0] and ends_as_start and (starts_as_end or is_left_open):
            opening, closing = word.part(quoted.start(), quoted.start() + 1), word.part(quoted.end() - 1, quoted.end())
            return LOST_QUOTE.finding(
                f"this quote has no partner, so all up to line {closing.span.line} is read as one text",
                [Location(opening.span, "opens a text"), Location(closing.span, "closes it")],
                ["add the missing quote, or remove this one"],
            )
    return None


def _swallowing_document(redirect: Redirect) -> Finding | None:
    """A here-document that runs on over a launch, because a backslash hides the line that was meant to end it."""
    document, delimiter = redirect.document, redirect.target.text
    if document is None or not re.fullmatch(r"\w+", delimiter):
        return None
    hidden = re.search(rf"(?<![ \t\\])([ \t]*\\)\n{delimiter}\n", document.text)
    if not hidden or not re.search(MENTIONS_LAUNCH, document.text[hidden.end() :]):
        return None
    backslash = document.part(*hidden.span(1))
    fix = Fix("delete the backslash", (Edit(backslash.span, ""),), is_safe=True)
    return LOST_QUOTE.finding(
        f"the launch below is read as text: this backslash joins {delimiter} to its line, so the here-document goes on",
        [Location(backslash.span, "hides the end"), Location(redirect.target.span, "the here-document starts here")],
        [fix.description],
        fixes=[fix],
    )
