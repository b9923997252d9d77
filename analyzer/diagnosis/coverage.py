"""The checks that could not be made on a run, so that a clean result claims no more than it has earned."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.engine.prediction import Prediction
from analyzer.findings import Skipped, listed
from analyzer.frameworks.registry import COMMANDS
from analyzer.planning.errors import UNKNOWN_SETTING
from analyzer.planning.setup import Setup
from analyzer.settings.flags import read_flags
from analyzer.source import HOLE


def skipped_checks(prediction: Prediction) -> list[Skipped]:
    setup = prediction.setup
    skipped = [*prediction.leading.plan.skipped, *_unverified_flags(setup)]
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
