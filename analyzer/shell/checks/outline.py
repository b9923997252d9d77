"""Where a script sets and reads its variables, and which of them reach a training launch.

This is read from the text and not from the evaluation, so it covers the branches that were not taken too.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from analyzer.findings import Edit, Finding, Fix, Location, Rule
from analyzer.shell.model import Command
from analyzer.shell.programs import may_train, program_name
from analyzer.shell.syntax import nodes
from analyzer.shell.syntax.nodes import ASSIGNMENT, Node, Simple
from analyzer.shell.syntax.parser import parse
from analyzer.shell.text import Code, Stretch
from analyzer.source import Span

_DECLARERS = ("export", "local", "declare", "readonly", "typeset")
# Any name among the words of these commands may be set by them.
_SETTERS = (*_DECLARERS, "read", "mapfile", "readarray", "getopts", "let", "unset", "printf")
_VERBS = ("train", "pretrain", "finetune")
_PRINTERS = ("echo", "printf")
_TRAINING = (
    r"(?i)(?<![a-z])(?:pre)?train(?!ed)|fine_?tun|(?<![a-z])(?:sft|[dp]po|grpo|rlvr|rlhf)(?![a-z])"
    r"|learning[_-]rate|\blr\b"
)
MENTIONS_LAUNCH = r"torchrun|torch\.distributed|accelerate\s+launch|deepspeed\s|train\w*\.py|\.train\w*|main_ppo"
# Programs that handle a training script's file or process, and do not run it.
_FILE_TOOLS = str.split(
    "[ [[ awk cat chmod cp diff echo find git grep kill ln ls mkdir mv pgrep pkill printf rm rsync scp sed tar tee test"
    " touch wget"
)
MAX_PART_WORDS = 200
_READ = r"\$\{?[#!]?([A-Za-z_]\w*)"
# What follows a backslash, stands in single quotes or lies in a quoted here-document.
_LITERAL = r"""\\.|(?<![^\s=])'[^']*'|<<-? *["'\\][\s\S]*"""
_SUM = r"\(\(.{0,500}?\)\)|\$\[.{0,500}?\]|\$\{\w+[\[:].{0,500}?\}"


def looks_like_training(command: Command) -> bool:
    if not may_train(command):
        return False
    name = program_name(command.words[0].text)
    is_python = name.startswith("python") or name.endswith(".py")
    names = " ".join(word.text.partition("=")[0] for word in command.words if _is_name(word.text))
    if not is_python or re.search(rf"{_TRAINING}|torch\.distributed", names):
        return True
    # In a script that is named after training, `main.py` is the training program.
    return bool(re.search(_TRAINING, command.span.path) and re.search(r"(?<![\w-])(?:main|run|launch)\w*\.py", names))


def names_training(words: Sequence[str]) -> bool:
    """Whether a command names a training program or a learning rate, whatever starts it."""
    if len(words) < 2 or words[0] in _FILE_TOOLS or words[0] in _SETTERS:
        return False
    files = (word.strip("\"'") for word in words if "=" not in word)
    programs = [word for word in files if word.endswith((".py", ".sh")) or _is_module(word)]
    programs += [words[0]] if words[0].endswith(("-train", "_train")) else []
    # A project's own command may take a verb.
    programs += [word for word in words[1:4] if word in _VERBS and words[0].rpartition("/")[2].endswith("cli")]
    flags = " ".join(word.partition("=")[0] for word in words if word.startswith("-") or "=" in word)
    if any(re.search(_TRAINING, program.rpartition("/")[2]) for program in programs):
        return True
    return bool(re.search(r"learning[_-]rate|[-_.]lr\b|[-_.]epochs\b|nproc[-_]per[-_]node", flags))


def _is_module(word: str) -> bool:
    return "." in word and all(map(str.isidentifier, word.split("."))) and "train" in word.rpartition(".")[2]


def _is_name(text: str) -> bool:
    """Whether a word names a program or a setting, and is no value such as a checkpoint's folder."""
    return text.startswith("-") or text.endswith(".py") or "=" in text or bool(re.fullmatch(r"\w+(?:\.\w+)+", text))


class Statement(NamedTuple):
    node: Simple
    # Whether it stands in a branch or a loop.
    is_conditional: bool
    is_in_function: bool
    # The `if` of whose condition it is a part.
    guarded: Stretch | None = None

    @property
    def head(self) -> str:
        return self.node.words[0].text if self.node.words else ""


class Assignment(NamedTuple):
    name: str
    at: Stretch
    value: Stretch
    statement: Statement

    @property
    def is_exported(self) -> bool:
        return self.statement.head == "export" or self.is_prefix

    @property
    def copied(self) -> str:
        """The variable that is its whole value, if there is one."""
        return self.value.text.strip('"${}') if "$" in self.value.text else ""

    @property
    def is_prefix(self) -> bool:
        """Whether it only holds for the command that it stands before."""
        return self.statement.head not in ("", "read", *_DECLARERS)


