"""Changes that must not pass in silence, or be reported as better than they are."""

import pytest

from tests.repository import BROKEN, GRPO, TRAIN, VERL, Repository

OLD_TRL = {"analyze.toml": "with = 'trl==0.15.2'\n"}
LOOP = ("for n in {}; do\n" + GRPO.replace("node 3", "node $n") + " 8\ndone\n").format


@pytest.fixture
def report(tmp_path, command):
    def text(before, after, *options):
        result = command("--base", "HEAD", *options, folder=Repository(tmp_path, before).write(after))
        return result.status, " ".join((result.out + result.err).split())

    return text


@pytest.mark.parametrize("passes", ["3 8 5", "5 3 8", "3 5"])
def test_a_loop_that_gains_a_second_failing_pass(since, passes):
    report = since({"a.sh": LOOP("3 8"), **OLD_TRL}, {"a.sh": LOOP(passes)})
    (finding,) = report["findings"]
    assert (report["status"], report["runs"][finding["run"]]["plan"]["world_size"]["value"]) == (1, 5)


@pytest.mark.parametrize("passes", ["8 3", "3 8 16", "3"])
def test_a_loop_that_keeps_its_one_failing_pass(since, passes):
    assert since({"a.sh": LOOP("3 8"), **OLD_TRL}, {"a.sh": LOOP(passes)})["status"] == 0


def test_a_settings_file_that_was_already_invalid(report):
    status, text = report({"a.sh": VERL, "analyze.toml": "gpuz = 3"}, {"a.sh": BROKEN})
    assert (status, "a.sh could not be checked" in text, "nothing new" in text) == (2, True, False)


def test_an_invalid_settings_file_does_not_hide_the_scripts_that_read_a_changed_config(report):
    before = {"a.sh": f"{TRAIN} --deepspeed ds.json", "ds.json": "{}", "analyze.toml": "gpuz = 3"}
    assert report(before, {"ds.json": '{"train_batch_size": 3}'})[0] == 2


def test_an_unreadable_script_that_the_change_leaves_alone_is_only_mentioned(report):
    before = {"a.sh": VERL, "b.sh": f"{TRAIN}\0", "analyze.toml": "dataset-size = 7680"}
    status, text = report(before, {"analyze.toml": "dataset-size = 76800"})
    assert (status, "Not compared: b.sh" in text) == (0, True)


def test_an_unreadable_script_that_the_change_edits_fails(report):
    assert report({"b.sh": f"{TRAIN}\0"}, {"b.sh": f"{TRAIN} --seed 1\0"})[0] == 2


@pytest.mark.parametrize(
    "after",
    [
        {"analyze.toml": OLD_TRL["analyze.toml"] + "ignore = ['batch-not-divisible']"},
        {"a.sh": f"# analyze: ignore[batch-not-divisible]\n{GRPO} 2"},
    ],
)
def test_an_added_ignore_is_no_fix(report, after):
    status, text = report({"a.sh": f"{GRPO} 2", **OLD_TRL}, after)
    assert (status, "1 error ignored" in text, "fixed" in text) == (0, True, False)


def test_an_old_ignore_is_no_news(report):
    script = f"# analyze: ignore[batch-not-divisible]\n{GRPO} 2\n"
    assert "nothing new was found" in report({"a.sh": script, **OLD_TRL}, {"a.sh": script + "echo\n"})[1]


def test_a_real_fix_is_one(report):
    assert "1 error fixed" in report({"a.sh": f"{GRPO} 2", **OLD_TRL}, {"a.sh": f"{GRPO} 3"})[1]


@pytest.mark.parametrize("after", [None, f"exit 0\n{GRPO} 2", GRPO.replace("node 3", "node $N") + " 2"])
def test_an_error_that_is_only_out_of_sight_is_not_fixed(report, after):
    assert "fixed" not in report({"a.sh": f"{GRPO} 2", **OLD_TRL}, {"a.sh": after})[1]


def test_a_launch_that_vanished_is_said(report):
    assert "this launch is no longer found" in report({"a.sh": TRAIN}, {"a.sh": f"exit 0\n{TRAIN}"}, "--quiet")[1]


def test_a_named_path_that_the_change_deletes_is_no_error(report):
    status, text = report({"a.sh": VERL, "old/b.sh": VERL}, {"a.sh": None, "old/b.sh": None}, "a.sh", "old")
    assert (status, "2 runs removed" in text) == (0, True)


@pytest.mark.parametrize("options", [("--base", "HEAD"), ("--changed", "--quiet", "r.yaml")])
@pytest.mark.parametrize("damage", ["seed: 8\n  x: 1\n", "<<<<<<< HEAD\nseed: 1\n=======\nseed: 2\n>>>>>>> topic\n"])
def test_a_recipe_that_stops_being_yaml(tmp_path, command, options, damage):
    recipe = "model_name_or_path: m\nstage: sft\ndo_train: true\nfinetuning_type: lora\ndataset: d\noutput_dir: o\n"
    result = command(*options, folder=Repository(tmp_path, {"r.yaml": recipe}).write({"r.yaml": recipe + damage}))
    assert (result.status, "r.yaml" in result.err, "removed" in result.out) == (2, True, False)


@pytest.mark.parametrize("script", [f'{TRAIN} --run_name "a\n', f"if true; then\n{TRAIN}\n"])
def test_a_script_that_bash_refuses(report, script):
    status, text = report({"a.sh": TRAIN}, {"a.sh": script}, "--changed", "--quiet", "a.sh")
    assert (status, "bash-syntax-error" in text) == (1, True)


def test_a_changed_config_of_the_projects_own_is_checked(since):
    before = {"t.py": "print(c.lr, c.save_embed_path)\n", "a.yaml": "lr: 1\nsave_embed_path: a\n"}
    (finding,) = since(before, {"a.yaml": "lr: 1\nsave_embeds_path: a\n"})["findings"]
    assert (finding["rule"], finding["locations"][0]["line"]) == ("name-not-in-code", 2)


def test_a_sound_change_to_a_config_of_the_projects_own_passes(since):
    before = {"t.py": "print(c.lr, c.save_embed_path)\n", "a.yaml": "lr: 1\nsave_embed_path: a\n"}
    report = since(before, {"a.yaml": "lr: 2\nsave_embed_path: a\n"})
    assert (report["status"], report["findings"]) == (0, [])
