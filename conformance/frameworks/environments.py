"""One virtual environment for each framework, all sharing one torch.

pip cannot leave a requirement out, and LLaMA-Factory requires gigabytes that training on text never imports. So uv
installs the frameworks, and pip only torch.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from conformance.environments import ROOT, label

TORCH = "torch==2.13.0"
_LEFT_OUT = ("torch", "torchvision", "torchaudio", "gradio")


def prepare(requirements: Sequence[str]) -> Path:
    """The Python of an environment that holds these requirements, built unless it is already there."""
    home = ROOT / ".venv-conformance" / f"frameworks-python-{sys.version_info.major}.{sys.version_info.minor}"
    shared = home / label([TORCH])
    if not (shared / "complete").exists():
        _run(sys.executable, "-m", "venv", "--clear", shared)
        _run(shared / "bin" / "python", "-m", "pip", "install", "--quiet", "--no-compile", TORCH, "uv")
        (shared / "left-out.txt").write_text("\n".join(_LEFT_OUT))
        (shared / "complete").touch()
    folder = home / label([one for one in requirements if "==" in one])
    if not (folder / "complete").exists():
        print(f"installing {' '.join(requirements)}", file=sys.stderr)
        _install(folder, requirements, shared)
        (folder / "complete").touch()
    return folder / "bin" / "python"


def _install(folder: Path, requirements: Sequence[str], shared: Path) -> None:
    _run(sys.executable, "-m", "venv", "--clear", "--without-pip", folder)
    install = shared / "bin" / "uv", "pip", "install", "--quiet", "--python", folder
    _run(*install, "--excludes", shared / "left-out.txt", *requirements)
    packages = _site_packages(folder)
    (packages / "shared.pth").write_text(f"{_site_packages(shared)}\n")
    # LLaMA-Factory imports it at the top of a module, and uses it only for sound.
    (packages / "torchaudio.py").touch()


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def _site_packages(folder: Path) -> Path:
    return next(folder.glob("lib/python*/site-packages"))
