"""Applies the checks of this folder to a script's launches, but for those of paths."""

from __future__ import annotations

from analyzer.launch.checks.assumed_files import assumed_files
from analyzer.launch.checks.flag_typos import mistyped_flags
from analyzer.launch.checks.json_values import malformed_json
from analyzer.launch.model import Launch
from analyzer.shell.checks.outline import looks_like_training


def check_words(launch: Launch) -> Launch:
    command = launch.command
    if launch.launcher == "python" and not looks_like_training(command) and not command.wrappers:
        return launch
    return launch.noting(*(file.note for file in assumed_files(command))).failing(
        *malformed_json(command),
        *mistyped_flags(launch),
    )
