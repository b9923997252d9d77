"""Redirects and here-documents."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from analyzer.shell.expansion.expand import expand_text, substitute
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.syntax.nodes import Redirect
from analyzer.shell.syntax.word_parts import DOCUMENT
from analyzer.shell.text import Code, Stretch, Text, string
from analyzer.source import HOLE


@dataclass
class _Streams:
    """What a statement's redirects do."""

    replaces_input: bool = False
    diverts_output: bool = False
    # The file that the standard output goes to, if it is one.
    path: str = ""
    appends: bool = False
    # Every file that gets output of any kind.
    logs: list[str] = field(default_factory=list)


@contextmanager
def redirected(shell: Shell, redirects: list[Redirect], lasting: bool = False) -> Iterator[None]:
    """`lasting` is for `exec` without a command, whose log files serve all later commands."""
    outer_input, outer_output = shell.state.input, shell.state.output
    streams = _open(shell, redirects)
    if streams.diverts_output:
        shell.state.output = ()
    count = len(shell.commands)
    # A path that leaves through `exit`, `return`, `break` or `continue` gets its streams back too.
    jumps = [shell.context.exits, shell.context.returns or [], *(ends for loop in shell.context.loops for ends in loop)]
    jump_counts = [len(ends) for ends in jumps]
    try:
        yield
    finally:
        printed = shell.state.output or ()
        for state in (shell.state, *(end for ends, old in zip(jumps, jump_counts, strict=True) for end in ends[old:])):
            state.input = outer_input if streams.replaces_input else state.input
            state.output = outer_output if streams.diverts_output else state.output
    if lasting:
        shell.state.logs += tuple(streams.logs)
    elif streams.path:
        write_file(shell, streams.path, printed, streams.appends)
    add_outputs(shell, count, streams.logs)


def _open(shell: Shell, redirects: list[Redirect]) -> _Streams:
    """Expands the redirects in order, and gives the shell its new input."""
    streams = _Streams()
    for redirect in redirects:
        operator = redirect.operator.lstrip("0123456789")
        descriptor = redirect.operator.removesuffix(operator)
        if operator[0] == "<":
            if descriptor in ("", "0"):
                shell.state.input, streams.replaces_input = _input(shell, operator, redirect), True
            continue
        target = _target(shell, redirect.target, streams.logs)
        if operator == ">&" and (target.isdecimal() or target == "-"):
            target = ""
        if target and not target.startswith("/dev/"):
            streams.logs.append(target)
        if descriptor in ("", "1"):
            streams.diverts_output, streams.path, streams.appends = True, target, operator.endswith(">>")
    return streams


def write_file(shell: Shell, path: str, content: Text, appends: bool) -> None:
    old = shell.read(path) if appends else None
    shell.steps += len(old.pieces) // 50 + len(old.text) // 5000 if old else 0
    shell.write(path, (*old.pieces, *content) if old else content)


def add_outputs(shell: Shell, since: int, paths: Sequence[str]) -> None:
    for index in range(since, len(shell.commands) if paths else 0):
        command = shell.commands[index]
        shell.commands[index] = command._replace(outputs=tuple(dict.fromkeys([*command.outputs, *paths])))


def _process(target: Stretch) -> Code | None:
    """The commands of `<(...)` or `>(...)`."""
    is_process = target.text[:2] in ("<(", ">(") and target.text.endswith(")")
    return Code(target.code.cut(target.start + 2, target.end - 1)) if is_process else None


def _target(shell: Shell, target: Stretch, logs: list[str]) -> str:
    if code := _process(target):
        count = len(shell.tees)
        substitute(shell, code, target.site)
        logs += shell.tees[count:]
        return ""
    return string(expand_text(shell, target))


def _input(shell: Shell, operator: str, redirect: Redirect) -> Text | None:
    target, document = redirect.target, redirect.document
    if operator == "<<<":
        return (*expand_text(shell, target), target.site.saying("\n"))
    if document:
        if operator == "<<-":
            lines = re.compile(r"\t*(.*\n?)").finditer(document.code.text, document.start, document.end)
            code = Code(tuple(piece for line in lines for piece in document.code.cut(*line.span(1))))
            document = Stretch(code, 0, len(code.text))
        if re.search(r"""["'\\]""", target.text):
            return document.code.cut(document.start, document.end)
        return expand_text(shell, document, DOCUMENT)
    if process := _process(target):
        return substitute(shell, process, target.site)
    path = string(expand_text(shell, target))
    file = shell.read(path) if operator == "<" else None
    return file.pieces if file else (target.site.unknown(path.replace(HOLE, "…")),)
