"""Trainer, TRL and DeepSpeed off the usual path. Expected values are from their source; the logs are composed."""

import json

import pytest

FLAGS = "--output_dir out --per_device_train_batch_size 4"
TRAIN = f"torchrun --nproc_per_node 2 train.py {FLAGS}"
GRPO = TRAIN.replace("train.py", "grpo.py")
PARSES = """
from transformers import HfArgumentParser, TrainingArguments
(args,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
"""
TRAINS = f"from transformers import Trainer{PARSES}Trainer(args=args).train()\n"
OWN_GRPO = "from trl import GRPOTrainer\nclass Own(GRPOTrainer): pass\n"
RECIPE = "output_dir: out\nper_device_train_batch_size: 4\n"
TRL_ENTRY = (
    "from trl import GRPOConfig, GRPOTrainer, TrlParser\nGRPOTrainer(TrlParser(GRPOConfig).parse_args_and_config())"
)


def bar(total):
    return f"  1%|    | 1/{total} [00:10<08:10,  5.00s/it]\n"


def deepspeed(**values):
    return {"ds.json": json.dumps({"train_micro_batch_size_per_gpu": "auto"} | values)}


def cited(finding):
    return {(place["path"], place["line"]) for place in finding["locations"]}


@pytest.mark.parametrize(
    ("script", "files", "framework"),
    [
        ("torchrun grpo.py --model_name_or_path m --output_dir out --num_train_epochs 1", {}, "trl-grpo"),
        ("torchrun run.py args.json", {"args.json": '{"per_device_train_batch_size": 4}'}, "hf-trainer"),
        (f"$HEADER {FLAGS}", {}, "hf-trainer"),
        ("torchrun train.py --output_dir out --streaming", {"train.py": PARSES}, None),
        (TRAIN, {"train.py": f"from own import Own{PARSES}Own(args)\n", "own.py": OWN_GRPO}, None),
        (f"torchrun rloo.py {FLAGS} --num_generations 2 --num_train_epochs 1", {}, "trl-rloo"),
        (f"{TRAIN} --streaming", {"train.py": f"{PARSES}for batch in DataLoader(rows): pass\n"}, None),
        (
            "torchrun train.py --output_dir out --do_eval --streaming",
            {"train.py": TRAINS.replace("Trainer(args", "if args.do_train: Trainer(args")},
            None,
        ),
    ],
)
def test_recognition(analyze, script, files, framework):
    report = analyze(script, files=files)
    assert (report.run["framework"], report.rules("error")) == (framework, [])


@pytest.mark.parametrize(("dumped", "verdict"), [(2, "consistent"), (8, "mismatch")])
def test_a_dump_of_the_arguments_is_compared(analyze, dumped, verdict):
    log = f"TrainingArguments(\n_n_gpu=1,\ngradient_accumulation_steps={dumped},\nmax_steps=-1,\n)\n"
    assert analyze(f"{TRAIN} --gradient_accumulation_steps 2", log=log).run["verdict"] == verdict


@pytest.mark.parametrize(("flags", "warnings"), [("", ["log-disagrees"]), ("--vision_lr 4e-4", [])])
def test_a_logged_rate_above_the_peak(analyze, flags, warnings):
    log = "{'loss': 2.9, 'learning_rate': 0.0004, 'epoch': 0.1}\n"
    assert analyze(f"{TRAIN} --learning_rate 1e-4 {flags}", log=log).rules("warning") == warnings


@pytest.mark.parametrize(
    ("script", "files"),
    [
        (f"{TRAIN} --resume_from_checkpoint out/checkpoint-9", {}),
        (TRAIN.replace("train.py", "run_clm.py"), {}),
        (TRAIN, {"train.py": f"{TRAINS}rows.map(group_texts)\n"}),
    ],
)
def test_a_gap_that_a_resume_or_packing_explains_is_a_warning(analyze, script, files):
    # 800 rows give 300 steps.
    report = analyze(script, "--dataset-size", 800, log=bar(150), files=files)
    assert report.finding("log-disagrees")["severity"] == "warning"


