"""A run's names and config files, checked against the project around it."""

import json

import pytest

from analyzer.settings.typos import slips

READS = str.split("data epochs width depth lr decay noise_file use_dynamic_chunk encoder filter_args model")
PROJECT = {
    ".git/HEAD": "",
    "train.py": f"import fire\nMODELS = {{'FEDformer': 1, 'adjusted_loss': 2}}\nKEYS = {READS}\n"
    "def train(**given): ...\nfire.Fire(train)\n",
    "orchard/__init__.py": "",
    "orchard/nets.py": "class Tree: ...\n",
}
LAUNCH = "torchrun --nproc_per_node 2 train.py --data d --epochs 1 --width 2 --lr 0.1 --decay 0"
CONFIG = "lr: 0.1\nepochs: 2\nwidth: 8\ndepth: 2\ndecay: 0\n"


def alarms(report):
    return [(one["rule"], one["locations"][0]["line"]) for one in report["findings"] if one["severity"] != "note"]


@pytest.mark.parametrize(
    ("more", "is_reported"),
    [
        ("--noise_lmdb n", True),
        ("--noise-file n", False),
        ("--no-noise-file", False),
        ("encoder.heads=2", True),
        ("encoder.depth=2", False),
        ("encoder.kwargs.heads=2", False),
        # Megatron-LM may be installed, and takes this one.
        ("--tensorboard-queue-size 5", False),
        ("--tensorboard-queue 5", False),
        # So many that a library must declare them.
        ("--alpha_x 1 --beta_x 2 --gamma_x 3", False),
        ("--model Fedformer", True),
        ("--model ajusted_loss", True),
        ("--model fedformer", False),
        ("--model adjusted_losses", False),
    ],
)
def test_a_name_that_the_code_lacks(analyze, more, is_reported):
    assert alarms(analyze(f"{LAUNCH} {more}", files=PROJECT)) == [("name-not-in-code", 1)] * is_reported


def test_a_flag_that_the_code_puts_together(analyze):
    files = PROJECT | {"orchard/flags.py": 'def add(name): return f"--server-{name}"\n'}
    assert alarms(analyze(f"{LAUNCH} --server-port 1", files=files)) == []


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", []),
        ("use_dynmaic_chunk: true\n", [("name-not-in-code", 6)]),
        ("stale_key: 1\n", []),
        ("lr: 0.2\n", [("setting-repeated", 1)]),
        ("lr: 0.1  # again\n", []),
        ("filter_args:\n  width:1\n  depth:2\n", [("malformed-config", 7)]),
        ("data:\n  s3://bucket/rows\n", []),
        ("encoder: {width: 1}\nmodel: $encoder.width\n", [("malformed-config", 7)]),
        ("model:\n  target: orchard.nets.Tre\n", [("file-not-in-repository", 7)]),
        ("model:\n  target: orchard.nets.Tree\n", []),
        ("model: orchard/net.py\n", [("file-not-in-repository", 6)]),
        ("model: [1, 2\n", [("malformed-config", 6)]),
    ],
)
@pytest.mark.parametrize("given", ["train.sh", "a.yaml"])
def test_a_config_of_any_program(write, command, given, more, expected):
    script = {"train.sh": f"{LAUNCH} --model a.yaml"} if given == "train.sh" else {}
    result = command("--format", "json", given, folder=write(PROJECT | script | {"a.yaml": CONFIG + more}))
    assert alarms(json.loads(result.out)) == expected


@pytest.mark.parametrize(("others_have_it", "expected"), [(False, ["note"]), (True, [])])
def test_a_dead_key_is_noted_where_similar_configs_lack_it(analyze, others_have_it, expected):
    stale = CONFIG + "stale_key: 1\n"
    others = {f"conf/{number}.yaml": stale if others_have_it else CONFIG for number in range(4)}
    report = analyze(f"{LAUNCH} --model a.yaml", files=PROJECT | others | {"a.yaml": stale})
    assert [one["severity"] for one in report["findings"] if one["rule"] == "name-not-in-code"] == expected


