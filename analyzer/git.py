"""Runs git, in such a way that no hook, filter or other program that the repository configures is run."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from analyzer.errors import InputError, reason_of

MAX_SECONDS = 300
# Git sets these for its hooks. They describe one repository as seen from the hook's working folder.
_PATH_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


class GitError(InputError):
    pass


class Git:
    """Git in the repository that holds a folder. Raises GitError if there is none."""

    def __init__(self, folder: str, variables: Mapping[str, str] | None = None) -> None:
        self.root = folder
        self._variables = {**(variables or {})}
        self._settings = {"core.hooksPath": os.devnull, "core.fsmonitor": "false"}
        self._blob_reader: subprocess.Popen[bytes] | None = None
        self.root = self.text("rev-parse", "--show-toplevel")
        if "GIT_DIR" in self._variables:
            self._variables["GIT_WORK_TREE"] = self.root
        # Comparing with the working tree would pass its files through the filters that .gitattributes names.
        keys = self.fields("config", "--list", "--name-only", "-z")
        self._settings |= {key: "" for key in keys if key.startswith("filter.")}

    @staticmethod
    def here() -> Git:
        """The repository that git itself would use in the working folder, with the index of a commit in progress."""
        inherited = {name: os.path.abspath(os.environ[name]) for name in _PATH_VARIABLES if os.environ.get(name)}
        with suppress(GitError):
            found = Git(os.curdir)
            git_folder = found.text("rev-parse", "--absolute-git-dir")
            if os.path.realpath(inherited.get("GIT_DIR", git_folder)) == git_folder:
                # In a linked worktree's hook, GIT_DIR would make git take any working folder for the top.
                if index := os.environ.get("GIT_INDEX_FILE"):
                    found._variables["GIT_INDEX_FILE"] = os.path.join(found.root, index)
                return found
        return Git(os.curdir, inherited)

    def run(self, *arguments: str) -> bytes:
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.root,
                env=self._environment(),
                input=b"",
                capture_output=True,
                timeout=MAX_SECONDS,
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

    def fields(self, *arguments: str) -> list[str]:
        """The output of a command that was given -z."""
        return self.text(*arguments).split("\0")[:-1]

    def commit(self, ref: str) -> str | None:
        try:
            return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        except GitError:
            return None

    def empty_tree(self) -> str:
        return self.text("hash-object", "-t", "tree", "--stdin")

    def blob(self, object_id: str) -> bytes:
        """One process serves all calls, since a change may have thousands of files. `close` ends it."""
        if self._blob_reader is None:
            self._blob_reader = subprocess.Popen(
                ["git", "cat-file", "--batch"],
                cwd=self.root,
                env=self._environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=2**16,
            )
        questions, answers = self._blob_reader.stdin, self._blob_reader.stdout
        assert questions is not None
        assert answers is not None
        with suppress(BrokenPipeError):
            os.write(questions.fileno(), f"{object_id}\n".encode())
        match answers.readline().split():
            case [_, b"blob", size]:
                content = answers.read(int(size))
                answers.readline()
                return content
        raise GitError(f"git cannot read the object {object_id[:12]} of the base revision. It may need a git fetch.")

    def close(self) -> None:
        if self._blob_reader is not None:
            self._blob_reader.communicate()
            self._blob_reader = None

    def _environment(self) -> dict[str, str]:
        # GIT_CONFIG_PARAMETERS would outrank our settings.
        dropped = (*_PATH_VARIABLES, "GIT_CONFIG_PARAMETERS")
        environment = {name: value for name, value in os.environ.items() if name not in dropped}
        environment |= self._variables | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
        first = int(environment.get("GIT_CONFIG_COUNT") or 0)
        for index, (key, value) in enumerate(self._settings.items(), first):
            environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        environment["GIT_CONFIG_COUNT"] = str(first + len(self._settings))
        return environment
