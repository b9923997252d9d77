"""The recipes of a Makefile, each as a script with make's variables filled in."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from analyzer.files import Workspace
from analyzer.inputs.embedded.make_variables import Variable, Variables
from analyzer.inputs.embedded.model import Embedded
from analyzer.inputs.embedded.prefilter import has_launch
from analyzer.inputs.embedded.text import after, in_subshell, made_up, substituted, whole
from analyzer.shell.model import Word
from analyzer.source import HOLE, Excerpt, Part, Source

MAX_INCLUDED_FILES = 16
_LOGICAL_LINE = r"(?:[^\n\\]+|\\\r?\n|\\.?)+"
_ASSIGNMENT = re.compile(
    r"\s*(?P<export>export\s+)?(?:override\s+)?(?P<name>[\w.-]+)\s*(?P<operator>:{0,3}=|[?+!]=)[ \t]*"
)
_RULE = re.compile(r"(?P<targets>[^\s:=][^:=]*)::?(?!=)")


class _Rule(NamedTuple):
    targets: list[str]
    lines: list[Source]


def extract(source: Source, workspace: Workspace, environment: Mapping[str, str]) -> Iterator[Embedded]:
    makefile = _Makefile(workspace, Variables(source.path, environment))
    makefile.read(source)
    for rule in makefile.rules:
        if rule.lines and (embedded := makefile.script_of(rule)):
            yield embedded


class _Makefile:
    def __init__(self, workspace: Workspace, variables: Variables) -> None:
        self._workspace = workspace
        self._variables = variables
        self.rules: list[_Rule] = []
        self._of_target: dict[str, list[Source]] = {}
        self._exported: set[str] = set()
        self._included = 0
        self._is_one_shell = False
        # For each open conditional, whether each of its branches so far is taken; None where that is not known.
        self._conditionals: list[list[bool | None]] = []

    def read(self, source: Source) -> None:
        done = 0
        while match := re.compile(_LOGICAL_LINE).search(source.text, done):
            done = match.end()
            line = Excerpt(source.path, [source.part(match.start(), match.start() + len(match[0].rstrip("\r")))])
            if definition := re.match(r"(?:export +)?define +([\w.-]+)", line.text):
                done = self._define(definition[1], source, done)
            elif not line.text.startswith("\t") or not self.rules:
                self._statement(_joined(line))
            elif self._is_reached() is not False:
                self.rules[-1].lines.append(line)

    def _define(self, name: str, source: Source, start: int) -> int:
        end = re.compile(r"\r?\n[ \t]*endef\b|\Z").search(source.text, start)
        assert end is not None
        self._assign(name, "=", Excerpt(source.path, [source.part(min(start + 1, end.start()), end.start())]))
        return end.end()

    def _statement(self, line: Source) -> None:
        keyword, _, rest = " ".join(line.text.split()).replace("eq(", "eq (", 1).partition(" ")
        if keyword in ("ifeq", "ifneq", "ifdef", "ifndef", "else", "endif"):
            self._conditional(keyword, rest)
        elif self._is_reached() is False or self._assignment(line):
            return
        elif keyword == "export":
            self._exported.update(rest.split() or ["*"])
        elif keyword in ("include", "-include", "sinclude"):
            self._include(rest.split())
        elif rule := _RULE.match(line.text):
            self._rule(rule["targets"].split(), Excerpt(line.path, [line.part(rule.end(), len(line.text))]))

    def _rule(self, targets: list[str], rest: Source) -> None:
        if _ASSIGNMENT.match(rest.text):
            for target in targets:
                self._of_target.setdefault(target, []).append(rest)
            return
        start = rest.text.find(";") + 1
        self.rules.append(_Rule(targets, [Excerpt(rest.path, [rest.part(start, len(rest.text))])] if start else []))
        if targets == [".EXPORT_ALL_VARIABLES"]:
            self._exported.add("*")
        elif targets == [".ONESHELL"]:
            self._is_one_shell = True

    def _assignment(self, line: Source) -> bool:
        if match := _ASSIGNMENT.match(line.text):
            if match["export"]:
                self._exported.add(match["name"])
            value = line.part(match.end(), len(line.text))
            self._assign(match["name"], match["operator"], Excerpt(line.path, [value]))
        return match is not None

    def _assign(self, name: str, operator: str, value: Source) -> None:
        if self._is_reached() is None:
            self._variables.assign(name, ":=", Excerpt(value.path, [made_up(HOLE, whole(value))]))
        elif self._is_reached():
            self._variables.assign(name, operator, value)

    def _include(self, names: list[str]) -> None:
        for name in names:
            if self._included < MAX_INCLUDED_FILES and (source := self._workspace.read(name)):
                self._included += 1
                self.read(source)

    def _conditional(self, keyword: str, rest: str) -> None:
        if keyword == "endif":
            del self._conditionals[-1:]
        elif keyword != "else":
            self._conditionals.append([self._test(keyword, rest)])
        elif self._conditionals:
            inner, _, condition = rest.partition(" ")
            self._conditionals[-1].append(self._test(inner, condition) if inner else True)

    def _test(self, keyword: str, condition: str) -> bool | None:
        """A variable that is set nowhere is taken to be empty, as after a plain `make TARGET`."""
        if keyword in ("ifdef", "ifndef"):
            return self._variables.is_set(condition) == (keyword == "ifdef")
        expanded = re.sub(r"\$\{\w+\}", "", self._variables.expand(Source("", condition)).text)
        sides = re.fullmatch(r"\(([^,]*),([^,]*)\)|[\"']([^\"']*)[\"'] [\"']([^\"']*)[\"']", expanded)
        if sides is None or HOLE in expanded or "$" in expanded:
            return None
        left, right = (side.strip() for side in sides.groups() if side is not None)
        return (left == right) == (keyword == "ifeq")

    def _is_reached(self) -> bool | None:
        if any(branches[-1] is False or True in branches[:-1] for branches in self._conditionals):
            return False
        return None if any(None in branches for branches in self._conditionals) else True

    def script_of(self, rule: _Rule) -> Embedded | None:
        """None if the recipe launches nothing."""
        variables, shared, exported = self._variables, self._variables.defined, self._exported
        # A target's own variables end with its recipe.
        variables.defined, self._exported = ChainMap({}, shared), set(exported)
        for assignment in self._of_target.get(rule.targets[0], ()):
            self._assignment(assignment)
        if "%" not in rule.targets[0]:
            target = Excerpt(rule.lines[0].path, [made_up(rule.targets[0], rule.lines[0].part(0, 0))])
            variables.defined["@"] = Variable(target, is_recursive=True)
        script = self._recipe(rule.lines)
        embedded = None
        if has_launch(script.text):
            embedded = Embedded(script, title=rule.targets[0], environment=self._environment())
        variables.defined, self._exported = shared, exported
        return embedded

    def _recipe(self, lines: list[Source]) -> Source:
        """make starts a new shell for each line, unless the Makefile asks for .ONESHELL."""
        parts: list[Part] = []
        for line in lines:
            expanded = substituted(self._variables.expand(line), "\r(?=\n)", lambda _: "")
            command = whole(substituted(expanded, r"(?:\A|(?<=[^\\]\n))[ \t@+-]+|(?<=\\\n)\t", lambda _: ""))
            if command.text.strip() and not command.text.startswith("#"):
                parts += [command, after("\n", command)] if self._is_one_shell else in_subshell(command)
        return Excerpt(self._workspace.script, parts)

    def _environment(self) -> dict[str, Word]:
        environment = {}
        for name, variable in self._variables.defined.items():
            if name.isidentifier() and self._exported & {name, "*"}:
                value = self._variables.expand(variable.value) if variable.is_recursive else variable.value
                span = variable.value.span(0, len(variable.value.text))
                is_known = "$" not in value.text and HOLE not in value.text
                environment[name] = Word(value.text, span) if is_known else Word(HOLE, span, needs=(name,))
        return environment


def _joined(line: Source) -> Source:
    """Outside a recipe, make joins continued lines with one blank, and drops comments."""
    line = substituted(line, r"(?<![ \t])[ \t]*\\\r?\n\s*", lambda _: " ")
    return substituted(line, r"(?<!\\)#.*", lambda _: "")
