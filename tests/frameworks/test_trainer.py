"""Trainer and TRL's SFT and DPO. Expected values are sums done on paper; the logs are composed."""

import math

import pytest

TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 4"
NEW, OLD = ("--with", "transformers==4.57.1"), ("--with", "transformers==4.49.0")
ENTRY = """
from dataclasses import dataclass
from transformers import HfArgumentParser, Trainer, TrainingArguments

@dataclass
class Own:
    train_file: str = ""

own, args = HfArgumentParser((Own, TrainingArguments)).parse_args_into_dataclasses()
Trainer(args=args).train()
"""


def bar(done, total):
    return f"{100 * done // total:3}%|#   | {done}/{total} [00:10<08:10,  5.00s/it]\n"


@pytest.mark.parametrize(
    ("flags", "release", "total"),
    [
        # 263 rows are 33 batches of 8.
        ("", NEW, 99),
        ("--gradient_accumulation_steps 4", NEW, 27),
        ("--gradient_accumulation_steps 4", OLD, 24),
        ("--gradient_accumulation_steps 64", OLD, 3),
        ("--dataloader_drop_last", NEW, 96),
        ("--num_train_epochs 0.5", NEW, 17),
        ("--max_steps 7", NEW, 7),
        ("--max_steps -1 --num_train_epochs=1", NEW, 33),
        ("--gradient-accumulation-steps 3 --num_train_ep 1", NEW, 11),
        ("--max_train_samples 80 --num_train_epochs 1", NEW, 10),
        ("--accelerator_config '{\"split_batches\": true}' --num_train_epochs 1", NEW, 66),
        ("--auto_find_batch_size", NEW, None),
        ("--config absent.yaml", NEW, None),
        ("--gradient_accumulation_steps $UNSET", NEW, None),
    ],
)
def test_total_steps(analyze, flags, release, total):
    report = analyze(f"{TRAIN} {flags}", "--dataset-size", 263, *release)
    assert report.plan("total_steps") == total
    assert report.rules("error") == []


@pytest.mark.parametrize(
    ("flags", "rule"),
    [
        ("--max_steps 1.5", "invalid-value"),
        ("--fp16 maybe", "invalid-value"),
        ("--tf32", "invalid-value"),
        ("--learning_rate", "invalid-value"),
        ("--gradient_accumulation_steps 0", "invalid-value"),
        ("--per_device_train_batch_size -4", "invalid-value"),
        ("--save_steps 2.5", "invalid-value"),
        ("--save_strategy step", "invalid-value"),
        ("--save_strategy step --eval_strategy epoch --load_best_model_at_end", "invalid-value"),
        ("--fp16 --bf16", "settings-conflict"),
        ("--load_best_model_at_end", "settings-conflict"),
        ("--load_best_model_at_end --eval_strategy epoch", "settings-conflict"),
        ("--streaming", "missing-setting"),
    ],
)
def test_launch_fails(analyze, flags, rule):
    report = analyze(f"{TRAIN} {flags}", *NEW)
    assert (report.rules("error"), report.run["starts"]) == ([rule], "no")


@pytest.mark.parametrize("value", ["nan", "inf", "1e999", "9" * 5000, "-0", "''"])
@pytest.mark.parametrize(
    "flag", ["num_train_epochs", "max_steps", "gradient_accumulation_steps", "warmup_ratio", "save_steps"]
)
def test_absurd_numbers_give_a_report(analyze, flag, value):
    assert analyze(f"{TRAIN} --{flag} {value}", "--dataset-size", 100, log=bar(2, 39)).run["framework"] == "hf-trainer"


def test_a_removed_flag_is_an_error_only_where_the_script_cannot_define_it(analyze):
    script = f"{TRAIN} --evaluation_strategy no"
    assert analyze(script, *NEW).finding("unknown-setting")["severity"] == "warning"
    assert analyze(script, *NEW, files={"train.py": ENTRY}).finding("unknown-setting")["severity"] == "error"
    redeclared = ENTRY.replace("train_file", "evaluation_strategy")
    assert analyze(script, *NEW, files={"train.py": redeclared}).rules() == []


def test_flags_that_newer_releases_reject_are_one_warning(analyze, trainer_entry):
    report = analyze(f"{TRAIN} --evaluation_strategy no --overwrite_output_dir --group_by_length")
    assert report.rules() == ["unknown-setting"]
    assert len(report.finding("unknown-setting")["locations"]) == 3
    assert report.run["starts"] == "yes"


