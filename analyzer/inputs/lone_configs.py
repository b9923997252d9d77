"""A config that is given alone and is no recipe: the scripts that use it, and what its loader would refuse."""

from __future__ import annotations

import os
import re

from analyzer.diagnosis.project.config import Config
from analyzer.diagnosis.project.config_files import config_findings
from analyzer.diagnosis.project.runs import without_echoes
from analyzer.diagnosis.project.siblings import MAX_LENGTH
from analyzer.diagnosis.project.vocabulary import Vocabulary
from analyzer.errors import InputError
from analyzer.files import SCRIPT_ENDINGS, Files, Workspace
from analyzer.findings import Finding, Severity
from analyzer.planning.configs import repeated_key_failures
from analyzer.repository import Repository
from analyzer.settings.documents import entries, read_document
from analyzer.source import Source

MAX_SCRIPTS = 20
_TRAINING_KEY = (
    r"(?im)(?:\blr|learning.rate|batch.size|epochs?|train.iters|optim\w{0,40}|fine.?tune|_target_|\bmodel|train(?:er|ing)?"
    r"""|distributed_type|_base_|inherit|base_config|max_steps|n(?:um)?.layers)["']?(?::| =|\]\s*$)"""
)
# JSON is also the format of data, of results and of a checkpoint's files.
_JSON_TRAINING_KEY = r'(?i)(?:\blr|learning.rate|batch.size|max_steps|zero_optimization)" *:'


def scripts_naming(config: Source, files: Files) -> list[str]:
    """The repository's scripts that name the config outside a comment. Hydra's flag gives it without its ending."""
    repository = Repository.around(Workspace(files, config.path))
    name = os.path.basename(config.path)
    stem = os.path.splitext(name)[0]
    # Where the name is not the only one of its kind, its folder must be named too.
    tail = name if len(repository.named(name)) == 1 else "/".join(repository.relative(config.path).split("/")[-2:])
    by_stem = rf"|--config[-_]name[ =]+[\"']?{re.escape(stem)}(?![\w.-])" if tail == name else ""
    naming = re.compile(rf"(?m)^[^#\n]*?(?:(?<![\w.-]){re.escape(tail)}{by_stem})")
    scripts = (path for path in repository.mentioning(stem, SCRIPT_ENDINGS) if naming.search(repository.text(path)))
    return [os.path.relpath(repository.absolute(path)) for path in scripts][:MAX_SCRIPTS]


def own_faults(config: Source, files: Files, is_in_use: bool = True) -> list[Finding]:
    """What is wrong with a training config. For one that `is_in_use`, the program that loads it is evaluated too."""
    try:
        document = read_document(config, files)
    except InputError:
        return []
    defaults = entries(document).get("defaults")
    is_hydras = defaults is not None and isinstance(defaults.data, list)
    refused = [failure.finding for failure in repeated_key_failures(document, "Hydra")] if is_hydras else []
    if not is_hydras and not is_about_training(config):
        return []
    workspace = Workspace(files, config.path)
    found = [*refused, *without_echoes(list(config_findings(config, workspace)), refused)]
    if is_in_use and not scripts_naming(config, files):
        from analyzer.diagnosis.project.loaders import loading_faults

        alarms = [one for one in found if one.severity > Severity.NOTE]
        stops = without_echoes(list(loading_faults(Config(config, document, Vocabulary.around(workspace)))), alarms)
        found += (stop for stop in stops if not any(one.subject.rpartition(".")[2] in stop.message for one in alarms))
    return found


def is_about_training(config: Source) -> bool:
    *folders, name = config.path.split(os.sep)
    if ".github" in folders or name in ("pyproject.toml", "analyze.toml"):
        return False
    if name.endswith(".json"):
        return len(config.text) <= MAX_LENGTH and bool(re.search(_JSON_TRAINING_KEY, config.text))
    return bool(re.search(_TRAINING_KEY, config.text))
