import os
import random

import pytest

from analyzer.files import DiskFiles, Workspace
from analyzer.settings.hydra.config import HydraApp, read_hydra
from analyzer.shell.model import Command, Word
from analyzer.source import Span


@pytest.fixture
def seeded():
    """Random generators, as many as FUZZ_EXAMPLES says."""
    return [random.Random(seed) for seed in range(int(os.environ.get("FUZZ_EXAMPLES", "60")))]


@pytest.fixture
def words():
    """Makes words, each on a line of its own."""

    def make(*texts):
        return [Word(text, Span("train.sh", line, 1, line, len(text) + 1, text)) for line, text in enumerate(texts, 1)]

    return make


@pytest.fixture
def read(tmp_path, words):
    """Reads overrides on top of `conf/main.yaml`, after writing the files that are given."""

    def run(*texts, files=None, folder=tmp_path, **program):
        for name, text in (files or {}).items():
            path = folder / "conf" / f"{name}.yaml"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        (start,) = words("python")
        command = Command((start,), start.span, start.span, Workspace(DiskFiles(), str(folder / "train.sh")))
        return read_hydra(words(*texts), command, HydraApp(str(folder), "conf", "main", **program))

    return run
