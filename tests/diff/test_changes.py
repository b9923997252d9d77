import json
import os
from pathlib import Path

import pytest

from tests.repository import BROKEN, GRPO, HALVED, RECIPE, TRAIN, VERL, Repository, embedded

OLD_TRL = {"analyze.toml": "with = 'trl==0.15.2'"}
PROJECT = {
    "scripts/grpo.sh": (
        'source "$(dirname "$0")/common"\n'
        "accelerate launch --config_file configs/zero.yaml src/grpo.py --config recipes/config_$TASK.yaml\n"
    ),
    "scripts/common": "TASK=math\n",
    "scripts/other.sh": f"{TRAIN} --train_file data/rows.jsonl\n# Not config_math.yaml.\n",
    "configs/zero.yaml": (
        "distributed_type: DEEPSPEED\nnum_processes: 3\ndeepspeed_config:\n  deepspeed_config_file: configs/ds.json\n"
    ),
    "configs/ds.json": '{"train_micro_batch_size_per_gpu": "auto", "zero_optimization": {"stage": 2}}',
    "recipes/config_math.yaml": RECIPE.format(3),
    "src/grpo.py": "from trl import GRPOTrainer, TrlParser\nfrom options import Options\nTrlParser(Options)",
    "src/options.py": "from trl import GRPOConfig\nclass Options(GRPOConfig):\n    seed: int = 1\n",
    "src/tools.py": "",
    "data/rows.jsonl": '{"a": 1}\n',
    "requirements.txt": "trl==0.15.2\n",
    "docs/requirements.txt": "sphinx==7\n",
    "mkdocs.yml": "site_name: x\n",
    "package.json": "{",
    "empty.sh": "",
}


def changes(report):
    return [
        {name: row["ratio"] or (row["before"], row["after"]) for name, row in run["changes"].items()}
        for run in report["base"]["runs"]
    ]


@pytest.mark.parametrize(
    ("changed", "launches"),
    [
        ("recipes/config_math.yaml", ["scripts/grpo.sh"]),
        ("configs/zero.yaml", ["scripts/grpo.sh"]),
        ("configs/ds.json", ["scripts/grpo.sh"]),
        ("scripts/common", ["scripts/grpo.sh"]),
        ("src/grpo.py", ["scripts/grpo.sh"]),
        ("src/options.py", ["scripts/grpo.sh"]),
        ("src/tools.py", []),
        ("requirements.txt", ["scripts/grpo.sh"]),
        ("data/rows.jsonl", ["scripts/other.sh"]),
        ("scripts/other.sh", ["scripts/other.sh"]),
        ("docs/requirements.txt", []),
        ("mkdocs.yml", []),
        ("package.json", []),
        ("empty.sh", []),
    ],
)
def test_a_changed_file_leads_to_the_launches_that_use_it(tmp_path, command, changed, launches):
    result = command("--changed", changed, "--format", "json", folder=Repository(tmp_path, PROJECT).path)
    assert (result.status, result.err) == (0, "")
    assert [run["path"] for run in json.loads(result.out)["runs"]] == launches


def test_a_changed_config_leads_to_the_documents_and_job_files_that_name_it(tmp_path, command):
    files = embedded(f"{TRAIN} --deepspeed ds.json")
    result = command(
        "--changed", "ds.json", "--format", "json", folder=Repository(tmp_path, files | {"ds.json": "{}"}).path
    )
    assert {run["path"] for run in json.loads(result.out)["runs"]} == files.keys()


def test_changed_json_with_a_recipes_keys_may_be_a_record_and_fails_no_commit(write, command):
    settings = {"model_name_or_path": "a", "output_dir": "b", "learning_rate": 1e-5, "per_device_train_batch_size": 2}
    folder = write({"args.json": json.dumps(settings | {"bf16": True, "fp16": True})})
    assert command("args.json", folder=folder).status == 1
    assert command("--changed", "args.json", folder=folder).status == 0


def test_changed_files_outside_a_repository(write, command):
    result = command("--changed", "configs/zero.yaml", "--format", "json", folder=write(PROJECT))
    assert [run["path"] for run in json.loads(result.out)["runs"]] == ["scripts/grpo.sh"]


def test_a_change_is_shown_in_the_runs_own_numbers(since):
    (run,) = changes(since({"a.sh": VERL, "b.sh": VERL}, {"a.sh": HALVED}, "--dataset-size", 7680))
    assert (run["prompts_per_step"], run["total_steps"]) == (("512", "256"), ("105", "210"))
    assert "world_size" not in run


@pytest.mark.parametrize(
    ("after", "ratio"),
    [
        (HALVED, 2),
        (HALVED.replace("epochs=7", "epochs=14"), 4),
        (HALVED + "echo", 2),
        (VERL.replace("n=8", "n=4"), None),
    ],
)
def test_without_rows_it_is_a_ratio(since, after, ratio):
    assert changes(since({"a.sh": VERL}, {"a.sh": after}))[0].get("total_steps") == ratio


def test_there_is_no_ratio_between_different_data(since):
    before, after = (f"{TRAIN} --dataset_name {name}" for name in ("small", "large --gradient_accumulation_steps 2"))
    (run,) = changes(since({"a.sh": before}, {"a.sh": after}))
    assert run["data"] == ("small", "large")
    assert "total_steps" not in run


def test_a_new_error_fails(since):
    report = since({"a.sh": VERL}, {"a.sh": BROKEN})
    assert (report["status"], changes(report)[0]["starts"]) == (1, ("yes", "no"))


