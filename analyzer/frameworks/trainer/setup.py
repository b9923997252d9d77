"""A Trainer launch's settings, and the files and doubts that go with them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from analyzer.frameworks.trainer.arguments import nested, read_arguments
from analyzer.frameworks.trainer.flag_table import tabled_classes, trainer_schema
from analyzer.frameworks.trainer.parsing import check_arguments
from analyzer.frameworks.trainer.recognition import own_loader
from analyzer.frameworks.trainer.schedule import resumes_from
from analyzer.launch.model import Launch
from analyzer.planning.setup import Doubt, Setup
from analyzer.python.program import Program
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.values import Value

_DATA_KEYS = ("train_file", "data_path", "train_data_path", "dataset_name", "dataset_path")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrainerSetup(Setup):
    # None where the framework has a parser of its own.
    parsing: Verdict | None = None
    has_deepspeed: bool = False
    has_unsloth: bool = False


def parse(
    launch: Launch, words: Sequence[Word], entry: Program | None, configs: Sequence[str], companions: Sequence[str]
) -> TrainerSetup:
    """The words as HfArgumentParser reads them. Without the entry script, it is taken to have all these classes."""
    classes, is_closed = (*configs, *companions), False
    if entry and not entry.parsed_classes.isdisjoint(configs):
        classes = tuple(sorted(entry.parsed_classes.intersection(tabled_classes())))
        is_closed = entry.is_closed and len(classes) == len(entry.parsed_classes)
    schema = trainer_schema(*classes)
    arguments = read_arguments(launch, words, entry, schema, configs)
    # Only the script's own parser knows all its flags, and may then be named as what lacks one.
    checked = schema.but(title=os.path.basename(entry.path)) if entry and is_closed else schema.but(is_whole=False)
    parsing, settings = check_arguments(launch, arguments, entry, checked), arguments.settings
    if is_closed:
        # A launcher's flag after the script is only doubted while the script might define it.
        refused = {flag.key for flag in arguments.flags.flags if not flag.known}
        failures = (one._replace(certain=one.certain or one.finding.subject in refused) for one in launch.failures)
        launch = launch._replace(failures=tuple(failures))
    return TrainerSetup(
        launch=launch,
        program=entry,
        settings=settings,
        layout=launch.layout,
        failures=tuple(arguments.failures),
        data_paths=[settings.given[key] for key in _DATA_KEYS if key in settings and settings.is_set(key)][:1],
        setting_names=trainer_schema(*configs, *companions).settings,
        parsing=parsing,
    )


def with_companion_files(setup: TrainerSetup) -> TrainerSetup:
    """Adds what accelerate's and DeepSpeed's configs set."""
    launch, settings = setup.launch, setup.settings.changed({})
    if "accelerator_config" in settings:
        config = nested(settings, "accelerator_config", launch)
        if config is None or "split_batches" in config:
            unknown = Value.unknown("accelerator_config", spans=settings.get("accelerator_config").spans)
            settings.put("split_batches", config["split_batches"] if config else unknown)
    for key, value in launch.options.given.items():
        if key.startswith("parallelism_config."):
            settings.put(key.partition(".")[2], value)
    has_own = "deepspeed" in settings and settings.is_set("deepspeed") is not False
    if not has_own and launch.options.text("distributed_type") != "DEEPSPEED":
        return replace(setup, settings=settings)
    from analyzer.frameworks.trainer.with_deepspeed import read_deepspeed

    verdict = read_deepspeed(launch, settings)
    failures, findings = (*setup.failures, *verdict.failures()), (*setup.findings, *verdict.findings)
    return replace(setup, settings=settings, failures=failures, findings=findings, has_deepspeed=True)


def find_doubt(settings: Settings, entry: Program | None) -> Doubt | None:
    if reason := own_loader(entry):
        return Doubt(reason)
    if "doc_stride" in settings:
        return Doubt("under doc_stride a long row becomes several, and steps count those", settings.get("doc_stride"))
    if (resume := resumes_from(settings)) is not None and resume.known:
        return Doubt(
            "up to transformers 5.1, a resumed run takes its checkpoint's batch size, and not the flag's", resume
        )
    return None
