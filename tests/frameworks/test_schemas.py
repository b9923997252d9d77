"""Each framework's settings against its table. The expected answers are from upstream's source."""

import pytest

from analyzer.frameworks.registry import REGISTRY
from analyzer.releases import release
from analyzer.settings.tables import load_table
from tools.schemas.catalogue import TABLES

TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 4"
FACTORY = "model_name_or_path: m\nstage: sft\ndo_train: true\nfinetuning_type: lora\ndataset: d\noutput_dir: o\n"
AXOLOTL = "base_model: m\ndatasets: [{path: d}]\nmicro_batch_size: 1\ngradient_accumulation_steps: 1\n"
TABLE_PATHS = [table.path for table in TABLES.values()]


def edits(finding):
    return [edit["text"] for fix in finding["fixes"] if fix["safe"] for edit in fix["edits"]]


@pytest.mark.parametrize("path", TABLE_PATHS)
def test_a_table_reaches_the_newest_release_that_is_claimed(path):
    table = load_table(path)
    claimed = {one.newest for each in REGISTRY for one in each.packages if one.name == table.package}
    assert all(release(newest)[:2] <= release(table.releases[-1])[:2] for newest in claimed)


@pytest.mark.parametrize("path", TABLE_PATHS)
def test_curated_facts_name_settings_of_the_table(path):
    table = load_table(path)
    names = {setting.name for group in table.groups for setting in table.declarations(group)}
    assert {*table.successors, *table.advice} <= names


@pytest.mark.parametrize(
    ("script", "pin", "new"),
    [
        (f"{TRAIN} --evaluation_strategy no", "transformers==4.57.1", "--eval_strategy"),
        ("swift sft --model m --dataset d --train_type lora", "ms-swift==4.6.0", "--tuner_type"),
        (
            "deepspeed --module openrlhf.cli.train_sft --data.dataset d --pretrain m",
            "openrlhf==0.11.2",
            "--model.model_name_or_path",
        ),
        ("python -m verl.trainer.main_ppo ray_init.num_cpus=4", "verl==0.6.0", "ray_kwargs.ray_init.num_cpus"),
    ],
)
def test_a_renamed_setting_carries_its_new_name(analyze, script, pin, new):
    assert edits(analyze(script, "--with", pin).finding("unknown-setting")) == [new]


def test_flags_that_one_release_removed_are_one_clause(analyze):
    script = "deepspeed --module openrlhf.cli.train_sft --dataset d --pretrain m --seed 1 --zero_stage 2 --max_len 9"
    message = analyze(script, "--with", "openrlhf==0.11.2").finding("unknown-setting")["message"]
    assert message == "--dataset, --pretrain, --seed and 2 more were removed in openrlhf 0.10.2"


@pytest.mark.parametrize(
    ("config", "pin", "rule", "severity"),
    [
        ('{"zero_optimization": {"reduce_bukcet_size": 1e8}}', "0.19.5", "unknown-setting", "error"),
        ('{"zero_optimization": {"a_forks_key": 1}}', "0.19.5", "unknown-setting", "warning"),
        ('{"zero_optimization": {"reduce_bukcet_size": "auto"}}', "0.19.5", "setting-has-no-effect", "warning"),
        ('{"zero_optimization": {"stage": 4}}', "0.19.5", "invalid-value", "error"),
        ('{"zero_optimisation": {"stage": 2}}', "0.19.5", "setting-has-no-effect", "warning"),
        ('{"fp16": {"hysterisis": 2}}', "0.19.5", "unknown-setting", "error"),
        ('{"fp16": {"hysterisis": 2}}', "0.16.9", "setting-has-no-effect", "warning"),
    ],
)
def test_deepspeed_keys(analyze, config, pin, rule, severity):
    report = analyze(f"{TRAIN} --deepspeed ds.json", "--with", f"deepspeed=={pin}", files={"ds.json": config})
    assert report.finding(rule)["severity"] == severity


def test_deepspeed_ignores_other_keys_at_the_top(analyze):
    config = (
        '{"my_note": 1, "optimizer": {"params": {"any": 1}}, "zero_optimization": {"stage3_max_reuse_distance": 1e9}}'
    )
    report = analyze(f"{TRAIN} --deepspeed ds.json", files={"ds.json": config})
    assert (report.rules("error"), report.rules("warning")) == ([], [])


def test_axolotl_ignores_a_misspelt_key(analyze):
    report = analyze("axolotl train a.yml", files={"a.yml": AXOLOTL + "gradient_checkpionting: true\nmy_plugin: 1\n"})
    assert report.rules("error") == []
    assert edits(report.finding("setting-has-no-effect")) == ["gradient_checkpointing"]


@pytest.mark.parametrize(("pin", "errors"), [("0.9.5", ["malformed-config"]), ("0.9.3", [])])
def test_omegaconf_refuses_a_key_written_twice(analyze, pin, errors):
    files = {"a.yaml": FACTORY + "seed: 1\nseed: 2\n"}
    assert (
        analyze("llamafactory-cli train a.yaml", "--with", f"llamafactory=={pin}", files=files).rules("error") == errors
    )


def test_a_bare_no_is_no_strategy(analyze):
    finding = analyze("llamafactory-cli train a.yaml", files={"a.yaml": FACTORY + "save_strategy: no\n"}).finding(
        "invalid-value"
    )
    assert (finding["severity"], edits(finding)) == ("error", [': "no"'])


@pytest.mark.parametrize(("more", "severity"), [("", "error"), ("--a-forks-flag 1", "warning")])
def test_megatron_takes_only_dashes(analyze, more, severity):
    script = f"torchrun pretrain_gpt.py --micro-batch-size 1 --train-iters 9 --seq_length 8 {more}"
    finding = analyze(script).finding("unknown-setting")
    assert (finding["severity"], finding["help"][0]) == (severity, "did you mean --seq-length?")


def test_swift_under_torchrun_has_its_processes(analyze):
    report = analyze("torchrun --nproc_per_node 4 /opt/bin/swift sft --model m --dataset d")
    assert (report.run["framework"], report.plan("world_size")) == ("ms-swift", 4)


def test_the_trl_commands_own_flag_is_no_typo(analyze):
    report = analyze("trl sft --model_name_or_path m --dataset_name d --accelerate_config zero2")
    assert "unknown-setting" not in report.rules()


@pytest.mark.parametrize("use", ["--run_name $NAME", "--run_name=${NAME}"])
def test_a_variable_that_splits_is_quoted_where_it_is_used(analyze, use):
    finding = analyze(f'NAME="first run"\n{TRAIN} {use} --seed 1').finding("unknown-setting")
    assert (finding["locations"][0]["line"], edits(finding)) == (2, [f'"{use[11:]}"'])


def test_torchtune_refuses_a_key_written_twice(analyze):
    files = {"a.yaml": "batch_size: 1\nepochs: 1\nbatch_size: 2\n"}
    assert analyze("tune run full_finetune_single_device --config a.yaml", files=files).rules("error") == [
        "malformed-config"
    ]
