import io

import pytest

from analyzer.frameworks.registry import PACKAGE_NAMES
from analyzer.logs.scan import scan


@pytest.fixture(scope="session")
def read():
    """Scans a text or bytes for some patterns."""

    def scan_text(text, *patterns):
        stream = io.BytesIO(text.encode() if isinstance(text, str) else text)
        return scan("train.log", stream, patterns, packages=PACKAGE_NAMES)

    return scan_text


@pytest.fixture(scope="session")
def draw():
    """tqdm's redraws for some counts, at a steady pace in seconds."""

    def redraws(counts, total, label="", pace=2, under=False, since=0):
        text = ""
        for count in counts:
            seconds = count * pace + since
            times = f"{seconds // 60:02}:{seconds % 60:02}<09:59, {pace:5.2f}s/it" if count else "00:00<?, ?it/s"
            bar = f"\r{label}{': ' if label else ''}{100 * count // total:3}%|██▌   | {count}/{total} [{times}]"
            text += f"\n{bar}\x1b[A" if under else bar
        return text

    return redraws
