"""A bug report or a question is one story: one launch, the files that it shows, and one log."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from analyzer.files import Workspace
from analyzer.inputs.embedded.model import Embedded, Form, Stated
from analyzer.inputs.embedded.notebook.bars import NOTEBOOK_BAR, as_tqdm
from analyzer.inputs.embedded.placeholders import with_placeholders_unknown
from analyzer.inputs.embedded.prefilter import has_launch
from analyzer.inputs.embedded.python_file import launch_of
from analyzer.inputs.embedded.text import file_names, substituted
from analyzer.inputs.paste.prose import read_prose
from analyzer.inputs.paste.quoted_python import quoted_script
from analyzer.inputs.paste.shown_files import Role, ShownFile, by_name, shown_files
from analyzer.inputs.paste.split import Paste, split_paste
from analyzer.source import Source

_ACCELERATE_CONFIG = "default_config.yaml"
_EXCERPT = "an excerpt may leave out the setting that explains it"


class Report(NamedTuple):
    # What may be the launch, the likeliest first.
    choices: list[Embedded]
    log: Source | None


def read_report(source: Source, workspace: Workspace) -> Report:
    paste = split_paste(source)
    arguments, stated = _arguments_and_stated(source, paste)
    shown = shown_files(source, paste)
    python = quoted_script(source, paste.python)
    command = [_command(paste.script, shown, python, workspace)] if paste.script else []
    others = _without_command(shown, python)
    if arguments or stated.settings:
        others.append(Embedded(arguments or Source(source.path, ""), Form.ARGUMENTS, doubt=_EXCERPT))
    launches = paste.script is not None and has_launch(paste.script.text)
    choices = [*command, *others] if launches else [*others, *command]
    log = paste.log and substituted(paste.log, NOTEBOOK_BAR, as_tqdm)
    return Report([choice._replace(stated=stated) for choice in choices], log)


def _arguments_and_stated(source: Source, paste: Paste) -> tuple[Source | None, Stated]:
    """The bare arguments, and what the text states besides them."""
    stated = read_prose(paste.prose) if paste.prose else Stated()
    arguments, flags = paste.arguments, [word for word in stated.settings if word.text.startswith("--")]
    stated_text = " ".join(word.text for word in flags)
    if arguments and "per_device_train_batch_size" in stated_text and not re.search(r"--|\w\.\w+=", arguments.text):
        # Trainer takes no `name=value`, so these lines only list its settings, as a sentence would.
        arguments = None
    pasted = arguments.text if arguments else ""
    if pasted and "--" not in pasted:
        stated = stated._replace(settings=tuple(word for word in stated.settings if word not in flags))
    names = set(re.findall(r"\w[\w.]*", pasted.replace("-", "_").replace("__", " ")))
    settings = [word for word in stated.settings if word.text.lstrip("-").partition("=")[0] not in names]
    is_grpo = bool(re.search("GRPO|grpo|reward_std", source.text))
    conflicts = {name: values for name, values in stated.conflicts.items() if name not in names}
    return arguments, stated._replace(settings=tuple(settings), conflicts=conflicts, is_grpo=is_grpo)


def _command(script: Source, shown: list[ShownFile], python: Source | None, workspace: Workspace) -> Embedded:
    script = with_placeholders_unknown(script)
    configs = [block for block in shown if block.role is Role.ACCELERATE]
    if len(configs) == 1 and not re.search("--config[_-]file", script.text):
        # A config that is shown and not named is the one that `accelerate config` saved.
        option = f"launch --config_file {_ACCELERATE_CONFIG}"
        script = substituted(script, r"(?<=accelerate )launch\b", lambda _: option)
    files = by_name(script.text, shown)
    written = {name: block.text for name, block in files.items()}
    doubt = _EXCERPT if any(block.is_shortened for block in files.values()) else ""
    programs = [name for name in file_names(script.text) if name.endswith(".py")]
    if python and len(programs) == 1 and not workspace.find(programs[0]):
        written[os.path.normpath(programs[0])], doubt = python, _EXCERPT
    return Embedded(script, written=written, doubt=doubt)


def _without_command(shown: list[ShownFile], python: Source | None) -> list[Embedded]:
    choices = []
    if python:
        launch = launch_of(python, name="train.py")
        files = {name: block.text for name, block in by_name(python.text, shown).items()}
        choices.append(launch._replace(form=Form.PYTHON_EXCERPT, written={**files, **launch.written}, doubt=_EXCERPT))
    recipes = [block for block in shown if block.role in (Role.RECIPE, Role.OTHER)]
    for recipe in sorted(recipes, key=lambda block: (block.role is Role.OTHER, -len(block.text.lines)))[:2]:
        files = {name: block.text for name, block in by_name(recipe.text.text, shown).items()}
        # Without the model's name it is only the part of a recipe that its author thought of interest.
        is_whole = not recipe.is_shortened and re.search(r"(?m)^\W*(?:model\w*|base_model)\W*:", recipe.text.text)
        choices.append(Embedded(recipe.text, Form.RECIPE, written=files, doubt="" if is_whole else _EXCERPT))
    return choices
