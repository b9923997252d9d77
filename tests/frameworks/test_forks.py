"""Projects that hold a changed copy of their framework."""

import pytest

OPENRLHF = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--gamma", type={})
{}
args = parser.parse_args()
"""
GRPO = """
from transformers import HfArgumentParser, Trainer, TrainingArguments
class GRPOConfig(TrainingArguments):
    num_generations: int = 8
class OwnGRPOTrainer(Trainer):
    def _get_train_sampler(self): pass
(args,) = HfArgumentParser(GRPOConfig).parse_args_into_dataclasses()
OwnGRPOTrainer(args=args).train()
"""


@pytest.mark.parametrize(("field", "errors"), [("own_coef", []), ("other", ["unknown-setting"])])
def test_a_copy_of_ms_swift_says_what_it_accepts(analyze, field, errors):
    files = {"swift/arguments/rlhf_args.py": f"class Arguments:\n    {field}: float = 0.1\n"}
    report = analyze("swift sft --model m --dataset d --own_coef 1", "--with", "ms-swift==3.12.6", files=files)
    assert report.rules("error") == errors


@pytest.mark.parametrize(
    ("kind", "more", "is_refused"), [("str", 'parser.add_argument("--own_reward")', False), ("float", "", True)]
)
def test_a_fork_of_openrlhf_may_change_a_flags_type(analyze, kind, more, is_refused):
    files = {"openrlhf/cli/train_ppo_ray.py": OPENRLHF.format(kind, more)}
    report = analyze("python -m openrlhf.cli.train_ppo_ray --gamma 1,0.99", files=files)
    assert any("--gamma" in one["message"] for one in report["findings"]) == is_refused


def test_a_copy_of_grpos_trainer_counts_completions(analyze):
    flags = "--per_device_train_batch_size 8 --gradient_accumulation_steps 2 --num_generations 8"
    report = analyze(f"torchrun --nproc_per_node 8 run.py {flags}", files={"run.py": GRPO})
    assert (report.run["framework"], report.plan("prompts_per_step")) == ("trl-grpo", 16)


def test_a_recipes_process_count_is_for_the_trl_command_alone(analyze):
    recipe = "model_name_or_path: m\nper_device_train_batch_size: 4\nnum_generations: 12\nnum_processes: 7\n"
    report = analyze(None, "grpo.yaml", files={"grpo.yaml": recipe})
    assert (report.rules("error"), report.rules("warning")) == ([], ["batch-not-divisible"])


def test_overrides_after_a_config_are_not_trls(analyze):
    assert analyze("torchrun grpo_finetune.py --config c.yaml num_steps=2").run["framework"] is None


@pytest.mark.parametrize(("loss", "rules"), [("sigmoid,bco_pair", []), ("other", ["invalid-value"])])
def test_a_subclass_that_is_no_dataclass_still_retypes_a_field(analyze, loss, rules):
    program = (
        "from typing import Literal\nfrom transformers import HfArgumentParser\nfrom trl import DPOConfig, DPOTrainer\n"
        "class Config(DPOConfig):\n    loss_type: Literal['sigmoid', 'sigmoid,bco_pair'] = 'sigmoid'\n"
        "(config,) = HfArgumentParser(Config).parse_args_into_dataclasses()\nDPOTrainer(args=config).train()\n"
    )
    script = f"torchrun dpo.py --output_dir out --per_device_train_batch_size 2 --loss_type {loss}"
    assert analyze(script, "--with", "trl==0.10.1", files={"dpo.py": program}).rules() == rules


def test_deepspeeds_json_is_json_whatever_its_ending(analyze):
    config = '{"train_batch_size": "auto", "zero_optimization": {"stage": 3, "reduce_bucket_size": 5e8}}'
    script = "deepspeed --num_gpus 2 train.py --per_device_train_batch_size 2 --deepspeed zero3.yaml"
    assert analyze(script, files={"zero3.yaml": config}).rules() == []


@pytest.mark.parametrize(
    ("trainers", "errors"),
    [
        ("class OwnTrainer:\n    def __init__(self, args): pass\n    def train(self): pass\n", []),
        ("class BaseTrainer:\n    def train(self): pass\nclass OwnTrainer(BaseTrainer): pass\n", []),
        ("from transformers import Trainer\nclass OwnTrainer(Trainer): pass\n", ["deepspeed-config-disagrees"]),
    ],
)
def test_only_the_librarys_trainer_compares_deepspeeds_config(analyze, trainers, errors):
    entry = (
        "from transformers import HfArgumentParser, TrainingArguments\nfrom trainers import OwnTrainer\n"
        "(args,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()\nOwnTrainer(args=args).train()\n"
    )
    config = '{"train_micro_batch_size_per_gpu": 2, "zero_optimization": {"stage": 3}}'
    files = {"run.py": entry, "trainers.py": trainers, "ds.json": config}
    flags = "--output_dir out --per_device_train_batch_size 16 --deepspeed ds.json"
    assert analyze(f"deepspeed --num_gpus 1 run.py {flags}", files=files).rules("error") == errors
