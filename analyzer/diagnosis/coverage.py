"""The checks that could not be made on a run, so that a clean result claims no more than it has earned."""

from __future__ import annotations

import os
from collections.abc import Iterator

from analyzer.engine.prediction import Prediction
from analyzer.files import Workspace
from analyzer.findings import Skipped, listed
from analyzer.frameworks.registry import COMMANDS
from analyzer.launch.checks.arguments import named_values
from analyzer.planning.configs import MALFORMED_CONFIG
from analyzer.planning.errors import UNKNOWN_SETTING
from analyzer.planning.setup import Setup
from analyzer.settings.flags import read_flags
from analyzer.settings.rules import INVALID_VALUE
from analyzer.source import HOLE


def skipped_checks(prediction: Prediction) -> list[Skipped]:
    setup = prediction.setup
    skipped = [*prediction.leading.plan.skipped, *_unverified_flags(setup)]
    skipped += [*_absent_configs(setup), *_unknown_values(setup)]
    if unread := setup.launch.command.unread:
        skipped.append(Skipped("unreadable-syntax", "a part of the script was not evaluated", unread))
    if arrays := setup.launch.command.empty_arrays:
        words = listed(f"${{{name}[@]}}" for name in arrays)
        skipped.append(Skipped("variable-never-set", f"{words} (never set, so assumed to be empty)"))
    return list({one.check: one for one in skipped}.values())


def _unverified_flags(setup: Setup) -> Iterator[Skipped]:
    """The flags that are neither the framework's nor seen in the program, which may well refuse them."""
    launch, program = setup.launch, setup.program
    if not launch.has_command or launch.launcher in COMMANDS or (program and program.is_closed):
        return
    known = {*setup.setting_names, *(program.own_flags if program else ())}
    # Every stock script is told its model, its data and its recipe.
    known |= {"model_name_or_path", "config", *(path.key for path in setup.data_paths)}
    flags = read_flags(launch.arguments, {}).flags
    foreign = [flag.spelling for flag in flags if known.isdisjoint((flag.key, flag.key.removeprefix("no_")))]
    if foreign and HOLE not in launch.program.text:
        names = listed(dict.fromkeys(foreign), most=3)
        yield Skipped(UNKNOWN_SETTING.name, f"whether {launch.program.text} takes {names}")


def _absent_configs(setup: Setup) -> Iterator[Skipped]:
    """The program stops if such a file is not on the machine that trains either."""
    launch = setup.launch
    named = (one.text for one in named_values(launch.arguments) if one.text.endswith((".yaml", ".yml", ".toml")))
    told = " ".join(setup.settings.gaps)
    absent = [path for path in dict.fromkeys(named) if path not in told and not _is_at_hand(path, launch.workspace)]
    if absent and launch.has_command:
        names = listed((path.replace(HOLE, "…") for path in absent), most=3)
        yield Skipped(MALFORMED_CONFIG.name, f"{names}, which {'was' if len(absent) == 1 else 'were'} not found")


def _unknown_values(setup: Setup) -> Iterator[Skipped]:
    """A value of which nothing is known may be empty, or of a type that the program refuses."""
    names = list(dict.fromkeys(one.name for one in named_values(setup.launch.arguments) if one.text == HOLE))
    named = [name for name in names if name]
    if len(named) == 1:
        yield Skipped(INVALID_VALUE.name, f"the value of {named[0]}, which is not known")
    elif named:
        yield Skipped(INVALID_VALUE.name, f"the values of {listed(named, most=3)}, which are not known")
    elif names:
        yield Skipped(INVALID_VALUE.name, "an argument that is not known")


def _is_at_hand(path: str, workspace: Workspace) -> bool:
    return bool(workspace.find(path)) or os.path.normpath(os.path.join(workspace.cwd, path)) in workspace.written
