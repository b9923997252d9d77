"""The hook under the real pre-commit, installed as the README says."""

import subprocess
import sys

import pytest
import yaml

from tests.repository import (
    BROKEN,
    GRPO,
    PLACEHOLDER,
    RECIPE,
    ROOT,
    TRAIN,
    VERL,
    Repository,
    clean_environment,
    copy_project,
    embedded,
    readme_snippet,
)

pytestmark = pytest.mark.xdist_group("hook")
PRE_COMMIT = (sys.executable, "-m", "pre_commit")
LAUNCH = {
    "run.sh": "source common.sh\naccelerate launch --config_file ddp.yaml grpo.py --config $RECIPE\n",
    "common.sh": "RECIPE=recipe.yaml\n",
    "ddp.yaml": "distributed_type: MULTI_GPU\nnum_processes: 3\n",
    "recipe.yaml": RECIPE.format(3),
    "other.yaml": RECIPE.format(2),
    "requirements.txt": "trl==0.15.2\n",
}


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    """The README's config with a local repository for the placeholder, and a home for pre-commit's one install."""
    folder = tmp_path_factory.mktemp("hook")
    project = Repository(copy_project(folder / "project"), {})
    config = readme_snippet("repos").replace(f"https://github.com/{PLACEHOLDER}", str(project.path))
    project.git("tag", yaml.safe_load(config)["repos"][0]["rev"])
    return config, clean_environment() | {"PRE_COMMIT_HOME": str(folder / "home")}


@pytest.fixture
def committer(tmp_path, installation):
    """`committer(first files)` gives `commit(files)`, which says whether it went through and what the hook printed."""
    config, environment = installation

    def start(files, only_new=True, arguments=""):
        own = config if only_new else "".join(line for line in config.splitlines(True) if "args:" not in line)
        own = own.replace("args: [", f"args: [{arguments}, ") if arguments else own
        repository = Repository(tmp_path, files | {".pre-commit-config.yaml": own})
        subprocess.run([*PRE_COMMIT, "install", "--install-hooks"], cwd=tmp_path, env=environment, check=True)

        def commit(changes):
            repository.write(changes)
            repository.git("add", "-A", "--", *changes)
            done = subprocess.run(
                ["git", "commit", "-qm", "Change"], cwd=tmp_path, env=environment, capture_output=True
            )
            repository.git("reset", "-q", "--hard")
            banner, *lines = done.stderr.decode().splitlines()
            assert banner.endswith("Failed" if done.returncode else "Passed")
            return done.returncode == 0, "\n".join(line for line in lines if not line.startswith("- ")).strip()

        return commit

    return start


def test_the_manifest_and_our_own_config_are_valid():
    subprocess.run([*PRE_COMMIT, "validate-manifest", ROOT / ".pre-commit-hooks.yaml"], check=True)
    subprocess.run([*PRE_COMMIT, "validate-config", ROOT / ".pre-commit-config.yaml"], check=True)


def test_every_kind_of_script_is_checked_though_not_executable(committer):
    names = [f"job.{ending}" for ending in ("sh", "bash", "slurm", "sbatch", "pbs")]
    passed, output = committer({})(dict.fromkeys(names, BROKEN))
    assert not passed
    assert [name for name in names if f"{name}:7" not in output] == []


def test_a_change_to_what_a_launch_reads_checks_the_launch(committer):
    commit = committer(LAUNCH, only_new=False)
    for change in (
        {"recipe.yaml": RECIPE.format(2)},
        {"ddp.yaml": LAUNCH["ddp.yaml"].replace("3", "4")},
        {"common.sh": "RECIPE=other.yaml\n"},
    ):
        passed, output = commit(change)
        assert (passed, "error[batch-not-divisible]" in output) == (False, True), output


def test_a_clean_commit_prints_nothing_and_a_warning_is_seen(committer):
    commit = committer({}, only_new=False)
    assert commit(LAUNCH | {"mkdocs.yml": "a: [", "empty.sh": "", "lint.sh": "ruff check ."}) == (True, "")
    passed, output = commit({"README.md": embedded(f"{GRPO} 2")["README.md"]})
    assert (passed, output.startswith("warning[")) == (True, True)


@pytest.mark.parametrize("only_new", [True, False])
def test_a_commit_that_only_deletes_a_named_file_is_stopped(committer, only_new):
    commit = committer(LAUNCH, only_new)
    passed, output = commit({"ddp.yaml": None})
    assert (passed, "error[named-file-removed]" in output) == (False, True), output
    assert commit({"other.yaml": None})[0]


def test_a_commit_of_other_files_does_not_check_untracked_scripts(committer, tmp_path):
    commit = committer({"picture.png": b"\x89PNG\0"})
    (tmp_path / "draft.sh").write_text(BROKEN)
    assert commit({"picture.png": b"\x89PNG\0\0"}) == (True, "")


def test_launches_in_other_files_are_checked_and_documents_only_warn(committer):
    commit = committer(embedded(f"{GRPO} 3") | {"requirements.txt": "trl==0.15.2"})
    for name, text in embedded(f"{GRPO} 2").items():
        passed, output = commit({name: text})
        assert (passed, "[batch-not-divisible]" in output) == (name in ("README.md", "train.ipynb"), True), output


def test_with_fix_the_hook_edits_the_file_and_stops_the_commit(committer):
    commit = committer({"a.sh": f"{TRAIN} \\\n  --seed 1\n"}, arguments="--fix")
    passed, output = commit({"a.sh": f"{TRAIN} \\ \n  --seed 1\n"})
    assert (passed, "a.sh was edited" in output, "error[" in output) == (False, True, False), output


def test_with_a_base_only_new_findings_stop_a_commit(committer):
    commit = committer({"old.sh": BROKEN, "good.sh": VERL})
    assert commit({"old.sh": "# A remark.\n" + BROKEN}) == (True, "")
    passed, output = commit({"good.sh": BROKEN})
    assert (passed, "yes → no" in output) == (False, True)
