"""What the measuring tools share: reading other people's repositories, and running `analyze` in them."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

INSTALLED_ANALYZE = Path(sys.executable).with_name("analyze")
SCRIPT_SUFFIXES = (".sh", ".bash", ".slurm", ".sbatch", ".pbs")
TIMEOUT_SECONDS = 600


class MeasureError(Exception):
    """Something that a measurement needs is missing or malformed."""


class NoReport(Exception):
    """`analyze` hung, crashed or refused its arguments."""


@dataclass(frozen=True)
class Report:
    runs: list[Json]
    findings: list[Json]
    internal_errors: int


def analyze(program: Path, arguments: list[str], folder: Path) -> Report:
    """Runs `analyze` without the repository's own settings, which could switch rules off."""
    command = [str(program), "--isolated", "--format", "json", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise NoReport(f"no report within {TIMEOUT_SECONDS} s") from error
    except OSError as error:
        raise MeasureError(f"cannot run {program}: {error.strerror}") from error
    complaints = done.stderr.decode(errors="replace").strip()
    try:
        report = json.loads(done.stdout)
    except ValueError as error:
        raise NoReport(f"no report (exit status {done.returncode}): {complaints[-200:]}") from error
    return Report(report["runs"], report["findings"], complaints.count("internal error"))


@dataclass(frozen=True)
class Clone:
    """The history of a repository, which `name` gives as owner/name."""

    name: str
    git_directory: Path

    @classmethod
    def find(cls, clones: Path, name: str) -> "Clone":
        """The clone is the folder owner+name, bare or not, or the folder `repo` inside that."""
        folder = clones.resolve() / name.replace("/", "+")
        for git_directory in (folder / ".git", folder, folder / "repo"):
            if (git_directory / "HEAD").is_file():
                return cls(name, git_directory)
        raise MeasureError(f"{name} is not cloned: git clone --bare https://github.com/{name} {folder}")

    def git(self, *arguments: str) -> str:
        return _git(f"--git-dir={self.git_directory}", *arguments)

    def unpack(self, commit: str, folder: Path) -> None:
        """Makes the folder a repository that holds the commit's files, and nothing of the history after it."""
        tree = self.git("rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}").strip()
        _git("init", "--quiet", str(folder))
        # The new repository borrows the clone's objects, so nothing is copied twice and the clone is not written to.
        alternates = folder / ".git" / "objects" / "info" / "alternates"
        alternates.write_bytes(os.fsencode(self.git_directory / "objects") + b"\n")
        _git("-C", str(folder), "read-tree", tree)
        # A clone made with a limit on the size of files lacks the largest ones. They are left out.
        listed = self.git("rev-list", "--objects", "--missing=print", tree).splitlines()
        missing = {line[1:] for line in listed if line.startswith("?")}
        entries = _git("-C", str(folder), "ls-files", "--stage", "-z").split("\0")[:-1]
        paths = [entry.split("\t", 1)[1] for entry in entries if entry.split()[1] not in missing]
        _git("-C", str(folder), "checkout-index", "--stdin", "-z", stdin="\0".join(paths))


def _git(*arguments: str, stdin: str = "") -> str:
    # The user's own configuration could convert line ends, or download files through Git LFS.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_NO_LAZY_FETCH": "1"}
    command = ["git", "-c", "core.quotePath=false", *arguments]
    done = subprocess.run(command, input=os.fsencode(stdin), env=environment, capture_output=True)
    if done.returncode != 0:
        raise MeasureError(f"git {' '.join(arguments)}: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout)