def test_a_banner_shows_streaming_that_no_flag_asks_for(analyze):
    log = "Num examples = 800\nNum Epochs = 9,223,372,036,854,775,807\nTotal optimization steps = 100\n"
    report = analyze(f"{TRAIN} --max_steps 100", "--dataset-size", 5000, log=log)
    assert (report.plan("train_rows"), ("train.log", 2) in cited(report.finding("rows-are-packed"))) == (None, True)


@pytest.mark.parametrize(("total", "notes"), [(3200, ["surprising-count"]), (100, [])])
def test_a_banner_alone_is_held_against_itself(analyze, total, notes):
    log = f"Num examples = 3200\nNum Epochs = 1\nTotal train batch size = 32\nTotal optimization steps = {total}\n"
    assert analyze(None, log=log).rules() == notes


@pytest.mark.parametrize(
    "error",
    [
        "ValueError: --load_best_model_at_end requires the save and eval strategy to match",
        "ValueError: 'generation_batch_size' and 'steps_per_generation' can not be both configured at the same time",
        "ValueError: No slot '2' specified on host 'localhost'",
    ],
)
def test_a_refusal_in_a_log_alone_is_a_failed_launch(analyze, error):
    assert analyze(None, log=f"{error}\n").run["verdict"] == "fails"


def test_a_refusal_shows_the_scripts_other_process_count(analyze):
    log = "ValueError: The global train batch size (1 x 4) must be evenly divisible by the generations per prompt (8)."
    assert ("train.sh", 1) in cited(analyze(GRPO, log=log).finding("run-crashed"))


@pytest.mark.parametrize(("rows", "warnings"), [(5000, ["rows-capped"]), (50, [])])
def test_a_cap_on_the_rows(analyze, rows, warnings):
    assert analyze(f"{TRAIN} --max_train_samples 80", "--dataset-size", rows).rules("warning") == warnings


def test_accumulation_given_to_accelerate_alone_does_nothing(analyze):
    report = analyze(f"accelerate launch --num_processes 2 --gradient_accumulation_steps 8 train.py {FLAGS}")
    assert (report.plan("samples_per_step"), report.rules()) == (8, ["setting-has-no-effect"])


@pytest.mark.parametrize(
    ("entry", "processes", "rules"),
    [(TRAINS, 1, ["tasks-train-alone"]), (f"import os\nos.environ['RANK'] = rank\n{TRAINS}", None, [])],
)
def test_sruns_copies(analyze, entry, processes, rules):
    report = analyze(f"#!/bin/bash\n#SBATCH --ntasks=4\nsrun python train.py {FLAGS}", files={"train.py": entry})
    assert (report.plan("world_size"), report.rules()) == (processes, rules)


def test_sequence_parallelism(analyze):
    config = "distributed_type: DEEPSPEED\nnum_processes: 8\nparallelism_config:\n  parallelism_config_sp_size: 2\n"
    script = f"accelerate launch --config_file c.yaml train.py {FLAGS} --num_train_epochs 1"
    # ceil(100 / 32) batches, each in 2 turns.
    assert analyze(script, "--dataset-size", 100, files={"c.yaml": config}).plan("total_steps") == 8


@pytest.mark.parametrize(("first", "errors"), [("", ["unknown-setting"]), ("import unsloth\n", [])])
def test_a_removed_keyword_in_python(analyze, first, errors):
    entry = f"{first}from trl import SFTConfig\nSFTConfig(output_dir='out', max_seq_length=512)\n"
    assert analyze("python train.py", "--with", "trl==0.24.0", files={"train.py": entry}).rules("error") == errors


