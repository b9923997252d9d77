"""Assignments, and the builtins that declare variables."""

from __future__ import annotations

import re
from typing import NamedTuple

from analyzer.shell.expansion.arithmetic import calculate
from analyzer.shell.expansion.expand import EXPANDER, expand_text, expand_words
from analyzer.shell.expansion.parameters import subscript_key
from analyzer.shell.expansion.variables import find, resolve
from analyzer.shell.limits import check_count, check_length
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import SUCCESS, UNKNOWN, Status, Variable
from analyzer.shell.syntax.lexer import tokens
from analyzer.shell.syntax.nodes import ASSIGNMENT
from analyzer.shell.text import Code, Field, Stretch, Text, string
from analyzer.source import HOLE

DECLARERS = {"export": "x", "readonly": "r", "local": "", "declare": "", "typeset": ""}
_KEYED = r"\[(.*?)\]="


def assign(shell: Shell, word: Stretch, value: Text | None = None) -> str:
    """Carries out `NAME=word`, and returns the name. `value` is the right side, if that is expanded already."""
    match = ASSIGNMENT.match(word.text)
    if not match:
        return ""
    name, appends, right = resolve(shell, match[1]), bool(match[3]), word.part(match.end())
    if value is None and _is_list(right):
        _assign_list(shell, name, right, appends, word)
        return name
    value = expand_text(shell, right) if value is None else value
    old = shell.state.variables.get(name) or Variable()
    key: int | str | None = "0" if "A" in old.flags else 0
    if match[2] is not None:
        key = subscript_key(shell, name, word.part(*match.span(2)), EXPANDER)[0]
        old = shell.state.variables[name] = old if old.is_array else old.flagged("a")
        if isinstance(key, int) and key < 0 and old.items:
            key += int(old.subscripts()[-1]) + 1
    if key is None:
        shell.state.variables[name] = old._replace(items={0: (word.site.unknown(name),)}, vague=True)
        return name
    before = _appended_to(shell, name, word).items.get(key, ()) if appends else ()
    if "i" in old.flags:
        value = (calculate(shell, (*before, right.site.saying("+"), *value) if before else value, right.site)[1],)
    else:
        value = before + value
        check_length(len(string(value)) + len(value))
        shell.steps += len(value) // 100
    if "l" in old.flags or "u" in old.flags:
        value = tuple(piece.saying(piece.text.lower() if "l" in old.flags else piece.text.upper()) for piece in value)
    shell.assign(name, value, word.span, key)
    return name


def _appended_to(shell: Shell, name: str, word: Stretch) -> Variable:
    """`+=` on a variable that the script never sets starts from nothing."""
    variable = shell.state.variables.get(name) or find(shell, name, word.site)
    return Variable() if variable.absent else variable


def _is_list(right: Stretch) -> bool:
    return right.text.startswith("(") and right.text.rstrip("\r").endswith(")")


def _assign_list(shell: Shell, name: str, right: Stretch, appends: bool, word: Stretch) -> None:
    old = _appended_to(shell, name, word) if appends else shell.state.variables.get(name) or Variable()
    items = dict(old.items) if appends else {}
    vague, is_map = appends and old.vague, "A" in old.flags
    index = int(old.subscripts()[-1]) + 1 if items and not is_map else 0
    for token in tokens(right.text.rstrip("\r")[1:-1]):
        element = right.part(token.start + 1, token.end + 1)
        if token.kind == "operator" or element.text == "\r":
            continue
        if keyed := re.match(_KEYED, element.text):
            key = subscript_key(shell, name, element.part(*keyed.span(1)), EXPANDER)[0]
            vague |= key is None
            if key is not None:
                items[key] = expand_text(shell, element.part(keyed.end()))
                index = key + 1 if isinstance(key, int) else index
            continue
        for field in expand_words(shell, [element], listing=True):
            items[index] = field.pieces
            index += 1
            vague |= field.vague
        check_count(len(items))
    check_length(sum(len(string(value)) for value in items.values()))
    shell.steps += len(items) // 20
    shell.state.variables[name] = Variable(items, word.span, old.flags, vague).flagged("" if is_map else "a")


