"""The table of changed settings, under --base and --compare."""

import json

import pytest

from tests.rendering import table_rows
from tests.repository import BROKEN, GRPO, HALVED, RECIPE, TRAIN, VERL, Repository

OWN_LOOP = "torchrun --nproc_per_node 2 main.py"
LOG = """\
***** Running training *****
  Num examples = 800
  Num Epochs = 1
  Instantaneous batch size per device = {0}
  Total train batch size (w. parallel, distributed & accumulation) = {1}
  Gradient Accumulation steps = 1
  Total optimization steps = {2}
""".format


def table(settings):
    return [(one["name"], one["before"], one["after"]) for one in settings]


@pytest.fixture
def compare(write, command):
    def run(files, *options):
        result = command("--compare", *[*files][:2], "--format", "json", *options, folder=write(files))
        assert result.status in (0, 1), result.err
        return json.loads(result.out)["comparison"]

    return run


def test_a_learning_rate_and_a_model_are_a_change(since):
    script = (TRAIN + " --model_name_or_path {} --learning_rate {}").format
    (run,) = since({"a.sh": script("qwen-7b", "1e-5")}, {"a.sh": script("qwen-72b", "1e-3")})["base"]["runs"]
    assert sorted(table(run["settings"])) == [
        ("learning_rate", "1e-5", "1e-3"),
        ("model_name_or_path", "qwen-7b", "qwen-72b"),
    ]
    assert (run["status"], run["changes"]) == ("changed", {})


def test_those_that_change_the_plan_come_first(since):
    after = f"{TRAIN} --adam_beta1 0.8 --gradient_accumulation_steps 2".replace("node 2", "node 4")
    (run,) = since({"a.sh": f"{TRAIN} --adam_beta1 0.9"}, {"a.sh": after})["base"]["runs"]
    assert table(run["settings"]) == [
        ("gradient_accumulation_steps", "1", "2"),
        ("nproc_per_node", "2", "4"),
        ("adam_beta1", "0.9", "0.8"),
    ]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("--lr 0.1", "--lr=0.2", [("lr", "0.1", "0.2")]),
        ("--lr 1e-5 --amp True", "--amp true --lr 0.00001", []),
        ("--lr 0.10000001", "--lr 0.1", [("lr", "0.10000001", "0.1")]),
        ("", "--amp", [("amp", None, "true")]),
        ("--sizes 1 2", "--sizes 1 3", [("sizes", "1 2", "1 3")]),
        ("optim.lr=1 +seed=1", "optim.lr=2 +seed=1", [("optim.lr", "1", "2")]),
        ("--opts a.b=1 c=2", "--opts a.b=1 c=3", [("c", "2", "3")]),
        ("small", "large", [("argument 1", "small", "large")]),
        ("--model $HOME/a", "--model $HOME/b", [("model", "${HOME}/a", "${HOME}/b")]),
        ("--model $A", "--model $B", [("model", "${A}", "${B}")]),
        ("--output_dir a --run_name a --wandb_project a", "--output_dir b --run_name b --wandb_project b", []),
        ("--output_dim 1", "--output_dim 2", [("output_dim", "1", "2")]),
        ("--dataset_name a", "--dataset_name b", [("dataset_name", "a", "b")]),
        ("--resume_from_checkpoint a", "--resume_from_checkpoint b", [("resume_from_checkpoint", "a", "b")]),
    ],
)
def test_flags_of_a_program_that_no_framework_claims(compare, before, after, expected):
    comparison = compare({"a.sh": f"{OWN_LOOP} {before}", "b.sh": f"{OWN_LOOP} {after}"})
    assert table(comparison["settings"]) == expected


@pytest.mark.parametrize(
    ("flag", "ending", "text", "name"),
    [
        (
            f"{TRAIN} --deepspeed",
            "json",
            '{{"zero_optimization": {{"stage": {}}}}}',
            "deepspeed.zero_optimization.stage",
        ),
        (f"{OWN_LOOP} --config", "yaml", "optim:\n  lr: {}\n", "config.optim.lr"),
        ("torchrun --nproc_per_node 2 grpo.py --config", "yaml", RECIPE.format(2) + "seed: {}\n", "seed"),
        (
            "accelerate launch --config_file",
            "yaml",
            "distributed_type: DEEPSPEED\ndeepspeed_config:\n  zero_stage: {}\n",
            None,
        ),
    ],
)
def test_configs_are_compared_by_content_and_not_by_path(compare, flag, ending, text, name):
    rest = "" if name else " main.py"
    scripts = {f"{side}.sh": f"{flag} {side}.{ending}{rest}" for side in "ab"}
    comparison = compare(scripts | {f"a.{ending}": text.format(2), f"b.{ending}": text.format(3)})
    assert table(comparison["settings"]) == [(name or "deepspeed_config.zero_stage", "2", "3")]


def test_a_dropped_config_shows_with_its_settings(compare):
    files = {"a.sh": f"{TRAIN} --deepspeed ds.json", "b.sh": TRAIN, "ds.json": '{"zero_optimization": {"stage": 3}}'}
    assert sorted(table(compare(files)["settings"])) == [
        ("deepspeed", "ds.json", None),
        ("deepspeed.zero_optimization.stage", "3", None),
    ]


def test_a_config_that_is_not_at_hand_has_not_lost_its_settings(compare):
    script = "torchrun --nproc_per_node 2 grpo.py --num_generations 2 --config {}.yaml".format
    comparison = compare({"a.sh": script("a"), "b.sh": script("b"), "a.yaml": RECIPE.format(2)})
    assert table(comparison["settings"]) == [("config", "a.yaml", "b.yaml")]
    assert "from b.yaml" in comparison["not_compared"][0]