def test_the_blank_after_a_colon_is_put_in(write, command):
    folder = write(PROJECT | {"train.sh": f"{LAUNCH} --model a.yaml", "a.yaml": "filter_args:\n  width:1\n  depth:2\n"})
    command("--fix", "train.sh", folder=folder)
    assert (folder / "a.yaml").read_text() == "filter_args:\n  width: 1\n  depth: 2\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"zero_optimization": {"stage": 3,\n"stage3_param_persitence_threshold": 1}}', [("unknown-setting", 2)]),
        ('{"zero_optimization": {"stage": 3}\n"gradient_clipping": 1}', [("malformed-config", 2)]),
        ('{"zero_optimization": {"stage": 3}, // on purpose\n"gradient_clipping": 1}', []),
    ],
)
def test_deepspeeds_config_under_megatron(analyze, text, expected):
    script = "deepspeed pretrain_gpt.py --micro-batch-size 1 --tensor-model-parallel-size 1 --deepspeed_config ds.json"
    report = analyze(script, files={"ds.json": text})
    in_config = [one for one in report["findings"] if one["locations"][0]["path"] == "ds.json"]
    assert alarms({"findings": in_config}) == expected


@pytest.mark.parametrize("value", ['""', "", '"model name or path"'])
def test_a_templates_variables_are_one_warning(analyze, value):
    parser = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--model')\np.add_argument('--data')\n"
    script = f'MODEL={value}\nDATA=""\ntorchrun train.py --model $MODEL --data $DATA\n'
    report = analyze(script, files={"train.py": parser + "p.parse_args()\n"})
    assert report.rules("error") == []
    assert all(name in report.finding("invalid-value")["message"] for name in ("fill in", "MODEL", "DATA"))


def test_a_damaged_word_is_not_refused_again(analyze):
    parser = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--rows', type=int)\n"
    files = {"train.py": parser + "p.add_argument('--seed')\np.parse_args()\n"}
    assert analyze("torchrun train.py --rows 10\\\n--seed 1\n", files=files).rules("error") == ["stray-argument"]


@pytest.mark.parametrize(
    ("name", "meant", "is_slip"),
    [
        ("dynmaic", "dynamic", True),
        ("ajust", "adjust", True),
        ("DEFULAT", "DEFAULT", True),
        ("val", "eval", False),
        ("step", "steps", False),
        ("vit_b", "vit_l", False),
        ("use_ema", "use_emma", True),
    ],
)
def test_slips(name, meant, is_slip):
    assert (meant in slips(name)) == is_slip


@pytest.mark.parametrize(("flag", "expected"), [("--noise_file", []), ("--noise_lmdb", [("name-not-in-code", 3)])])
def test_a_flag_in_a_branch_that_is_not_taken(analyze, flag, expected):
    script = f'NOISY=0 MORE=--depth=1\nif [ $NOISY = 1 ]; then\n  MORE="{flag} n"\nfi\n{LAUNCH} $MORE\n'
    assert alarms(analyze(script, files=PROJECT)) == expected


def test_two_mistyped_flags_are_not_refused_again(analyze):
    parser = "import argparse\np = argparse.ArgumentParser()\n"
    parser += "".join(f"p.add_argument('--{name}')\n" for name in ("lr", "seed", "cap_data", "seg_data"))
    script = "torchrun train.py --lr 1 --seed 1 -cap_data=a -seg_data=b\n"
    assert analyze(script, files={"train.py": parser + "p.parse_args()\n"}).rules() == ["mistyped-flag"] * 2


def test_a_parser_of_a_library_that_is_not_known_may_take_any_flag(analyze):
    files = PROJECT | {"train.py": "from paddlenlp.trainer import PdArgumentParser\n" + PROJECT["train.py"]}
    assert alarms(analyze(f"{LAUNCH} --noise_lmdb n", files=files)) == []


def test_a_config_for_another_package_of_the_same_name(analyze):
    config = "model:\n  target: orchard.models.Tree\ndata:\n  target: orchard.data.Rows\n"
    assert alarms(analyze(f"{LAUNCH} --model a.yaml", files=PROJECT | {"a.yaml": config})) == []


def test_a_comment_after_a_backslash_is_not_refused_again_by_hydra(analyze):
    script = "python -m verl.trainer.main_ppo \\\n  data.train_files=a \\ # change\n  data.val_files=b\n"
    errors = analyze(script).rules("error")
    assert "command-cut-short" in errors
    assert "malformed-override" not in errors
