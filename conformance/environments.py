"""One virtual environment for each set of releases, all sharing one torch."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The large packages that every release accepts.
_SHARED = ("numpy", "pandas", "pyarrow")
# TRL before 0.18 imports rich without always requiring it.
_ALWAYS = ("transformers", "trl", "accelerate", "datasets", "rich")


def label(pins: Sequence[str]) -> str:
    return "-".join(sorted(pins)).replace("==", "-")


def prepare(pins: Sequence[str], torch: str) -> Path:
    """The Python of an environment that holds these releases, built unless it is already there."""
    torch_pin = f"torch=={torch}"
    home = ROOT / ".venv-conformance" / f"python-{sys.version_info.major}.{sys.version_info.minor}-torch-{torch}"
    shared = _build(home / "shared", [torch_pin, *_SHARED])
    # Naming torch again keeps pip from replacing it to suit another package.
    return _build(home / label(pins), [torch_pin, *pins, *_ALWAYS], shared)


def _build(folder: Path, requirements: Sequence[str], shared: Path | None = None) -> Path:
    python, complete = folder / "bin" / "python", folder / "complete"
    if not complete.exists():
        print(f"installing {' '.join(requirements)}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        if shared:
            (_site_packages(python) / "shared.pth").write_text(f"{_site_packages(shared)}\n")
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements], check=True)
        complete.touch()
    return python


def _site_packages(python: Path) -> Path:
    return next(python.parent.parent.glob("lib/python*/site-packages"))