class Slip(NamedTuple):
    """A mistake at one place in the text."""

    at: Stretch
    message: str
    advice: str
    # What to write in its place, where only one thing can be meant.
    meant: str | None = None
    subject: str = ""

    def finding(self, rule: Rule) -> Finding:
        span = self.at.span
        fixes = [] if self.meant is None else [Fix(self.advice, (Edit(span, self.meant),), is_safe=True)]
        return rule.finding(self.message, [Location(span)], [self.advice], subject=self.subject, fixes=fixes)


def names_read(text: str) -> list[str]:
    """The variables that a text expands. In a sum, a name needs no dollar sign."""
    in_sums = (name for found in re.findall(_SUM, text) for name in re.findall(r"\b[A-Za-z_]\w*", found))
    return [*re.findall(_READ, text), *in_sums]


class Outline:
    def __init__(self, code: Code, commands: Sequence[Command] = (), all_launches: bool = False) -> None:
        """With `all_launches`, a statement that reads like a launch counts although it gave none of the commands."""
        self.code = code
        self._all_launches = all_launches
        self.launches = [command for command in commands if looks_like_training(command)]
        self.statements: list[Statement] = []
        self.loops: list[nodes.For] = []
        self._functions: list[nodes.Function] = []
        self._walk(parse(code), False, False)
        self.assignments = [found for statement in self.statements for found in _assignments(statement)]

    def _walk(self, node: Node, is_conditional: bool, is_in_function: bool, guarded: Stretch | None = None) -> None:
        if isinstance(node, Simple):
            if not node.owners:
                self.statements.append(Statement(node, is_conditional, is_in_function, guarded))
            return
        if isinstance(node, nodes.For):
            self.loops.append(node)
        elif isinstance(node, nodes.Function):
            self._functions.append(node)
        is_conditional |= isinstance(node, nodes.If | nodes.Case | nodes.For | nodes.While | nodes.Chain)
        is_in_function |= isinstance(node, nodes.Function)
        conditions = [condition for condition, _ in node.clauses] if isinstance(node, nodes.If) else []
        for child in _children(node):
            is_condition = any(child is condition for condition in conditions)
            self._walk(child, is_conditional, is_in_function, node.at if is_condition else guarded)

    @cached_property
    def text(self) -> str:
        """The script with its comments blanked out, so that offsets still hold."""
        return re.sub(
            r"(?m)(?<!\S)#(?:[^\n\"']{0,500}$|(?<![^\n]#).*)|^[ \t]+#.*", lambda m: " " * len(m[0]), self.code.text
        )

    @cached_property
    def names_set(self) -> set[str]:
        """Every name that some statement may set."""
        setters = [one.node.at.text for one in self.statements if one.head in _SETTERS or one.head.startswith("((")]
        words = " ".join([*(loop.head.text for loop in self.loops), *setters])
        names = {assignment.name for assignment in self.assignments if not assignment.is_prefix}
        return names.union(re.findall(r"(?<![\w${])[A-Za-z_]\w*", words), re.findall(r"\$\{(\w+):?=", self.text))

    @cached_property
    def names_used(self) -> set[str]:
        """Every name that is read or exported. One that is only printed is not used."""
        text, position, kept = self.text, 0, []
        for statement in self.statements:
            at = statement.node.at
            is_shown = not statement.node.redirects and not text[at.end : at.end + 9].lstrip(" ").startswith("|")
            if statement.head in _PRINTERS and is_shown and not statement.is_in_function and at.start >= position:
                kept.append(text[position : at.start])
                position = at.end
        exports = (one.node.at.text for one in self.statements if one.head in ("export", "let"))
        exported = (assignment.name for assignment in self.assignments if assignment.is_exported)
        read = names_read("".join([*kept, text[position:]]))
        return {*read, *exported, *re.findall(r"\w+", " ".join(exports))}

    @cached_property
    def launch_nodes(self) -> list[Simple]:
        """The statements that launch training, and the calls of the functions that hold them."""
        starts = {(launch.statement.path, launch.statement.line) for launch in self.launches}
        statements = [statement.node for statement in self.statements]
        found = [
            node
            for node in statements
            if (node.at.span.path, node.at.span.line) in starts
            or (self._all_launches and self._reads_like_launch(node))
        ]
        holders = {one.name for one in self._functions if any(one.at.start < n.at.start < one.at.end for n in found)}
        calls = [one.node for one in self.statements if self._all_launches and one.head in holders]
        return sorted({node.at.start: node for node in (*found, *calls)}.values(), key=lambda node: node.at.start)

    def _reads_like_launch(self, node: Simple) -> bool:
        words = [word.text for word in node.words]
        held = (self._launch_parts.get(word.strip('"${}[@*]'), ()) for word in words if "$" in word[:2])
        return names_training([*words, *next(filter(None, held), ())])

    @cached_property
    def _launch_parts(self) -> dict[str, list[str]]:
        """The words of the variables that hold a training command, or a part of one that shows what it is."""
        values = ((one.name, one.value.text.strip("\"'()").split()[:MAX_PART_WORDS]) for one in self.assignments)
        return {name: words for name, words in values if words and "$(" not in words[0] and names_training(words)}

    @cached_property
    def launch_statements(self) -> list[Stretch]:
        return [node.at for node in self.launch_nodes]

    @cached_property
    def reaching(self) -> set[str]:
        """The variables that a launch's words are made from, directly or through other variables."""
        sources: dict[str, list[str]] = {}
        for assignment in self.assignments:
            sources.setdefault(assignment.name, []).extend(names_read(assignment.value.text))
        for loop in self.loops:
            sources.setdefault(loop.head.text, []).extend(names_read(" ".join(one.text for one in loop.words or ())))
        pending = [name for at in self.launch_statements for name in names_read(at.text)]
        pending += {name for launch in self.launches for word in launch.words for name in word.variables}
        found: set[str] = set()
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += sources.get(name, ())
        return found

    @cached_property
    def reaching_code(self) -> list[Stretch]:
        """The launches, and the values of the variables that reach them, in the script's order."""
        values = [one.value for one in self.assignments if one.name in self.reaching and not one.is_prefix]
        values += [word for loop in self.loops if loop.head.text in self.reaching for word in loop.words or ()]
        return sorted([*values, *self.launch_statements], key=lambda at: at.start)

    @cached_property
    def exported_code(self) -> list[Stretch]:
        """The values of the other variables that a launch inherits."""
        return [
            one.value for one in self.assignments if one.statement.head == "export" and one.name not in self.reaching
        ]

    @cached_property
    def deciding_code(self) -> list[Stretch]:
        """The tests that decide whether a launch runs, or what it gets."""
        settings = [one.at for one in self.assignments if one.name in self.reaching or one.is_exported]
        starts = sorted(at.start for at in (*settings, *self.launch_statements))
        return [
            one.node.at
            for one in self.statements
            if one.guarded and bisect_left(starts, one.guarded.start) < bisect_left(starts, one.guarded.end)
        ]

    def has_option(self, letter: str, name: str, position: int) -> bool:
        """Whether the last `set` before this position that names the option, such as `-e` or `errexit`, turns it on."""
        setting = rf"(?m)(?:^[ \t]*set|\A#!\S+) +(?:[-+]\w+ +)*?([-+])(?:[A-Za-z]*{letter}|o +{name})"
        return re.findall(setting, self.code.text[:position])[-1:] == ["-"]

    def reaches_launch(self, span: Span) -> bool:
        places = (at.span for at in self.reaching_code)
        return any(place.path == span.path and place.line <= span.line <= place.end_line for place in places)

    def expanded(self, pattern: str, within: Stretch) -> Iterator[tuple[re.Match[str], Stretch]]:
        """Like `find`, without the parts that bash leaves to the program or to another shell."""
        return ((match, at) for match, at in self.find(f"{_LITERAL}|({pattern})", within) if match[1])

    def find(self, pattern: str, within: Stretch) -> Iterator[tuple[re.Match[str], Stretch]]:
        for match in re.compile(pattern).finditer(self.text, within.start, within.end):
            yield match, Stretch(self.code, *match.span())


def _children(node: Node) -> Sequence[Node]:
    if isinstance(node, nodes.Block):
        return node.statements
    if isinstance(node, nodes.Pipeline):
        return node.stages
    if isinstance(node, nodes.Chain):
        return [link for _, link in node.links]
    if isinstance(node, nodes.If):
        return [part for clause in node.clauses for part in clause if part is not None]
    if isinstance(node, nodes.Case):
        return [body for _, body, _ in node.items]
    if isinstance(node, nodes.While):
        return [node.condition, node.body]
    return [] if isinstance(node, Simple | nodes.Unreadable | nodes.Refused) else [node.body]


def _assignments(statement: Statement) -> Iterator[Assignment]:
    declared = statement.node.words[1:] if statement.head in _DECLARERS else []
    for word in (*statement.node.assignments, *declared):
        if match := ASSIGNMENT.match(word.text):
            yield Assignment(match[1], word, word.part(match.end()), statement)
    # `read -r -d '' COMMAND <<EOF` is a way to write a long value.
    name = statement.node.words[-1] if statement.head == "read" else None
    for _, delimiter, document in statement.node.redirects if name else ():
        if name and document and delimiter.text.isidentifier() and name.text.isidentifier():
            yield Assignment(name.text, name, document, statement)
