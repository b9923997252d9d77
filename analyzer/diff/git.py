"""Questions to git, asked so that nothing that the repository configures is run."""

from __future__ import annotations

import os
import subprocess
from typing import NamedTuple

from analyzer.errors import InputError, reason_of

MAX_SECONDS = 300
_SUBMODULE = "160000"


class GitError(InputError):
    pass


class Blob(NamedTuple):
    name: str
    is_link: bool


class Changes(NamedTuple):
    """By absolute path."""

    # What each changed file was in the base; None if it was not there.
    before: dict[str, Blob | None]
    # The new path of each renamed file.
    renamed: dict[str, str]


class Repository:
    """Raises GitError if the folder lies in none."""

    def __init__(self, folder: str) -> None:
        self.root = folder
        self._settings = {"core.hooksPath": os.devnull, "core.fsmonitor": "false"}
        self.root = self.text("rev-parse", "--show-toplevel")
        # Comparing with the working tree would pass its files through the filters that .gitattributes names.
        keys = self._names("config", "--list", "--name-only", "-z")
        self._settings |= {key: "" for key in keys if key.startswith("filter.")}

    def run(self, *arguments: str) -> bytes:
        environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
        # It would outrank the settings below.
        environment.pop("GIT_CONFIG_PARAMETERS", None)
        first = int(environment.get("GIT_CONFIG_COUNT") or 0)
        for index, (key, value) in enumerate(self._settings.items(), first):
            environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        environment["GIT_CONFIG_COUNT"] = str(first + len(self._settings))
        try:
            done = subprocess.run(
                ["git", *arguments], cwd=self.root, env=environment, input=b"", capture_output=True, timeout=MAX_SECONDS
            )
        except OSError as error:
            raise GitError(f"git cannot be run in {self.root}: {reason_of(error)}.") from error
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} took more than {MAX_SECONDS} seconds, the limit.") from None
        if done.returncode:
            cause = os.fsdecode(done.stderr).strip().partition("\n")[0].removeprefix("fatal: ").rstrip(".")
            raise GitError(f"git {arguments[0]} failed: {cause or 'no cause given'}.")
        return done.stdout

    def text(self, *arguments: str) -> str:
        return os.fsdecode(self.run(*arguments)).removesuffix("\n")

    def _names(self, *arguments: str) -> list[str]:
        return self.text(*arguments).split("\0")[:-1]

    def commit(self, ref: str) -> str | None:
        try:
            return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        except GitError:
            return None

    def revision(self, ref: str) -> str:
        if found := self.commit(ref):
            return found
        if ref == "HEAD":
            # Before the first commit, everything is new.
            return self.text("hash-object", "-t", "tree", "--stdin")
        raise InputError(f"--base {ref}: this repository has no such revision. It may need a git fetch.")

    def tracked(self) -> list[str]:
        return [os.path.join(self.root, name) for name in dict.fromkeys(self._names("ls-files", "-z"))]

    def untracked(self) -> list[str]:
        names = self._names("ls-files", "-z", "--others", "--exclude-standard")
        return [os.path.join(self.root, name) for name in names]

    def changes(self, revision: str) -> Changes:
        """From a revision to the working tree. A file that was only touched may be among them."""
        fields = iter(self._names("diff-index", "-z", "--raw", "-M", "--ignore-submodules", revision, "--"))
        changes = Changes({}, {})
        for header in fields:
            mode, _, blob, _, status = header[1:].split()
            path = os.path.join(self.root, next(fields))
            if mode != _SUBMODULE:
                changes.before[path] = Blob(blob, mode == "120000") if int(mode) else None
            if status.startswith("R"):
                changes.renamed[path] = os.path.join(self.root, next(fields))
                changes.before.setdefault(changes.renamed[path], None)
        return changes
