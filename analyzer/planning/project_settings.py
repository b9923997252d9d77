"""A framework's settings as one project has them. A fork adds some, and keeps the version number."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from analyzer.files import Workspace
from analyzer.findings import Finding, Severity, locate
from analyzer.own_copy import declared_anywhere, declared_fields
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.checker.wording import Given
from analyzer.settings.rules import UNKNOWN_SETTING
from analyzer.settings.schema import Kind, Schema, Setting
from analyzer.settings.typos import suggestions
from analyzer.source import HOLE

# More names than this that nothing at hand declares are those of a fork that is not at hand.
MOST_UNDECLARED = 2


class ProjectSettings(NamedTuple):
    schema: Schema
    # The launch's names that no release has, and those of them that the project does not declare either.
    foreign: Sequence[str]
    undeclared: Sequence[str]

    @property
    def is_forked(self) -> bool:
        return len(self.undeclared) < len(self.foreign)

    def weigh(self, verdict: Verdict) -> Verdict:
        """Beside several undeclared names, a near miss is more likely one more of a fork's."""
        return verdict.uncertain() if len(self.undeclared) > MOST_UNDECLARED else verdict


def project_settings(stock: Schema, written: Iterable[str], workspace: Workspace, package: str) -> ProjectSettings:
    """`written` are the launch's names. `package` is the folder of the argument classes in a copy of the framework."""
    foreign = [name for name in written if name not in stock and HOLE not in name]
    own = declared_fields(workspace, package)
    own |= declared_anywhere(workspace, (name for name in foreign if name not in own))
    schema = stock.overridden(one for name in sorted(own) for one in _undated(name, stock)) if own else stock
    return ProjectSettings(schema, foreign, [name for name in foreign if name not in own])


def _undated(name: str, stock: Schema) -> Iterator[Setting]:
    """The project may have added choices. Its type is known only if no release has changed it."""
    declarations = stock.settings.get(name, [])
    valued = [one for one in declarations if one.nargs != 0]
    is_typed = len({(one.kind, one.nargs) for one in valued}) == 1
    setting = valued[-1] if is_typed else Setting(name, Kind.ANY, "*")
    negations = [one for one in declarations if one.nargs == 0][-1:]
    yield from (one._replace(added="", removed="", choices=()) for one in (*negations, setting))


def undeclared_settings(
    given: Iterable[Given], known: Collection[str], title: str, workspace: Workspace
) -> list[Finding]:
    """For a launch whose parser is put together from a table's names (`known`) and the project's own declarations."""
    foreign = {one.key: one for one in given if one.key not in known and HOLE not in one.key}
    own = declared_anywhere(workspace, foreign)
    undeclared = [one for key, one in foreign.items() if key not in own]
    return [_undeclared(one, known, title) for one in undeclared] if len(undeclared) <= MOST_UNDECLARED else []


def _undeclared(given: Given, known: Collection[str], title: str) -> Finding:
    meant = [f"--{name.replace('_', '-')}" if given.is_flag else name for name in suggestions(given.key, known)[:1]]
    return UNKNOWN_SETTING.finding(
        f"neither {title} nor the project's Python declares {given.spelling}, so it is refused or ignored",
        locate(given.value)[:1],
        [f"did you mean {name}?" for name in meant],
        Severity.WARNING,
        given.key,
    )