def test_a_pin_beside_the_script_settles_the_release(analyze):
    files = {"requirements.txt": "transformers==4.37.2\n"}
    report = analyze(
        f"{TRAIN} --evaluation_strategy no --gradient_accumulation_steps 4", "--dataset-size", 263, files=files
    )
    assert (report.rules("warning"), report.plan("total_steps")) == ([], 24)


def test_the_log_outranks_a_pin(analyze):
    files = {"requirements.txt": "transformers==4.37.2\n"}
    report = analyze(f"{TRAIN} --gradient_accumulation_steps 4", "--dataset-size", 263, log=bar(2, 27), files=files)
    assert report.run["verdict"] == "consistent"


def test_a_release_newer_than_any_checked_gives_no_error(analyze):
    report = analyze(f"{TRAIN} --load_best_model_at_end", "--with", "transformers==99.0.0")
    assert (report.rules("error"), report.rules("warning")) == ([], ["settings-conflict"])


def test_a_near_miss_is_a_warning_and_a_flag_of_ones_own_is_nothing(analyze):
    assert (
        "gradient_accumulation_steps"
        in analyze(f"{TRAIN} --gradient_accumlation_steps 4").finding("unknown-setting")["help"][0]
    )
    assert analyze(f"{TRAIN} --mm_learning_rate 1e-4 --lora_rank 8").rules() == []


def test_a_hand_written_loop_is_not_taken_for_trainer(analyze):
    assert analyze(f"{TRAIN} --num_warmup_steps 10 --max_train_steps 1e3").run["framework"] is None


def test_a_lone_process_needs_the_gpu_count(analyze):
    script = "python train.py --output_dir out --per_device_train_batch_size 4"
    assert analyze(script).run["plan"]["samples_per_step"] == {"value": None, "needs": ["--gpus"]}
    assert analyze(script, "--gpus", 2).plan("samples_per_step") == 8
    # 800 rows in 3 epochs are 150 steps at 16 a step.
    assert analyze(script, "--dataset-size", 800, log=bar(2, 150)).run["implied"]["visible_gpus"]["value"] == 4


def test_settings_written_in_python(analyze):
    entry = """
import argparse
from transformers import Trainer, TrainingArguments
parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=2)
parser.add_argument("--passes", type=int, default=5)
args = parser.parse_args()
Trainer(args=TrainingArguments("out", per_device_train_batch_size=args.batch, gradient_accumulation_steps=args.passes,
    num_train_epochs=len(sizes))).train()
"""
    report = analyze("torchrun --nproc_per_node 2 train.py --batch 3", "--dataset-size", 300, files={"train.py": entry})
    assert report.plan("samples_per_step", "steps_per_epoch", "total_steps") == [30, 10, None]


def test_a_setting_that_the_entry_script_overwrites_is_unknown(analyze):
    files = {"train.py": ENTRY.replace("Trainer(args", "args.max_steps = plan()\nTrainer(args")}
    assert analyze(f"{TRAIN} --max_steps 5", files=files).plan("total_steps") is None


def test_rows_are_counted_and_are_weaker_than_the_log(analyze):
    files = {"data.jsonl": '{"text": "a"}\n' * 80}
    script = f"{TRAIN} --train_file data.jsonl"
    assert analyze(script, files=files).run["plan"]["train_rows"]["origin"] == "counted"
    assert analyze(script, files=files).plan("total_steps") == 30
    assert analyze(script, log=bar(2, 60), files=files).finding("log-disagrees")["severity"] == "warning"


@pytest.mark.parametrize(
    ("config", "flags", "is_refused"),
    [
        ('{"train_batch_size": 8, "train_micro_batch_size_per_gpu": 4}', "", False),
        ('{"train_batch_size": 16}', "", True),
        ('{"train_micro_batch_size_per_gpu": "4"}', "", True),
        ('{"optimizer": {"params": {"lr": 2e-5}}}', "--learning_rate 0.00002", False),
        ('{"optimizer": {"params": {"lr": 2e-5}}}', "", True),
        ('{"fp16": {"enabled": true}}', "--bf16", True),
        ('{"bf16": {"enabled": true}, "fp16": {"enabled": "auto"}}', "--bf16", False),
        ('{"gradient_clipping": 1}', "", False),
        ('{"optimizer": {"params": {"betas": [0.9, 0.95]}}}', "", True),
        ('{"optimizer": {"params": {"betas": [0.9, 0.95]}}}', "--adam_beta2 0.95", False),
    ],
)
def test_deepspeed_config_against_the_flags(analyze, config, flags, is_refused):
    report = analyze(f"{TRAIN} --deepspeed ds.json {flags}", files={"ds.json": config})
    assert report.rules("error") == ["deepspeed-config-disagrees"] * is_refused


