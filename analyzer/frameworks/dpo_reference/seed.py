"""`get_batch_iterator` in preference_datasets.py (f8b8c0f) gives `random.seed` a NumPy integer."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from analyzer.findings import Failure
from analyzer.frameworks.dpo_reference import PYTHON
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.errors import INVALID_VALUE, failure
from analyzer.releases import release
from analyzer.values import Value

SEED_REFUSED = "The only supported seed types are"
_REFUSED_SINCE = "3.11"
_STOCK_LINES = {
    "preference_datasets.py": r"TemporarilySeededRandom\(next\(",
    "utils.py": r"(?s)self\.seed = seed\b.* random\.seed\(self\.seed\)",
}


def seed_failure(*values: Value) -> Failure:
    message = f"the trainer seeds its shuffle with a NumPy integer, which Python {_REFUSED_SINCE} and newer refuse"
    help = ["use Python 3.10, or wrap the seed in int() in get_batch_iterator"]
    return failure(INVALID_VALUE, message, values, [SEED_REFUSED], help=help, subject="seed")


def has_stock_seeding(launch: Launch) -> bool:
    """Copies that are still in use have often mended it."""
    folder = os.path.dirname(launch.program.text)
    sources = ((launch.workspace.read(os.path.join(folder, name)), line) for name, line in _STOCK_LINES.items())
    return all(source is None or re.search(line, source.text) for source, line in sources)


def interpreter_failures(launch: Launch, era: Era) -> Iterator[Failure]:
    """Only where something says which Python runs: nearly every launch would get a warning otherwise."""
    words = launch.command.words
    named = re.search(r"python(3\.\d+)$", words[0].text) if words else None
    version = release(named[1]) if named else era.allowed[PYTHON.name].low
    if version >= release(_REFUSED_SINCE):
        yield seed_failure(*([words[0].value()] if named else []))
