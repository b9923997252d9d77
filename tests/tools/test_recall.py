"""The measuring tools, run as their users run them, on a repository that each test makes."""

import json
import subprocess
import sys

import pytest

from tests.repository import BROKEN, HALVED, ROOT, VERL, Repository, clean_environment

# 2 processes × 4 per device × 3 gradient accumulation = 24.
SETTINGS = "train.py \\\n  --output_dir out --per_device_train_batch_size 4 --gradient_accumulation_steps 3\n"
ENTRY = """\
from transformers import HfArgumentParser, Trainer, TrainingArguments
(arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
Trainer(args=arguments).train()
"""
BATCH_LINE = 4


def tool(name, *arguments):
    command = [sys.executable, ROOT / "tools" / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=clean_environment())


@pytest.fixture
def clones(tmp_path):
    return tmp_path / "clones"


@pytest.fixture
def repository(clones):
    return Repository(clones / "owner+name")


@pytest.fixture
def score(clones, tmp_path):
    def run(records, *options):
        path = tmp_path / "list.jsonl"
        path.write_text("".join(json.dumps({"repo": "owner/name", **record}) + "\n" for record in records))
        return tool("recall.py", "score", clones, path, "--each", *options)

    return run


def marks(done):
    assert done.returncode == 0, done.stderr
    return dict(line.split(": ")[:2] for line in done.stdout.splitlines() if not line.startswith("|"))


def fix(name, parent, commit, line=BATCH_LINE, path="run.sh"):
    return {"name": name, "kind": "conflict", "parent": parent, "fix": commit, "path": path, "lines": [line]}


def launch(name, commit, path, line, batch):
    expect = {"plan": {"world_size": 2, "samples_per_step": batch}}
    return {"name": name, "kind": "script", "commit": commit, "args": [path], "line": line, "expect": expect}


def test_candidates_are_small_edits_of_training_files(repository, clones):
    first = repository.commit({"run.sh": BROKEN, "lint.sh": "ruff check\n", ".ci/job.yml": "epochs: 1\n"})
    fixed = repository.commit({"run.sh": VERL, "notes.txt": ""})
    repository.commit({"lint.sh": "ruff format\n", ".ci/job.yml": "epochs: 2\n"})
    repository.commit({"new.sh": VERL})
    repository.commit({"run.sh": VERL + "echo\n" * 11})
    repository.commit({"new.sh": HALVED} | {f"{number}.txt": "" for number in range(12)})
    (found,) = map(json.loads, tool("recall.py", "candidates", clones).stdout.splitlines())
    assert (found["repo"], found["parent"], found["fix"], found["other_files"]) == ("owner/name", first, fixed, 1)
    assert "-    data.train_batch_size=64 \\\n+    data.train_batch_size=512 \\\n" in found["diffs"]["run.sh"]
    wider = tool("recall.py", "candidates", clones, "owner/name", "--max-lines", 11, "--max-files", 13)
    assert len(wider.stdout.splitlines()) == 3


def test_a_fault_is_caught_only_by_a_finding_at_its_line_that_the_fix_removes(repository, score):
    broken = repository.commit({"run.sh": BROKEN})
    still_broken = repository.commit({"run.sh": BROKEN + "echo done\n"})
    sound = repository.commit({"run.sh": VERL})
    halved = repository.commit({"run.sh": HALVED})
    done = score(
        [
            fix("removed", broken, sound),
            fix("left", broken, still_broken),
            fix("elsewhere", broken, sound, line=1),
            fix("silent", sound, halved),
        ]
    )
    assert marks(done) == {"removed": "caught", "left": "missed", "elsewhere": "missed", "silent": "missed"}
    assert "| kind | labelled | caught | missed |\n" in done.stdout
    assert done.stdout.endswith("| conflict | 4 | 1 | 3 |\n| all | 4 | 1 | 3 |\n")


def test_a_launch_is_right_unknown_or_wrong(repository, score):
    both = f"torchrun --nproc_per_node 2 {SETTINGS}torchrun --nproc_per_node 2 {SETTINGS.replace('4', '5')}echo\n"
    commit = repository.commit(
        {"train.py": ENTRY, "both.sh": both, "any.sh": f"torchrun --nproc_per_node gpu {SETTINGS}"}
    )
    done = score(
        [
            launch("first", commit, "both.sh", 1, batch=24),
            launch("second", commit, "both.sh", 3, batch=30),
            launch("neighbour", commit, "both.sh", 3, batch=24),
            launch("no-run", commit, "both.sh", 5, batch=24),
            launch("any-gpus", commit, "any.sh", 1, batch=24),
        ]
    )
    expected = {"first": "right", "second": "right", "neighbour": "wrong", "no-run": "unknown", "any-gpus": "unknown"}
    assert marks(done) == expected
    assert done.stdout.endswith("| all | 5 | 2 | 2 | 1 |\n")


def test_a_bare_clone_that_lacks_a_large_file_is_scored(tmp_path, clones, score):
    source = Repository(tmp_path / "source")
    broken = source.commit({"run.sh": BROKEN, "data.json": "epoch " * 1000})
    sound = source.commit({"run.sh": VERL, "data.json": "epoch " * 1001})
    source.git("config", "uploadpack.allowFilter", "true")
    source.git("clone", "-q", "--bare", "--filter=blob:limit=2k", source.path.as_uri(), clones / "owner+name")
    source.path.rename(tmp_path / "gone")
    assert marks(score([fix("one", broken, sound)])) == {"one": "caught"}
    assert list(json.loads(tool("recall.py", "candidates", clones).stdout)["diffs"]) == ["run.sh"]


def test_a_crash_after_the_fix_is_not_a_catch(repository, score, tmp_path):
    broken, sound = repository.commit({"run.sh": BROKEN}), repository.commit({"run.sh": VERL})
    finding = {"rule": "r", "severity": "error", "message": "m", "locations": [{"path": "run.sh", "line": BATCH_LINE}]}
    program = tmp_path / "crashes"
    program.write_text(f"#!/bin/sh\ngrep -q =64 run.sh && echo '{json.dumps({'runs': [], 'findings': [finding]})}'\n")
    program.chmod(0o755)
    done = score([fix("one", broken, sound)], "--analyze", program)
    assert marks(done) == {"one": "missed"}
    assert "one: no report" in done.stderr


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"repo": "owner/other"}, "owner/other is not cloned"),
        ({"parent": "0" * 40}, "0" * 40),
        ({"path": "gone.sh"}, "owner/name has no gone.sh"),
        ({"lines": []}, "list.jsonl:1: not a label"),
    ],
)
def test_a_slip_in_the_list_is_an_error_and_not_a_miss(repository, score, change, complaint):
    commit = repository.commit({"run.sh": VERL})
    done = score([fix("one", commit, commit) | change])
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("error: ")
    assert complaint in done.stderr


def test_ecosystem_counts_and_compares(repository, clones, tmp_path):
    before, after = tmp_path / "before.json", tmp_path / "after.json"
    for result, script in ((before, VERL), (after, BROKEN)):
        repository.write({"run.sh": script, "lint.sh": "ruff check\n"})
        result.write_text(tool("ecosystem.py", "run", clones).stdout)
    counts = json.loads(before.read_text())["owner+name"]["counts"]
    assert [counts[name] for name in ("scripts", "training", "runs", "known batch")] == [2, 1, 1, 1]
    assert "\n+ error[" in tool("ecosystem.py", "compare", before, after).stdout