@pytest.mark.parametrize(
    ("config", "recipe", "release", "severity"),
    [
        ("--config r.yaml", "num_generation: 4", "0.19.1", "error"),
        ("--config r.yaml", "num_generation: 4", "0.18.2", "warning"),
        ("--config=r.yaml", "", "0.19.1", "error"),
    ],
)
def test_slips_around_a_recipe(analyze, config, recipe, release, severity):
    files = {"grpo.py": TRL_ENTRY, "r.yaml": RECIPE + recipe}
    report = analyze(f"torchrun --nproc_per_node 2 grpo.py {config}", "--with", f"trl=={release}", files=files)
    assert report.finding("unknown-setting")["severity"] == severity


def test_a_value_with_blanks_points_at_its_flag(analyze):
    report = analyze(f'NAME="first run"\n{TRAIN} --run_name $NAME')
    assert cited(report.finding("unknown-setting")) == {("train.sh", 1), ("train.sh", 2)}


@pytest.mark.parametrize(
    ("flags", "release", "errors"),
    [("", "1.17.1", ["settings-conflict"]), ("--top_k 50", "1.17.1", []), ("", "1.16.0", [])],
)
def test_top_p_with_vllm_needs_top_k(analyze, flags, release, errors):
    assert analyze(f"{GRPO} --use_vllm true --top_p 0.9 {flags}", "--with", f"trl=={release}").rules("error") == errors


def test_training_that_only_the_oldest_grpo_allows_and_reproduces(analyze):
    # 8 completions hold no group of 5. As prompts, they make 800 rows 100 steps.
    report = analyze(f"{GRPO} --num_generations 5 --num_train_epochs 1", "--dataset-size", 800, log=bar(100))
    assert (report.run["verdict"], report.plan("prompts_per_step")) == ("consistent", 8)


def test_a_step_smaller_than_a_group_names_no_part_of_a_prompt(analyze):
    report = analyze(f"{GRPO} --num_generations 16 --steps_per_generation 2")
    assert "0.5" not in report.finding("batch-counts-completions")["message"]


@pytest.mark.parametrize(
    ("script", "config", "release", "errors"),
    [
        (TRAIN, {"scheduler": {"params": {"warmup_num_steps": 1}}}, "5.18.0", []),
        (TRAIN, {"scheduler": {"params": {"warmup_num_steps": 1}}}, "5.17.0", ["deepspeed-config-disagrees"]),
        (f"deepspeed train.py {FLAGS}", {"train_batch_size": 6}, "4.57.1", ["batch-not-divisible"]),
        (f"deepspeed train.py {FLAGS}", {"train_batch_size": 8}, "4.57.1", []),
    ],
)
def test_fixed_numbers_in_deepspeeds_config(analyze, script, config, release, errors):
    report = analyze(f"{script} --deepspeed ds.json", "--with", f"transformers=={release}", files=deepspeed(**config))
    assert report.rules("error") == errors


def test_a_refused_batch_gives_the_process_count(analyze):
    log = (
        "ValueError: Please correct the following DeepSpeed config values that mismatch TrainingArguments values:\n"
        "- ds train_batch_size=16 vs hf train_batch_size (calculated)=12\n"
    )
    report = analyze(f"deepspeed train.py {FLAGS} --deepspeed ds.json", log=log, files=deepspeed(train_batch_size=16))
    assert (report.plan("world_size"), report.rules("error")) == (3, ["deepspeed-config-disagrees"])


def test_accelerate_takes_an_absent_accumulation_for_1(analyze):
    script = f"accelerate launch --use_deepspeed --deepspeed_config_file ds.json train.py {FLAGS}"
    report = analyze(f"{script} --gradient_accumulation_steps 2", files=deepspeed())
    assert report.rules("error") == ["deepspeed-config-disagrees"]


@pytest.mark.parametrize("config", ['{"train_batch_size": "auto"}', '{"gradient_accumulation_steps": 2}'])
@pytest.mark.parametrize(("more", "errors"), [("", ["missing-setting"]), (", config=own", [])])
def test_a_loop_of_ones_own_needs_a_batch_size(analyze, config, more, errors):
    files = {"ds.json": config, "train.py": f"import deepspeed\ndeepspeed.initialize(args=args{more})\n"}
    assert analyze("deepspeed train.py --deepspeed_config ds.json", files=files).rules("error") == errors


