"""A config's keys against the project's dataclasses, pydantic models and TypedDicts."""

import json

import pytest

CLASSES = """\
from typing import Annotated
from pydantic import Field
from pydantic_config import BaseConfig

class Buffer(BaseConfig):
    easy_fraction: float = 0
    hard_fraction: float = 0
    easy_threshold: float = 1

class Processes(BaseConfig):
    scheduler: str = "local"
    hosts: int = 1
    procs: int = 1
    with_gpus: bool = False

class Logging(BaseConfig):
    run_label: str = ""

class Run(BaseConfig):
    lr: float = 0.1
    rounds: int = 1
    patience: int = 1
    smoothing: float = 0
    log: Logging
    buffer: Annotated[
        Buffer | None,
        Field(description="What is kept."),
    ] = None

def unrelated(easy_border, num_gpus):
    pass
"""
TOP = "lr = 0.1\nrounds = 2\npatience = 3\nsmoothing = 0.1\n"
BUFFER = "[buffer]\neasy_fraction = 0.1\nhard_fraction = 0.1\n"
WORKERS = '[workers]\nscheduler = "slurm"\nhosts = 1\nprocs = 4\n'


@pytest.mark.parametrize(
    ("text", "code", "help"),
    [
        (f"{BUFFER}easy_threshold = 1\n{WORKERS}with_gpus = true\n", "", None),
        (f"{BUFFER}easy_border = 1\n", "", "did you mean easy_threshold?"),
        (f"{BUFFER}easy_border = 1\n", "border = raw['buffer'].pop('easy_border')\n", None),
        (f"{WORKERS}num_gpus = 4\n", "", "did you mean with_gpus?"),
        (f"{WORKERS}num_gpus = 4\n", "NAMES = {'num_gpus': 'with_gpus'}\n", None),
        ('run_label = "first"\n', "", "it is a setting of the section log"),
    ],
)
def test_a_key_that_the_class_of_its_section_lacks(write, command, text, code, help):
    folder = write({".git/HEAD": "", "settings.py": CLASSES + code, "conf/run.toml": TOP + text})
    findings = json.loads(command("--format", "json", "conf/run.toml", folder=folder).out)["findings"]
    assert [one["help"] for one in findings if one["rule"] == "unknown-setting"] == ([[help]] if help else [])
