"""The output folder of Trainer or of a framework that is built on it, or one of its checkpoints."""

from __future__ import annotations

import os

from analyzer.inputs.run_folders import tensorboard, trainer, trainer_wrappers
from analyzer.inputs.run_folders.reading import Reader, Reading, RunFile, newest
from analyzer.logs.records import RunRecord

CHECKPOINT = r"checkpoint-(\d{1,15})"
# A file that is written as the run goes, and is this much newer than the final state, is of a later attempt.
_LATER_ATTEMPT_SECONDS = 600
# Two files that differ in one of these are of different attempts.
_TELLING_SETTINGS = ("per_device_train_batch_size", "gradient_accumulation_steps", "num_train_epochs", "max_steps")


def read_folder(folder: str, names: list[str], reading: Reading) -> list[RunRecord]:
    """Of the checkpoints only the newest whole one is opened, so a folder with thousands takes no longer."""

    def read(name: str, reader: Reader) -> list[RunRecord]:
        return reading.read(os.path.join(folder, name), reader)

    running = [
        *read(trainer_wrappers.LLAMA_FACTORY_LOG, trainer_wrappers.read_llama_factory_log),
        *read(trainer_wrappers.SWIFT_LOG, trainer_wrappers.read_swift_log),
    ]
    final = [
        *read(trainer.STATE, trainer.read_state),
        *read("train_results.json", trainer.read_results),
        *read(trainer.ARGUMENTS, trainer.read_arguments),
        *(read("README.md", trainer.read_model_card) if reading.files.size(os.path.join(folder, "README.md")) else ()),
        *read("config.json", trainer.read_model_config),
    ]
    launch = [
        *read("args.json", trainer_wrappers.read_swift_arguments),
        *read("training_args.yaml", trainer_wrappers.read_llama_factory_recipe),
    ]
    saved = _newest_checkpoint(folder, names, reading)
    events = _newest_events(os.path.join(folder, "runs"), reading)
    if _is_outdated(final, [*running, *events], reading):
        final = []
    if _is_outdated(final, saved, reading) and not _agree(final, saved):
        final = []
    kept: list[RunRecord] = []
    for group in (running, launch, final, saved, events):
        if _agree(kept, group):
            kept += group
    return kept


def read_checkpoint_files(folder: str, reading: Reading) -> list[RunRecord]:
    readers = {
        trainer.STATE: trainer.read_state,
        trainer.ARGUMENTS: trainer.read_arguments,
        "config.json": trainer.read_model_config,
    }
    return [record for name, reader in readers.items() for record in reading.read(os.path.join(folder, name), reader)]


def _newest_checkpoint(folder: str, names: list[str], reading: Reading) -> list[RunRecord]:
    own = newest([os.path.basename(os.path.abspath(folder))], CHECKPOINT)
    found = newest(names, CHECKPOINT)
    if found is None:
        return [_named_step(folder, own[1], reading)] if own else []
    path = os.path.join(folder, found[0])
    # Trainer writes the state last, so a job that died while saving left a checkpoint without one.
    earlier = newest([name for name in names if name != found[0]], CHECKPOINT)
    if earlier and not _has_state(path, reading) and _has_state(os.path.join(folder, earlier[0]), reading):
        reached = _named_step(path, found[1], reading)._replace(checkpoint=None)
        path = os.path.join(folder, earlier[0])
        return [*read_checkpoint_files(path, reading), _named_step(path, earlier[1], reading), reached]
    return [*read_checkpoint_files(path, reading), _named_step(path, found[1], reading)]


def _has_state(checkpoint: str, reading: Reading) -> bool:
    return reading.files.is_file(os.path.join(checkpoint, trainer.STATE))


def _named_step(checkpoint: str, step: int, reading: Reading) -> RunRecord:
    value = RunFile(checkpoint, reading.files).fact("checkpoint of step", step)
    return RunRecord(checkpoint, quantities={"last_step": value}, checkpoint=value)


def _newest_events(runs: str, reading: Reading) -> list[RunRecord]:
    """Each attempt has a folder in `runs/`. Their names start with a month's name, so the files' names are sorted."""
    folders = [runs, *(os.path.join(runs, name) for name in reading.files.list_folder(runs))]
    listed = {folder: reading.files.list_folder(folder) for folder in folders}
    found = [(name, folder) for folder in folders for name in listed[folder] if name.startswith(tensorboard.EVENTS)]
    return tensorboard.read_folder(max(found)[1], listed[max(found)[1]], reading) if found else []


def _is_outdated(final: list[RunRecord], others: list[RunRecord], reading: Reading) -> bool:
    """Whether files that show a run under way were written well after the files that were saved at an end."""
    under_way = [one for one in others if "last_step" in one.quantities and not one.finished]
    ages = [[reading.files.idle_seconds(one.path) for one in group] for group in (final, under_way)]
    final_age, other_age = (min((age for age in group if age is not None), default=None) for group in ages)
    return final_age is not None and other_age is not None and final_age - other_age > _LATER_ATTEMPT_SECONDS


def _agree(first: list[RunRecord], second: list[RunRecord]) -> bool:
    """Whether the two may be of one run. An output folder is often used again with other settings."""
    ours, theirs = _telling_facts(first), _telling_facts(second)
    return all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys())


def _telling_facts(records: list[RunRecord]) -> dict[str, object]:
    facts = {
        key: value.number for one in reversed(records) for key, value in {**one.settings, **one.quantities}.items()
    }
    return {key: facts[key] for key in (*_TELLING_SETTINGS, "total_steps") if facts.get(key) is not None}
