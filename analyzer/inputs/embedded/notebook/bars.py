"""Trainer's progress bar in a notebook, as the line that it would draw in a terminal."""

from __future__ import annotations

import re

# NotebookProgressBar of transformers: `[ 99/250 1:14:31 < 1:56:00, 0.02 it/s, Epoch 0.01/1]`. An evaluation's bar
# names no epoch.
NOTEBOOK_BAR = (
    r"\[ *(?P<step>\d{1,12})/(?P<total>[1-9]\d{0,11}) (?P<elapsed>[\d:]{1,12})(?: < (?P<left>[\d:]*))?"
    r"[^\]\n]{0,100}Epoch [^\]\n]{1,50}\]"
)


def as_tqdm(bar: re.Match[str]) -> str:
    step, total = int(bar["step"]), int(bar["total"])
    seconds = sum(int(part or 0) * 60**power for power, part in enumerate(reversed(bar["elapsed"].split(":")[-3:])))
    elapsed = bar["elapsed"] if seconds else "00:00"
    left = bar["left"] or ("00:00" if step == total else "?")
    rate = f"{seconds / step:.2f}s/it" if seconds and step else "?it/s"
    return f"{100 * step // total:3}%|          | {step}/{total} [{elapsed}<{left}, {rate}]"