def test_a_copy_of_trainers_loop_leaves_the_batch_known(analyze):
    own = """
class Own(Trainer):
    def _inner_training_loop(self):
        if self.args.auto_find_batch_size:
            self.args.per_device_train_batch_size = 1
Own(args=args)
"""
    assert analyze(TRAIN, files={"train.py": TRAINS + own}).plan("micro_batch_size") == 4


@pytest.mark.parametrize(("holder", "batch"), [("config", 4), ("args", None)])
def test_filling_the_models_config_leaves_the_batch_known(analyze, holder, batch):
    entry = f"{TRAINS}for key, value in extras: setattr({holder}, key, value)\n"
    assert analyze(TRAIN, files={"train.py": entry}).plan("micro_batch_size") == batch


@pytest.mark.parametrize(
    "log",
    [
        "100%|██████████| 3200/3200 [00:02<00:00, 1402.11it/s]",
        " 50%|█████     | 1600/3200 [00:01<00:01, 1402.11it/s]",
        "100%|██████████| 63/63 [00:05<00:00, 12.60it/s]\n{'eval_loss': 2.3, 'eval_runtime': 5.1}",
        "Grouping texts in chunks of 1024: 100%|██| 3200/3200 [00:03<00:00, 1021.40 examples/s]\n"
        "  2%|          | 20/870 [01:20<56:40,  4.00s/it]",
    ],
)
def test_a_bar_that_does_not_count_the_given_rows_is_no_mismatch(analyze, log):
    assert analyze(TRAIN, "--dataset-size", "3200", log=log).run["verdict"] == "unchecked"


@pytest.mark.parametrize("after", ["{'eval_loss': 2.3, 'eval_runtime': 5.1}", "train.sh: line 9: x: command not found"])
def test_a_whole_training_bar_counts_whatever_follows_it(analyze, after):
    log = f"100%|██████████| 1200/1200 [1:20:00<00:00,  4.00s/it]\n{after}"
    assert analyze(TRAIN, "--dataset-size", "3200", log=log).run["verdict"] == "consistent"


@pytest.mark.parametrize(("flag", "severity"), [("--doc_stride 128", "warning"), ("", "error")])
def test_striding_adds_rows(analyze, flag, severity):
    log = "  0%|          | 30/1260 [02:00<1:22:00,  4.00s/it]"
    report = analyze(f"{TRAIN} {flag}", "--dataset-size", "3200", log=log)
    assert report.finding("log-disagrees")["severity"] == severity


def test_a_logged_disagreement_points_at_deepspeeds_config(analyze):
    log = (
        "ValueError: Please correct the following DeepSpeed config values that mismatch TrainingArguments values:\n"
        "- ds train_batch_size=8 vs hf train_batch_size (calculated)=128\n"
    )
    files = {"ds.json": '{\n"train_batch_size": 8}'}
    report = analyze("deepspeed tune.py --grad-acc-steps=8 --deepspeed ds.json", log=log, files=files)
    place = report.finding("deepspeed-config-disagrees")["locations"][0]
    assert (report.rules("error"), place["path"], place["line"]) == (["deepspeed-config-disagrees"], "ds.json", 2)


def test_a_refused_local_rank_points_at_the_launcher(analyze):
    log = "tune.py: error: unrecognized arguments: --local-rank=0"
    finding = analyze("python -m torch.distributed.launch tune.py", log=log).finding("run-crashed")
    assert finding["locations"][0]["path"] == "train.sh"
    assert "torchrun" in finding["help"][0]


def test_a_newer_release_that_needs_a_vllm_server_says_so(analyze):
    report = analyze(f"CUDA_VISIBLE_DEVICES=0,1 {GRPO} --use_vllm true", "--with", "trl==0.15.2")
    assert any("vLLM server" in line for line in report.finding("settings-conflict")["help"])