class _Declaration(NamedTuple):
    # The letters of the attributes that are given and taken away.
    added: str
    removed: str
    # Each name or assignment, with its value where that has been expanded.
    entries: list[tuple[Stretch, Text | None]]


def _read_declaration(shell: Shell, command: str, words: list[Stretch]) -> _Declaration:
    added, removed = DECLARERS[command], ""
    entries: list[tuple[Stretch, Text | None]] = []
    for word in words:
        if match := ASSIGNMENT.match(word.text):
            right = word.part(match.end())
            entries.append((word, None if _is_list(right) else expand_text(shell, right)))
            continue
        for field in expand_words(shell, [word]):
            if field.text.startswith("-"):
                added += field.text[1:]
            elif field.text.startswith("+"):
                removed += field.text[1:]
            else:
                entries.append(as_assignment(field))
    return _Declaration(added, removed, entries)


def declare(shell: Shell, command: str, words: list[Stretch]) -> Status:
    """`export`, `local` and their kin, whose assignments are not split into words."""
    added, removed, entries = _read_declaration(shell, command, words)
    if set(added) & set("fFp"):
        return UNKNOWN
    if command == "export" and "n" in added:
        added, removed = "", "x"
    is_local = bool(shell.context.function) and command not in ("export", "readonly") and "g" not in added
    for word, value in entries:
        match = ASSIGNMENT.match(word.text)
        name = match[1] if match else word.text.rstrip("\r")
        if not name.isidentifier():
            shell.state.clean &= HOLE not in name
            continue
        variables = shell.state.variables
        if is_local and name not in shell.state.hidden:
            _make_local(shell, name, keeps_value=bool(match) and value is None)
        elif name not in variables:
            variables[name] = Variable() if match or command != "export" else find(shell, name, word.site)
        # A variable becomes read-only, or a reference, only after it has been assigned.
        variables[name] = variables[name].flagged(added, removed + "rng-")
        if match:
            assign(shell, word, value)
        shell.state.variables[name] = shell.state.variables[name].flagged("".join(set(added) & set("rn")))
    return SUCCESS


def _make_local(shell: Shell, name: str, keeps_value: bool) -> None:
    """Hides the outer variable. `local A=("${A[@]}" x)` still reads it, so then its value is kept."""
    state = shell.state
    outer = state.variables.get(name)
    state.hidden = {**state.hidden, name: outer}
    items = outer.items if outer and keeps_value else {}
    state.variables[name] = Variable(items, flags="x" if outer and "x" in outer.flags else "")


def as_assignment(field: Field) -> tuple[Stretch, Text | None]:
    """An argument such as `"$NAME=1"` as an assignment, with its value."""
    match = ASSIGNMENT.match(field.text)
    return Stretch(Code(field.pieces), 0, len(field.text)), field.after(match.end()) if match else None


def unset(shell: Shell, fields: list[Field]) -> Status:
    state = shell.state
    for field in fields[1:]:
        if fields[1].text == "-f":
            state.functions = {name: body for name, body in state.functions.items() if name != field.text}
        elif element := re.fullmatch(r"(\w+)\[(.+)\]", field.text):
            index = Stretch(Code(field.pieces), *element.span(2))
            key = subscript_key(shell, element[1], index, EXPANDER)[0]
            if old := state.variables.get(element[1]):
                key = old.subscripts()[-1] if key == -1 and old.items else key
                items = {other: value for other, value in old.items.items() if other != key}
                state.variables[element[1]] = old._replace(items=items, vague=old.vague or key is None)
        elif field.text.isidentifier():
            state.variables[field.text] = Variable()
    return SUCCESS