def test_versions_are_compared(compare):
    script = ("# analyze: with=trl=={}\n" + GRPO + " 3").format
    assert ("trl", "0.15.2", "0.17.0") in table(
        compare({"a.sh": script("0.15.2"), "b.sh": script("0.17.0")})["settings"]
    )


def test_a_recipe_and_a_script_with_the_same_settings(compare):
    script = "torchrun --nproc_per_node 2 grpo.py --config a.yaml --seed 7"
    assert table(compare({"a.yaml": RECIPE.format(2), "b.sh": script})["settings"]) == [("seed", None, "7")]


def test_two_logs(compare):
    comparison = compare({"a.log": LOG(4, 8, 100), "b.log": LOG(8, 16, 50)})
    assert table(comparison["settings"]) == [("per_device_train_batch_size", "4", "8")]
    assert comparison["changes"]["total_steps"] == {"before": "100", "after": "50", "ratio": None}


def test_what_a_log_does_not_show_is_no_difference(compare):
    comparison = compare({"a.sh": f"{TRAIN} --learning_rate 1e-5", "a.log": LOG(4, 8, 100)})
    assert (comparison["settings"], comparison["changes"]) == ([], {})
    assert "learning_rate" in comparison["not_compared"][0]


def test_every_launch_of_two_scripts_is_compared(compare):
    runs = compare({"a.sh": f"{TRAIN}\n{VERL}", "b.sh": f"{HALVED}\n{TRAIN}\n{OWN_LOOP}"})["runs"]
    assert [(run["status"], table(run["settings"])) for run in runs] == [
        ("changed", [("data.train_batch_size", "512", "256")]),
        ("new", []),
    ]


def test_exported_variables_show_only_numbers_and_switches(compare):
    script = ("export MAX_PIXELS={0} PLACE=place-{0} MASTER_PORT={0}\n" + TRAIN).format
    assert table(compare({"a.sh": script(1000), "b.sh": script(2000)})["settings"]) == [
        ("$MAX_PIXELS", "1000", "2000"),
        ("$PLACE", "(hidden)", "(hidden)"),
    ]


@pytest.mark.parametrize("form", ["text", "json", "markdown"])
def test_no_credential_of_either_side_shows(tmp_path, command, form):
    script = (
        "export WANDB_API_KEY_TEAM={0}a OTHER={0}b; DB_PASSWORD={0}c\n"
        + TRAIN
        + " --hub_token {0}d --note $DB_PASSWORD --dataset_name 'https://host/{1}x?sig={0}e' --config c.yaml"
        + """ --extra '{{"api_key": "{0}f"}}'"""
    ).format
    config = "service:\n  access_token: {0}g\nmirror: https://me:{0}h@host/{1}\n".format
    before, after = ({"a.sh": script(s, s[0] * 90), "c.yaml": config(s, s[0] * 90)} for s in ("q7Zk29xW", "p4Yj18vU"))
    out = command("--base", "HEAD", "--format", form, folder=Repository(tmp_path, before).write(after)).out
    assert "dataset_name" in out
    assert ("q7Zk" in out, "p4Yj" in out) == (False, False), out


def test_the_text_and_the_markdown_report(write, command):
    folder = write({"a.sh": VERL, "b.sh": BROKEN})
    result = command("--compare", "a.sh", "b.sh", folder=folder)
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert lines[:2] == ["a.sh → b.sh", "1 setting differs, and so does the plan."]
    assert (result.status, lines.index("data.train_batch_size 512 → 64") < lines.index("starts yes → no")) == (1, True)
    rows = table_rows(command("--compare", "a.sh", "b.sh", "--format", "markdown", folder=folder).out)
    assert rows[1:3] == ["data.train_batch_size 512 → 64", "effect on the plan"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.sh"], "takes two paths"),
        (["a.sh", "a.sh", "a.sh"], "takes two paths"),
        (["a.sh", "absent.sh"], "absent.sh cannot be read"),
        (["a.sh", "other.sh"], "other.sh has no training run"),
        (["a.sh", "a.sh", "--base", "HEAD"], "cannot go with"),
    ],
)
def test_wrong_use(write, command, arguments, message):
    result = command("--compare", *arguments, folder=write({"a.sh": VERL, "other.sh": "ls"}))
    assert (result.status, message in result.err) == (2, True), result.err


def test_two_runs_folders(write, command):
    state = (
        '{{"global_step": {0}, "max_steps": {0}, "train_batch_size": {1}, "num_train_epochs": 1, "log_history": []}}'
    )
    folder = write({"a/trainer_state.json": state.format(100, 4), "b/trainer_state.json": state.format(50, 8)})
    comparison = json.loads(command("--compare", "a", "b", "--format", "json", folder=folder).out)["comparison"]
    assert comparison["changes"]["total_steps"] == {"before": "100", "after": "50", "ratio": None}


def test_a_script_and_the_dump_in_its_log(compare):
    dump = "Training/evaluation parameters TrainingArguments(\n_n_gpu=1,\n{}\n)\n".format(
        "learning_rate=0.0002,\nlr_scheduler_type=SchedulerType.COSINE,\noutput_dir=elsewhere,\nreport_to=['wandb'],"
    )
    script = f"{TRAIN} --learning_rate 2e-5 --lr_scheduler_type cosine --report_to wandb"
    comparison = compare({"a.sh": script, "a.log": dump + LOG(4, 8, 100)})
    assert table(comparison["settings"]) == [("learning_rate", "2e-5", "0.0002")]
