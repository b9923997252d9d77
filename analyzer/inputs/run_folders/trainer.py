"""The files that transformers' Trainer saves, in its output folder and in each checkpoint."""

from __future__ import annotations

import io
import re
from typing import Any

from analyzer.errors import InputError
from analyzer.inputs.run_folders.history import History
from analyzer.inputs.run_folders.reading import RunFile, count_of, line_of_key
from analyzer.inputs.run_folders.recognition import settings_record
from analyzer.logs.records import RunRecord
from analyzer.releases import Clue, Strength
from analyzer.values import parse_number

STATE, ARGUMENTS = "trainer_state.json", "training_args.bin"
_MAX_PICKLE_BYTES = 4 * 2**20
# Attributes that hold the state of the process, and no setting.
_RUNTIME_STATE = ("distributed_state", "deepspeed_plugin", "hf_deepspeed_config", "local_rank")
_CARD_SETTINGS = {
    "learning_rate": "learning_rate",
    "gradient_accumulation_steps": "gradient_accumulation_steps",
    "num_epochs": "num_train_epochs",
    "training_steps": "max_steps",
}


def read_state(file: RunFile) -> RunRecord:
    history = History(file, has_every_metric=True)

    def fold_history(entry: dict[str, Any]) -> dict[str, Any] | None:
        """Each entry is let go at once, since a long run's history has hundreds of thousands."""
        if "step" not in entry or "log_history" in entry:
            return entry
        history.add(entry, "step", entry["step"])
        return None

    state, text = file.json(fold_history)
    step, total = ((key, state.get(key), line_of_key(text, key)) for key in ("global_step", "max_steps"))
    quantities = file.counts(last_step=step, total_steps=total)
    if "last_step" not in quantities:
        raise InputError(f"{file.path} has no global_step, so it is no state that Trainer saved.")
    record = history.record(RunRecord(file.path, "hf-trainer", quantities=quantities))
    line = line_of_key(text, "train_runtime")
    return record._replace(finished=record.finished and record.finished._replace(line=line, end_line=line))


def read_arguments(file: RunFile) -> RunRecord:
    """`torch.save` writes a zip archive with a pickle in it."""
    import zipfile
    import zlib

    from analyzer.inputs.run_folders.pickles import plain_data

    with file.open() as stream:
        data = stream.read(_MAX_PICKLE_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            member = next((name for name in archive.namelist() if name.endswith("data.pkl")), "")
            with archive.open(member) as pickled:
                arguments = plain_data(pickled.read(_MAX_PICKLE_BYTES))
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{file.path} is damaged, or is not what torch.save writes.") from error
    if not isinstance(arguments, dict):
        raise InputError(f"{file.path} holds no training arguments.")
    # A setting that is an object or a dict may refer to itself, so only the plain ones and their top level are taken.
    kept = {
        key: {name: item for name, item in value.items() if not isinstance(item, dict)}
        if isinstance(value, dict)
        else value
        for key, value in arguments.items()
        if key not in _RUNTIME_STATE and not key.startswith("_")
    }
    state = arguments.get("distributed_state")
    processes = state.get("num_processes") if isinstance(state, dict) else None
    quantities = file.counts(world_size=("num_processes", processes, 1))
    if (count_of(arguments.get("_n_gpu")) or 0) > 1:
        # One process spreads its batch over several GPUs with DataParallel.
        quantities |= file.counts(visible_gpus=("_n_gpu", arguments["_n_gpu"], 1))
    return settings_record(file, file.settings(kept))._replace(quantities=quantities)


def read_results(file: RunFile) -> RunRecord:
    """train_results.json, which is written when training has ended."""
    results, text = file.json()
    history = History(file)
    history.add(results, "", None, line_of_key(text, "train_runtime"))
    return history.record(RunRecord(file.path))


def read_model_config(file: RunFile) -> RunRecord:
    """config.json, into which transformers writes its own version when it saves a model."""
    config, text = file.json()
    key = "transformers_version"
    return RunRecord(file.path, clues=version_clue(file, "transformers", config.get(key), line_of_key(text, key)))


def read_model_card(file: RunFile) -> RunRecord:
    """The README.md that Trainer generates. Any other gives nothing."""
    lines = file.text().splitlines()
    if "### Training hyperparameters" not in lines:
        return RunRecord(file.path)
    listed = {
        match[1]: (match[1], parse_number(match[2]), number)
        for number, line in enumerate(lines, 1)
        if (match := re.fullmatch(r"- (\w+): (\S+)", line.strip()))
    }
    # Without `num_devices` the card's train_batch_size may be that of several GPUs under DataParallel.
    keys = _CARD_SETTINGS | ({"train_batch_size": "per_device_train_batch_size"} if "num_devices" in listed else {})
    settings = {keys[name]: file.fact(*found) for name, found in listed.items() if name in keys and found[1]}
    absent = ("", None, 1)
    quantities = file.counts(
        world_size=listed.get("num_devices", absent),
        samples_per_step=listed.get("total_train_batch_size") or listed.get("train_batch_size", absent),
    )
    clues = [
        clue
        for number, line in enumerate(lines, 1)
        if line.startswith("- Transformers ")
        for clue in version_clue(file, "transformers", line.split()[-1], number)
    ]
    return RunRecord(file.path, "hf-trainer", settings, quantities=quantities, clues=clues)


def version_clue(file: RunFile, package: str, version: object, line: int) -> list[Clue]:
    try:
        return [Clue.parse(f"{package}=={version}", Strength.LOG_VERSION, file.span(package, version, line))]
    except ValueError:
        return []
