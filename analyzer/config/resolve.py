"""What the user has said of each script and launch. The command line outranks a directive, and that the file."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from analyzer.config.lookup import Configs
from analyzer.config.model import Facts, Ignore
from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.launch.model import Launch
from analyzer.source import Source, Span

if TYPE_CHECKING:
    from analyzer.config.directives import Directive


def named_configs(launch: Launch) -> list[str]:
    """The YAML and JSON files that stand in its command."""
    words = (word.text for word in launch.command.words if word.text.lower().endswith((".yaml", ".yml", ".json")))
    return [path for word in words if (path := launch.workspace.find(word.rpartition("=")[2]))]


class FactResolver:
    """`searched` are the scripts that a search found, as opposed to those that the user named."""

    def __init__(self, given: Facts, configs: Configs, files: Files, searched: Collection[str]) -> None:
        self._searched = searched
        self.configs = configs
        self._given = given
        self._files = files
        self._directives: dict[str, list[Directive]] = {}
        # Those of the files being analyzed, as opposed to files that these share with others.
        self.own_directives: list[Directive] = []
        # Directives whose facts reach no launch.
        self.stranded: list[Directive] = []

    def of_path(self, path: str) -> Facts:
        """For a file as a whole."""
        at_top = (one for one in self._directives.get(path, ()) if one.is_at_top)
        return self._ranked(at_top, path)

    def of_recipe(self, source: Source) -> Facts:
        return self._ranked(self._adopt(source), source.path)

    def of_script(self, source: Source, sourced: Iterable[str] = ()) -> Facts:
        """What the shell is evaluated with, which no command can have for itself."""
        directives = [*self._adopt(source), *(one for path in sourced if path != source.path for one in self._in(path))]
        said: dict[str, tuple[object, Span]] = {}
        for one in directives:
            for name, value in (("gpus", one.facts.gpus), *one.facts.environment.items()):
                if value is not None and (first := said.setdefault(name, (value, one.span)))[0] != value:
                    raise InputError(
                        f"{one.span.path}:{one.span.line}: {name} holds for the whole script, "
                        f"and {first[1].path}:{first[1].line} gives it another value."
                    )
        return self._ranked(map(_for_shell, directives), source.path)

    def of_launches(self, script: str, launches: Sequence[Launch]) -> list[Facts]:
        told: list[list[Directive]] = [[] for _ in launches]
        for path in dict.fromkeys((script, *(launch.command.statement.path for launch in launches))):
            for directive in self._in(path):
                reached = _reached(directive, launches, path == script)
                for index in reached:
                    told[index].append(directive)
                if not reached and launches and path == script and _describes_run(directive.facts):
                    self.stranded.append(directive)
        facts = []
        for launch, own in zip(launches, told, strict=True):
            named = named_configs(launch)
            in_recipes = [one for path in named if not path.lower().endswith(".json") for one in self._in(path)]
            facts.append(self._ranked([*in_recipes, *own], script, *named))
        return facts

    def names_framework(self, launch: Launch) -> bool:
        span = launch.command.statement
        return any(one.facts.framework and _is_above(one, span) for one in self._in(span.path))

    def expects_run(self, script: str) -> bool:
        """A framework for the whole project does not say that each of its scripts trains."""
        if script not in self._searched or any(one.facts.framework for one in self._in(script)):
            return True
        return self.configs.has_own_framework(script)

    def ignores_at(self, span: Span) -> list[Ignore]:
        """Those written above the command that holds this place."""
        directives = self._in(span.path) if span.path in self._directives or not _is_output(span.path) else ()
        return [ignore for one in directives if span.line in one.lines for ignore in one.facts.ignore]

    def _ranked(self, directives: Iterable[Directive], *paths: str) -> Facts:
        facts = self.configs.facts(*paths)
        for directive in directives:
            facts = directive.facts.over(facts)
        return self._given.over(facts)

    def _adopt(self, source: Source) -> list[Directive]:
        directives = self._directives[source.path] = _read(source)
        self.own_directives += directives
        return directives

    def _in(self, path: str) -> list[Directive]:
        if path not in self._directives:
            try:
                source = self._files.read(path) if self._files.is_file(path) else None
            except InputError:
                # Whatever needs the file's content says why it cannot be read.
                source = None
            self._directives[path] = _read(source) if source else []
        return self._directives[path]


def _read(source: Source) -> list[Directive]:
    if "analyze:" not in source.text:
        return []
    from analyzer.config.directives import read_directives

    return read_directives(source)


def _is_output(path: str) -> bool:
    """A log may quote a script, directives and all."""
    return not path.lower().endswith((".sh", ".bash", ".yaml", ".yml", ".py", ".env"))


def _for_shell(directive: Directive) -> Directive:
    facts = directive.facts
    return directive._replace(facts=Facts(environment=facts.environment, clean_env=facts.clean_env, gpus=facts.gpus))


def _describes_run(facts: Facts) -> bool:
    return bool(facts.dataset_size or facts.dataset_tokens or facts.versions or facts.framework)


def _is_above(directive: Directive, statement: Span) -> bool:
    return statement.line < directive.lines.stop and directive.lines.start <= statement.end_line


def _reached(directive: Directive, launches: Sequence[Launch], is_in_script: bool) -> Sequence[int]:
    """The launch under it; else all, if it heads the script; else the next one, or the only one."""
    lines = directive.lines
    here = {
        index: one.command.statement
        for index, one in enumerate(launches)
        if one.command.statement.path == directive.span.path
    }
    if under := [index for index, span in here.items() if _is_above(directive, span)]:
        return under
    if is_in_script and (directive.is_at_top or len(launches) == 1):
        return range(len(launches))
    following = min((span.line for span in here.values() if span.line >= lines.stop), default=0)
    return [] if directive.is_call else [index for index, span in here.items() if span.line == following]