def test_a_malformed_recipe_names_its_line(analyze):
    report = analyze("torchrun sft.py --config r.yaml", files={"r.yaml": "packing: true\n\tbf16: true\n"})
    place = report.finding("malformed-config")["locations"][0]
    assert (place["path"], place["line"]) == ("r.yaml", 2)


def records(total, every, epochs, rate=5e-5):
    """A linear schedule as transformers 4.51 and later log it."""
    steps = range(every, total // 2, every)
    return "".join(
        f"{ {'loss': 1 / step, 'learning_rate': rate * (1 - (step - 1) / total), 'epoch': step * epochs / total} }\n"
        for step in steps
    )


@pytest.mark.parametrize(("logged_total", "verdict"), [(375, "consistent"), (750, "mismatch")])
def test_records_alone_show_the_total(analyze, logged_total, verdict):
    report = analyze(f"{TRAIN} --logging_steps 10", "--dataset-size", 1000, log=records(logged_total, 10, 3))
    assert report.run["verdict"] == verdict


def test_a_final_evaluation_bar_is_not_the_training_bar(analyze):
    summary = "{'train_runtime': 75.0, 'train_steps_per_second': 5.0, 'epoch': 3.0}\n"
    log = bar(0, 375) + bar(375, 375) + summary + bar(0, 40) + bar(40, 40)
    report = analyze(TRAIN, "--dataset-size", 1000, log=log)
    assert (report.observed("total_steps"), report.run["outcome"]) == (375, "finished")


def test_evaluations_examples_are_not_the_training_rows(analyze):
    log = "***** Running training *****\n  Num examples = 1,000\n***** Running Evaluation *****\n  Num examples = 50\n"
    assert analyze(TRAIN, log=log).plan("train_rows", "total_steps") == [1000, math.ceil(1000 / 8) * 3]


def test_trainer_state_is_a_log(analyze):
    state = '{\n  "epoch": 0.8,\n  "global_step": 100,\n  "log_history": [],\n  "max_steps": 375\n}\n'
    report = analyze(TRAIN, "trainer_state.json", "--dataset-size", 1000, files={"trainer_state.json": state})
    assert (report.run["verdict"], report.observed("last_step")) == ("consistent", 100)


def test_the_trl_command_takes_a_preset(analyze):
    report = analyze("trl dpo --accelerate_config zero3 --per_device_train_batch_size 2")
    assert (report.run["framework"], report.plan("samples_per_step")) == ("trl-dpo", 16)


def test_a_loop_of_ones_own_under_deepspeed(analyze):
    files = {"ds.json": '{"train_batch_size": 48, "train_micro_batch_size_per_gpu": 4}'}
    script = "deepspeed --num_gpus {} loop.py --deepspeed_config ds.json"
    assert analyze(script.format(4), files=files).plan("grad_accumulation_steps") == 3
    assert analyze(script.format(5), files=files).rules("error") == ["deepspeed-batch-identity"]


def test_a_trainer_known_only_from_its_log_has_no_defaults_held_against_it(analyze):
    log = bar(2, 50) + "{'loss': 1.0, 'learning_rate': 1e-05, 'epoch': 0.04}\n"
    report = analyze("torchrun --nproc_per_node 2 main.py", "--dataset-size", 1000, log=log)
    assert (report.run["framework"], report.run["verdict"]) == ("hf-trainer", "unchecked")


def test_a_field_may_ask_for_several_words_in_its_metadata(analyze):
    entry = ENTRY.replace('= ""', '= field(default=None, metadata={"nargs": "+"})').replace(
        "import dataclass", "import dataclass, field"
    )
    assert analyze(f"{TRAIN} --train_file a b", files={"train.py": entry}).rules() == []
    assert analyze(f"{TRAIN} --train_file a b", files={"train.py": ENTRY}).rules("error") == ["unknown-setting"]


def test_an_old_transformers_rules_out_a_new_trl(analyze):
    assert analyze("torchrun dpo.py --per_device_train_batch_size 2 --rpo_alpha 1", *OLD).rules() == []