@pytest.mark.parametrize("after", [f"echo\n\n{GRPO} 2", f"{GRPO} 2 --seed 1"])
def test_an_old_error_does_not_fail_when_it_moves_or_its_line_is_edited(since, after):
    report = since({"a.sh": f"{GRPO} 2", **OLD_TRL}, {"a.sh": after})
    assert (report["status"], report["findings"]) == (0, [])
    assert [one["rule"] for one in report["base"]["old_findings"]] == ["batch-not-divisible"]


def test_a_second_error_of_an_old_kind_is_new(since):
    report = since({"a.sh": f"{GRPO} 2", **OLD_TRL}, {"a.sh": f"{GRPO} 2\n{GRPO} 5"})
    assert [one["locations"][0]["line"] for one in report["findings"]] == [2]


def test_a_shared_recipes_error_is_new_for_a_script_that_it_newly_stops(since):
    launch = "torchrun --nproc_per_node {} grpo.py --config r.yaml\n".format
    before = {"r.yaml": RECIPE.format(2), "a.sh": launch(3), "b.sh": launch(4), **OLD_TRL}
    assert since(before, {"a.sh": "echo\n" + launch(3), "b.sh": launch(3)})["status"] == 1


def test_a_renamed_script_keeps_its_runs_and_findings(tmp_path, command):
    repository = Repository(tmp_path, {"old/a.sh": BROKEN})
    repository.git("mv", "old", "new")
    for paths in ((), ("new/a.sh",), ("--changed", "new/a.sh")):
        result = command("--base", "HEAD", *paths, folder=tmp_path)
        assert (result.status, result.out.split(".")[0]) == (0, "Since HEAD: no run changed, and nothing new was found")


def test_added_and_removed_runs(since):
    sweep = f"for n in {{}}; do {TRAIN} --gradient_accumulation_steps $n; done".format
    report = since(
        {"a.sh": sweep("2 4"), "gone/b.sh": TRAIN}, {"a.sh": sweep("1 2 4"), "gone/b.sh": None, "c.sh": TRAIN}
    )
    assert [(run["path"], run["status"]) for run in report["base"]["runs"]] == [
        ("a.sh", "new"),
        ("c.sh", "new"),
        ("gone/b.sh", "removed"),
    ]
    assert changes(report)[0]["samples_per_step"] == (None, "8")


def test_each_side_has_its_own_settings_and_pins(since):
    report = since({"a.sh": TRAIN, "analyze.toml": "dataset-size = 80"}, {"analyze.toml": "dataset-size = 800"})
    assert changes(report)[0]["total_steps"] == ("10", "100")


def test_a_deleted_recipe_touches_its_launch(since):
    (run,) = changes(since(PROJECT, {"recipes/config_math.yaml": None}))
    assert run["starts"] == ("yes", "no")


def test_ignored_data_is_counted_on_both_sides(since):
    script = f"{TRAIN} --train_file rows.jsonl"
    before = {".gitignore": "*.jsonl", "rows.jsonl": '{"a": 1}\n' * 80, "a.sh": script}
    assert changes(since(before, {"a.sh": script.replace("size 4", "size 2")}))[0]["total_steps"] == ("10", "20")


def test_a_link_is_followed_as_it_was(since):
    before = {"a.sh": "source n.env\n" + TRAIN.replace("node 2", "node $N"), "two": "N=2", "four": "N=4"}
    assert changes(since(before | {"n.env": Path("two")}, {"n.env": Path("four")}))[0]["world_size"] == ("2", "4")


def test_a_folder_narrows_the_comparison(since):
    report = since({"x/a.sh": VERL, "y/a.sh": VERL}, {"x/a.sh": HALVED, "y/a.sh": BROKEN}, "x")
    assert ([run["path"] for run in report["base"]["runs"]], report["status"]) == (["x/a.sh"], 0)


def test_the_text_report_from_a_folder_within(tmp_path, command):
    Repository(tmp_path, {"x/a.sh": VERL}).write({"x/a.sh": HALVED})
    lines = [" ".join(line.split()) for line in command("--base", "main", folder=tmp_path / "x").out.splitlines()]
    assert {"a.sh:2", "prompts per step 512 → 256"} <= set(lines)
    assert any(line.startswith("total steps ≈ ×2") for line in lines)


def test_before_the_first_commit_everything_is_new(tmp_path, command):
    assert command("--base", "HEAD", folder=Repository(tmp_path).write({"a.sh": BROKEN})).status == 1


@pytest.mark.parametrize("ref", ["nowhere", "--output=x"])
def test_an_unknown_revision(tmp_path, command, ref):
    result = command(f"--base={ref}", folder=Repository(tmp_path, {"a.sh": VERL}).path)
    assert (result.status, "no such revision" in result.err) == (2, True)


def test_base_outside_a_repository(write, command):
    result = command("--base", "HEAD", "a.sh", folder=write({"a.sh": VERL}))
    assert (result.status, "not a git repository" in result.err) == (2, True)


def test_nothing_that_the_repository_configures_is_run(tmp_path, command):
    repository = Repository(tmp_path / "repository", {"a.sh": VERL, ".gitattributes": "*.sh filter=own diff=own"})
    program, mark = tmp_path / "program", tmp_path / "ran"
    program.write_text(f"#!/bin/sh\ntouch {mark}\n")
    program.chmod(0o755)
    (repository.path / ".git/hooks/post-index-change").symlink_to(program)
    for key in ("filter.own.clean", "filter.own.smudge", "diff.own.textconv", "diff.external", "core.fsmonitor"):
        repository.git("config", key, program)
    repository.git("config", "filter.own.required", "true")
    # Git looks into a file only if it cannot tell a change from its size and time.
    (repository.path / "a.sh").write_text(HALVED)
    os.utime(repository.path / ".git/index", (1, 1))
    assert "512 → 256" in command("--base", "HEAD", folder=repository.path).out
    assert not mark.exists()
    repository.git("diff")
    assert mark.exists()
