"""A Hydra program's command line: its few flags, and the overrides."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from analyzer.findings import Failure, Finding, Location
from analyzer.settings.flags import Arity, Flags, read_flags
from analyzer.settings.hydra import faults
from analyzer.settings.hydra.overrides import Override, UnknownFunction, parse_override
from analyzer.settings.hydra.syntax import Unparsable
from analyzer.shell.model import Word
from analyzer.source import HOLE

# With one of these, Hydra prints something and does not call the program.
_REPORTS = {"help": Arity.SWITCH, "hydra_help": Arity.SWITCH, "version": Arity.SWITCH}
_REPORTS |= {"shell_completion": Arity.SWITCH, "cfg": Arity.ONE, "info": Arity.OPTIONAL}
_FLAGS = _REPORTS | dict.fromkeys(("resolve", "run", "multirun"), Arity.SWITCH)
_FLAGS |= dict.fromkeys(("package", "config_path", "config_name", "config_dir", "experimental_rerun"), Arity.ONE)
_ALIASES = {"h": "help", "c": "cfg", "p": "package", "r": "run", "m": "multirun", "i": "info"}
_ALIASES |= {"sc": "shell_completion", "cp": "config_path", "cn": "config_name", "cd": "config_dir"}
_UNRECOGNISED = "unrecognized arguments"


def _read_flags(words: Sequence[Word]) -> Flags:
    return read_flags(words, _FLAGS, aliases=_ALIASES, others=Arity.OPTIONAL)


def only_reports(words: Sequence[Word]) -> bool:
    """Whether a flag such as `--cfg job` keeps the program from running."""
    return any(flag.key in _REPORTS for flag in _read_flags(words).flags)


class Arguments:
    """The parsed command line. A word that Hydra refuses becomes a failure, and its key's value is unknown."""

    def __init__(self, words: Sequence[Word]) -> None:
        flags = _read_flags(words)
        self.failures: list[Failure] = []
        self.findings: list[Finding] = []
        self.overrides: list[Override] = []
        self._flags = {flag.key: flag for flag in flags.flags}
        self._check_flags(flags)
        self._check_order(words, flags)
        refused = False
        pasted = [word for word in flags.positionals if "\xa0" in word.text]
        for previous, word in zip((None, *flags.positionals), flags.positionals, strict=False):
            # Report only the first piece of a list that bash has split, and only the first no-break space.
            failure = self._read(word, previous)
            has_same_cause = word is not pasted[0] if "\xa0" in word.text else refused and "=" not in word.text
            if failure and not has_same_cause:
                self.failures.append(failure)
            refused = failure is not None
        self._check_sweeps()

    def option(self, name: str) -> Word | None:
        """The value of `config_name`, `config_path` or `config_dir`."""
        flag = self._flags.get(name)
        return flag.words[0] if flag and flag.words else None

    def _check_flags(self, flags: Flags) -> None:
        for flag in flags.flags:
            if HOLE not in flag.spelling and (not flag.known or "_" in flag.spelling):
                proper = f"--{flag.key.replace('_', '-')}" if flag.known else f"{flag.key}=VALUE, without dashes"
                message = f"a Hydra program has no flag {flag.spelling}"
                signatures = _UNRECOGNISED, "ambiguous option"
                self.failures.append(faults.malformed(flag.word, message, f"write {proper}", *signatures))

    def _check_order(self, words: Sequence[Word], flags: Flags) -> None:
        """argparse takes all the overrides as one positional argument, which a flag must not interrupt."""
        overrides = {id(word) for word in flags.positionals}
        certain = [word for word in words if not word.text.startswith(HOLE)]
        breaks = [
            after for before, after in pairwise(certain) if id(before) in overrides and id(after) not in overrides
        ]
        if breaks and not self.failures and (len(breaks) > 1 or id(certain[-1]) in overrides):
            message = "overrides stand on both sides of a flag, which Hydra refuses before Python 3.12"
            help = "put the flags before all overrides"
            self.failures.append(faults.malformed(breaks[0], message, help, _UNRECOGNISED, certain=False))

    def _read(self, word: Word, previous: Word | None) -> Failure | None:
        key, equals, value = word.text.partition("=")
        if HOLE in key:
            return None
        failure = None
        try:
            self.overrides.append(parse_override(word))
            return None
        except UnknownFunction as error:
            message = f"Hydra reads `{error}(...)` in the value of `{key}` as a function, and has none of that name"
            help = faults.quoting_help(key, value.replace(HOLE, "…"))
            failure = faults.malformed(word, message, help, "Unknown function")
        except Unparsable as error:
            # An unknown part may hold the bracket or the quote that seems to be lacking.
            after_hole = HOLE in word.text[: error.index]
            if not (after_hole and word.text[error.index : error.index + 1] in "[]{}'\","):
                failure = faults.unparsable(word, error.index, previous)
        if equals and re.fullmatch(r"\+{0,2}[A-Za-z_][\w.-]*", key):
            # The fault may lie in the key, as in `data..seed=1`.
            with suppress(Unparsable):
                self.overrides.append(parse_override(word._replace(text=f"{key}={HOLE}")))
        return failure

    def _check_sweeps(self) -> None:
        swept = [override for override in self.overrides if override.sweep]
        multirun = "multirun" in self._flags or any(
            override.key == "hydra.mode" and str(override.value) != "RUN" for override in self.overrides
        )
        if swept and multirun:
            sizes = [override.sweep.size or 0 for override in swept if override.sweep]
            message = f"this starts {math.prod(sizes) or 'several'} runs, and the plan is that of the first"
            places = [Location(override.word.span) for override in swept]
            help = f"to check another, give its values as in --set {swept[0].key}=VALUE"
            self.findings.append(faults.SWEEP.finding(message, places, [help]))
        elif swept:
            self.failures += map(_lone_sweep, swept)


def _lone_sweep(override: Override) -> Failure:
    key, _, value = faults.shown(override.word).partition("=")
    message = f"Hydra reads `{value}` as one run for each value of `{override.key}`, which needs --multirun"
    help = f"for a list write {key}=[{value}]; for a text, {faults.quoting_help(key, value)}"
    return faults.malformed(override.word, message, help, "Ambiguous value for argument", "requires --multirun")
