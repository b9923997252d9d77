"""What the rest of the analyzer needs to know of a framework before its code is loaded."""

from __future__ import annotations

from typing import NamedTuple

from analyzer.planning.eras import Package


class Declaration(NamedTuple):
    """It stands in the framework's `__init__.py`, which imports nothing heavy."""

    # For `--framework` and the JSON report. The programs of one framework may share it.
    name: str
    title: str
    # `module:Class`, under analyzer.frameworks.
    target: str
    # Blank-separated texts. The framework is loaded for a launch only if one of them stands in the command, in lower
    # case, or in the entry script's imports or classes.
    hints: str
    # The one whose release matters most comes first.
    packages: tuple[Package, ...] = ()
    # Its own console commands, and their subcommands that train.
    commands: tuple[str, ...] = ()
    subcommands: tuple[str, ...] = ()
    # Patterns for top-level keys, of which each of its recipes has one. Empty if no recipe drives it.
    recipe_keys: tuple[str, ...] = ()
    # Patterns for the starts of lines that it prints, which tell its log from the rest of a pasted text.
    log_lines: tuple[str, ...] = ()
