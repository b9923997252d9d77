"""A change deletes or renames a file that a script still names."""

import json

import pytest

from tests.repository import RECIPE, TRAIN, Repository

DEEPSPEED = '{"train_micro_batch_size_per_gpu": "auto"}'


def removed(report):
    found = (one for one in report["findings"] if one["rule"] == "named-file-removed")
    return [(one["severity"], one["locations"][0]["path"], one["locations"][0]["line"]) for one in found]


@pytest.mark.parametrize(
    ("script", "path", "severity"),
    [
        (f"{TRAIN} --deepspeed ds.json", "ds.json", "error"),
        (f"{TRAIN} --deepspeed=conf/ds.json", "conf/ds.json", "error"),
        (f"cd conf; {TRAIN} --deepspeed ds.json", "conf/ds.json", "error"),
        (TRAIN, "train.py", "error"),
        ("accelerate launch --config_file ddp.yaml train.py", "ddp.yaml", "error"),
        ("llamafactory-cli train sft.yaml", "sft.yaml", "error"),
        ("torchrun --nproc_per_node 2 -m pkg.train", "pkg/train.py", "warning"),
        ("torchrun --nproc_per_node 2 src/main.py --config-name big", "src/conf/big.yaml", "warning"),
        (f"{TRAIN} --train_file rows.json", "rows.json", "warning"),
        (f"{TRAIN} --data_dir rows", "rows/a.jsonl", "warning"),
        (f"python prepare.py; {TRAIN}", "prepare.py", "warning"),
        (f"bash setup.sh; {TRAIN}", "setup.sh", "warning"),
        (f"python make.py --output ds.json; {TRAIN} --deepspeed ds.json", "ds.json", "warning"),
        (f"cd $WORK; {TRAIN} --deepspeed ds.json", "ds.json", "warning"),
        (f"source env.sh; {TRAIN}", "env.sh", "warning"),
        (f"rm -f old.json; {TRAIN}", "old.json", None),
        (f"echo '{DEEPSPEED}' > ds.json; {TRAIN} --deepspeed ds.json", "ds.json", None),
        (TRAIN, "out/.gitkeep", None),
        (f"{TRAIN} # It once used ds.json.", "ds.json", None),
    ],
)
def test_a_deleted_file(since, script, path, severity):
    report = since({"a.sh": script + "\n", path: "{}\n"}, {path: None})
    assert removed(report) == ([(severity, "a.sh", 1)] if severity else [])


def test_a_file_that_a_recipe_names(since):
    before = {"a.sh": "torchrun sft.py --config r.yaml", "r.yaml": RECIPE.format(2) + "deepspeed: ds.json\n"}
    assert removed(since(before | {"ds.json": DEEPSPEED}, {"ds.json": None})) == [("error", "r.yaml", 5)]


def test_a_file_that_was_never_there_or_is_still_found_is_no_finding(since):
    before = {"runs/a.sh": f"{TRAIN} --deepspeed ds.json --config absent.yaml", "ds.json": DEEPSPEED}
    assert removed(since(before, {"ds.json": None, "runs/ds.json": DEEPSPEED})) == []


@pytest.mark.parametrize("options", [("--base", "HEAD"), ("--changed", "/dev/null"), ("--changed", "conf/zero2.json")])
def test_a_rename_names_the_new_path_and_stops_the_launch(tmp_path, command, options):
    repository = Repository(tmp_path, {"a.sh": f"DS=conf/ds.json\n{TRAIN} --deepspeed $DS", "conf/ds.json": DEEPSPEED})
    repository.git("mv", "conf/ds.json", "conf/zero2.json")
    result = command(*options, "--format", "json", folder=tmp_path)
    report = json.loads(result.out)
    (finding,) = (one for one in report["findings"] if "ds.json" in one["message"])
    assert (result.status, report["runs"][0]["starts"]) == (1, "no")
    assert "renames conf/ds.json to conf/zero2.json" in finding["message"]
    assert [one["line"] for one in finding["locations"]] == [2, 1]
    assert [(edit["line"], edit["text"]) for edit in finding["fixes"][0]["edits"]] == [(1, "conf/zero2.json")]


def test_a_config_that_git_now_ignores_is_only_a_warning(tmp_path, command):
    repository = Repository(tmp_path, {"a.sh": f"{TRAIN} --config own.yaml", "own.yaml": "a: 1"})
    repository.commit({"own.yaml": None, "own.example.yaml": "a: 1", ".gitignore": "own.yaml"})
    result = command("--base", "HEAD~", "--format", "json", folder=tmp_path)
    assert removed(json.loads(result.out)) == [("warning", "a.sh", 1)]


def test_the_settings_of_a_deleted_config_are_not_listed_as_changed(since):
    config = "distributed_type: MULTI_GPU\nnum_processes: 2"
    before = {"a.sh": "accelerate launch --config_file a.yaml main.py", "a.yaml": config}
    (run,) = since(before, {"a.yaml": None})["base"]["runs"]
    assert (run["settings"], run["changes"]["starts"]["after"]) == ([], "no")


def test_it_can_be_ignored(since):
    script = f"# analyze: ignore[named-file-removed]\n{TRAIN}\n"
    assert since({"a.sh": script, "train.py": "1"}, {"train.py": None})["status"] == 0


def test_fix_follows_a_rename(tmp_path, command):
    repository = Repository(tmp_path, {"a.sh": f"{TRAIN} --deepspeed ./ds.json\n", "ds.json": DEEPSPEED})
    repository.commit({"ds.json": None, "conf/zero2.json": DEEPSPEED})
    assert command("--base", "HEAD~", "--fix", folder=tmp_path).status == 0
    assert (tmp_path / "a.sh").read_text() == f"{TRAIN} --deepspeed ./conf/zero2.json\n"
