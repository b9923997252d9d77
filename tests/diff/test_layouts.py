"""Linked worktrees, submodules and the environment that git gives a hook."""

import shlex
import subprocess
import sys

import pytest

from tests.repository import BROKEN, ROOT, TRAIN, VERL, Repository, clean_environment

ACCUMULATION = '{{"gradient_accumulation_steps": {}}}'.format
WITH_CONFIG = f"{TRAIN} --gradient_accumulation_steps 4 --deepspeed configs/ds.json\n"
SUBMODULE = ("-c", "protocol.file.allow=always", "submodule", "-q")


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize("step", ["", "cd scripts"])
def test_a_git_hook_judges_a_linked_worktree_as_it_does_the_main_one(tmp_path, is_linked, step):
    files = {"scripts/old.sh": BROKEN, "scripts/ds.sh": WITH_CONFIG, "configs/ds.json": ACCUMULATION(4)}
    main = Repository(tmp_path / "main", files)
    analyze = f"{shlex.quote(sys.executable)} -m analyzer --changed --quiet --base HEAD"
    hook = main.path / ".git/hooks/pre-commit"
    hook.write_text(f'#!/bin/sh\nfile="$PWD/$(git diff --cached --name-only)"\n{step}\n{analyze} "$file"\n')
    hook.chmod(0o755)
    main.git("worktree", "add", "-q", tmp_path / "linked")
    folder = tmp_path / ("linked" if is_linked else "main")

    def commit(name, text):
        (folder / name).write_text(text)
        environment = clean_environment() | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(["git", "commit", "-qam", "Change"], cwd=folder, env=environment, capture_output=True)
        return done.returncode, done.stderr.decode()

    assert commit("scripts/old.sh", f"# A remark.\n{BROKEN}") == (0, "")
    status, output = commit("configs/ds.json", ACCUMULATION(1))
    assert (status, "1 new error" in output) == (1, True), output


def test_a_repository_that_only_git_dir_names(tmp_path, command, monkeypatch):
    repository = Repository(tmp_path / "tree", {"runs/a.sh": VERL})
    (repository.path / ".git").rename(tmp_path / "store")
    repository.write({"runs/a.sh": BROKEN})
    monkeypatch.setenv("GIT_DIR", "../store")
    monkeypatch.setenv("GIT_WORK_TREE", ".")
    assert "1 new error" in command("--base", "HEAD", "runs", folder=repository.path).out


@pytest.fixture
def top(tmp_path):
    """A project whose script takes its config from a submodule, which has a script of its own."""
    inner = Repository(tmp_path / "inner", {"a.sh": VERL, "old.sh": BROKEN, "ds.json": ACCUMULATION(4)})
    repository = Repository(tmp_path / "top", {"ds.sh": WITH_CONFIG})
    repository.git(*SUBMODULE, "add", inner.path, "configs")
    repository.commit({})
    return repository


@pytest.mark.parametrize("paths", [(), (".", "configs/a.sh"), ("configs/a.sh",), ("--changed", "configs/a.sh")])
def test_an_edit_within_a_submodule(top, command, paths):
    top.write({"configs/a.sh": BROKEN, "configs/old.sh": f"# A remark.\n{BROKEN}"})
    result = command("--base", "HEAD", *paths, folder=top.path)
    assert (result.status, "1 run changed, 1 new error." in result.out) == (1, True)


@pytest.mark.parametrize("paths", [(), ("--changed", "/dev/null"), ("--changed", "configs")])
def test_a_submodule_that_moves_to_another_commit_touches_the_scripts_that_read_it(top, command, paths):
    Repository(top.path / "configs").commit({"ds.json": ACCUMULATION(1)})
    top.git("add", "configs")
    result = command("--base", "HEAD", *paths, folder=top.path)
    assert (result.status, "ds.sh:1" in result.out) == (1, True)


def test_a_changed_submodule_that_is_not_checked_out_is_said(top, command):
    Repository(top.path / "configs").commit({"ds.json": ACCUMULATION(1)})
    top.commit({})
    top.git(*SUBMODULE, "deinit", "-f", "configs")
    out = command("--base", "HEAD~", "--quiet", folder=top.path).out
    assert "The submodule configs has changed, but it is not checked out." in out


def test_paths_in_two_repositories_are_refused(tmp_path, command):
    for name in "ab":
        Repository(tmp_path / name, {"t.sh": VERL})
    result = command("--base", "HEAD", "a/t.sh", "b/t.sh", folder=tmp_path)
    assert (result.status, "b/t.sh is in another" in result.err) == (2, True)
