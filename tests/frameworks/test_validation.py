"""The start-up validation of the frameworks built on Trainer. Each refusal is from upstream's source."""

import pytest

from analyzer.frameworks.llama_factory.keys import stock_schema
from analyzer.frameworks.swift.parsing import swift_schema
from analyzer.frameworks.trainer.flag_table import tabled_classes, trainer_schema
from analyzer.settings.tables import load_table

TRAINER = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 2"
FACTORY = "torchrun --nproc_per_node 2 src/train.py --do_train --stage sft --dataset d --output_dir out --template t"
SWIFT = "swift sft --model m --dataset d"
SWIFT_GRPO = "swift rlhf --rlhf_type grpo --model m --dataset d --per_device_train_batch_size 8"
AXOLOTL = "base_model: m\ndatasets: [{path: d}]\nmicro_batch_size: 2\ngradient_accumulation_steps: 2\n"
ZERO = '{"zero_optimization": {"stage": 3}, "gradient_accumulation_steps": "auto"}'
NEWEST = [f"--with={pin}" for pin in ("ms-swift==4.6.0", "llamafactory==0.9.5", "transformers==5.6.0")]


@pytest.mark.parametrize(
    ("folder", "schema"),
    [
        ("trainer", lambda: trainer_schema()),
        ("trl", lambda: trainer_schema(*tabled_classes())),
        ("llama_factory", stock_schema),
        ("swift", swift_schema),
        ("axolotl", lambda: load_table("frameworks/axolotl/schema.json").schema("axolotl", "config")),
    ],
)
def test_conditions_name_settings_that_exist(folder, schema):
    conditions = load_table(f"frameworks/{folder}/schema.json").conditions
    keys = {test.key.partition(".")[0] for condition in conditions for test in condition.tests}
    known = {name.partition(".")[0] for name in schema().settings}
    # accelerate's config holds the first two, and axolotl's command line sets the last.
    assert keys - known <= {"parallelism_config_cp_size", "parallelism_config_sp_size", "inference"}


@pytest.mark.parametrize(
    ("refused", "remedy"),
    [
        (f"{TRAINER} --dataloader_prefetch_factor 2", "--dataloader_num_workers 1"),
        (f"{TRAINER} --lr_scheduler_type reduce_lr_on_plateau", "--eval_strategy epoch"),
        (f"{TRAINER} --deepspeed ds.json --auto_find_batch_size true", "--auto_find_batch_size false"),
        (f"{FACTORY} --finetuning_type full --quantization_bit 4", "--finetuning_type lora"),
        (f"{FACTORY} --cutoff_len 9 --use_galore", "--finetuning_type full"),
        (f"{FACTORY} --finetuning_type full --use_galore --galore_layerwise", "--galore_layerwise false"),
        (f"{SWIFT} --packing true", "--attn_impl flash_attn"),
        (f"{SWIFT_GRPO} --use_vllm true", "--vllm_mode colocate"),
        ("swift rlhf --model m --dataset d --ref_model r", "--tuner_type full"),
    ],
)
def test_a_refusal_and_its_remedy(analyze, refused, remedy):
    reports = [analyze(script, *NEWEST, files={"ds.json": ZERO}) for script in (refused, f"{refused} {remedy}")]
    assert [len(report.rules("error")) for report in reports] == [1, 0]


@pytest.mark.parametrize(
    ("extra", "refusing", "accepting"),
    [
        ("fsdp: [full_shard]", "0.20.0", "0.19.0"),
        ("optimizer: adamw_bnb_8bit\nfsdp_config: {fsdp_reshard_after_forward: true}", "0.21.0", "0.19.0"),
        ("optimizer: paged_adamw_8bit\nfsdp_config: {fsdp_offload_params: true}", "0.19.0", "0.21.0"),
        ("rl: grpo\ntrl: {num_generations: 8}", "0.21.0", "0.16.1"),
    ],
)
def test_axolotl_refuses_in_some_releases(analyze, extra, refusing, accepting):
    script, files = "CUDA_VISIBLE_DEVICES=0,1 axolotl train a.yml", {"a.yml": AXOLOTL + extra}
    reports = [analyze(script, "--with", f"axolotl=={version}", files=files) for version in (refusing, accepting)]
    assert [report.rules("error") for report in reports] == [["settings-conflict"], []]


@pytest.mark.parametrize(
    ("keys", "flags", "errors"),
    [
        ("deepspeed_config: {zero_stage: 3}", "", ["settings-conflict"]),
        ("deepspeed_config: {zero3_init_flag: true}\nmixed_precision: bf16", "", ["settings-conflict"]),
        ("deepspeed_config: {zero3_init_flag: true}\nmixed_precision: bf16", "--mixed_precision bf16", []),
        ("deepspeed_config: {zero3_init_flag: true}", "", []),
    ],
)
def test_two_deepspeed_configs(analyze, keys, flags, errors):
    script = f"accelerate launch --config_file a.yaml {flags} train.py --per_device_train_batch_size 2"
    files = {"a.yaml": f"distributed_type: DEEPSPEED\nnum_processes: 2\n{keys}\n", "ds.json": ZERO}
    assert analyze(f"{script} --deepspeed ds.json", files=files).rules("error") == errors


def test_an_old_transformers_rules_out_the_checks_of_a_new_axolotl(analyze):
    files = {"a.yml": AXOLOTL + "fsdp: [full_shard]"}
    assert analyze("axolotl train a.yml", "--with", "transformers==4.44.0", files=files).rules() == []


@pytest.mark.parametrize(("more", "warnings"), [("", ["settings-conflict"]), ("--disable_gradient_checkpointing", [])])
def test_a_full_reward_model_under_ddp(analyze, more, warnings):
    """As real runs of LLaMA-Factory 0.9.5 behave."""
    script = f"FORCE_TORCHRUN=1 llamafactory-cli train --do_train --dataset d --stage rm --finetuning_type full {more}"
    assert analyze(script, *NEWEST).rules("warning") == warnings


def test_auto_in_an_axolotl_template_is_not_known(analyze):
    files = {"a.yml": AXOLOTL + "val_set_size: 0.1\ntest_datasets: auto"}
    assert analyze("axolotl train a.yml", files=files).rules() == []


@pytest.mark.parametrize(("version", "errors"), [("4.41.2", []), ("4.42.4", ["invalid-value"]), ("5.0.0", [])])
def test_a_fraction_of_warm_up_steps_in_a_recipe(analyze, version, errors):
    files = {"a.json": '{"per_device_train_batch_size": 2, "warmup_steps": 0.1}'}
    assert analyze("torchrun run.py a.json", "--with", f"transformers=={version}", files=files).rules("error") == errors


def test_swift_splits_each_dataset_by_its_own_rows(analyze):
    files = {"a.jsonl": '{"a": 1}\n' * 39, "b.jsonl": '{"a": 1}\n' * 19}
    script = "swift sft --model m --dataset a.jsonl 'b.jsonl#50' --split_dataset_ratio 0.1"
    assert analyze(script, files=files).plan("train_rows") == (39 - 3) + (50 - 1)


def test_swift_logs_more_rows_where_a_dataset_is_repeated(analyze):
    """From a real run of ms-swift 4.6.0, whose second dataset had 57 rows."""
    script = "swift sft --model m --dataset 'a#150' 'b#70' --split_dataset_ratio 0.05"
    log = "[INFO:swift] train_dataset: Dataset({\n    features: ['messages'],\n    num_rows: 211\n})\n"
    report = analyze(script, log=log)
    assert (report.plan("train_rows"), report.rules("warning")) == (211, [])
