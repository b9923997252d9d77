import json
import shutil
from pathlib import Path

import pytest

# Step 20 of 60, saved by two processes with 8 per device and gradient accumulation 2, at a rate of 5e-5.
SAVED = Path(__file__).parents[2] / "fixtures/cases/folder-resume-fewer-processes/out/run/checkpoint-20"
RESUME = "--resume_from_checkpoint out/checkpoint-20"


def launch(processes=2, accumulation=2, rest=f"--max_steps 60 {RESUME}"):
    batch = f"--per_device_train_batch_size 8 --gradient_accumulation_steps {accumulation}"
    return f"torchrun --nproc_per_node {processes} train.py --output_dir out {batch} {rest}"


@pytest.fixture
def checkpoint(tmp_path):
    return shutil.copytree(SAVED, tmp_path / "out/checkpoint-20")


@pytest.mark.parametrize("script", [launch(), launch(1, 4), launch(1, 2, "--max_steps 9")])
def test_the_same_effective_batch_or_no_resume_is_safe(analyze, checkpoint, script):
    assert {"resume-differs", "resumed-past-end", "checkpoint-unusable"}.isdisjoint(analyze(script).rules())


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (launch(1), ["from 32 to 16", "320 of the 640 samples already seen", "gradient accumulation 4 would"]),
        (launch(4), ["from 32 to 64", "640 samples beyond the 640 already seen"]),
        # 1 - 20/60 and 1 - 20/200.
        (launch(rest=f"--max_steps 200 {RESUME}"), ["from 60 to 200 steps", "from 67% to 90%"]),
        (launch(rest=f"--max_steps 60 --learning_rate 1e-5 {RESUME}"), ["1e-05", "the checkpoint's 5e-05"]),
        (launch(1, rest="--max_steps 60 --resume_from_checkpoint True"), ["picks up out/checkpoint-20"]),
    ],
)
def test_what_a_changed_setting_does(analyze, checkpoint, script, words):
    text = json.dumps(analyze(script).finding("resume-differs"), ensure_ascii=False)
    assert [word for word in words if word not in text] == []


@pytest.mark.parametrize(("flag", "rules"), [("", ["resumed-past-end"]), ("--overwrite_output_dir", [])])
def test_an_output_folder_that_the_script_looks_into(analyze, checkpoint, flag, rules):
    files = {"train.py": "from transformers import TrainingArguments\nlast = get_last_checkpoint('out')\n"}
    report = analyze(launch(rest=f"--max_steps 20 {flag}"), "--with", "transformers==4.46.0", files=files)
    assert [rule for rule in report.rules() if "resum" in rule] == rules


@pytest.mark.parametrize(
    ("lost", "named"),
    [("trainer_state.json", "trainer_state.json"), ("optimizer.pt", "optimizer"), ("model.safetensors", "weights")],
)
def test_an_incomplete_checkpoint(analyze, checkpoint, lost, named):
    (checkpoint / lost).unlink()
    report = analyze(launch())
    assert (named in report.finding("checkpoint-unusable")["message"], report.run["starts"]) == (True, "unknown")


@pytest.mark.parametrize(("gpus", "is_usable"), [(8, True), (4, False)])
def test_verls_shards(analyze, gpus, is_usable):
    files = {f"checkpoints/p/e/global_step_10/actor/model_world_size_8_rank_{rank}.pt": "" for rank in range(8)}
    script = (
        f"python -m verl.trainer.main_ppo trainer.project_name=p trainer.experiment_name=e"
        f" trainer.n_gpus_per_node={gpus}"
        " algorithm.adv_estimator=grpo actor_rollout_ref.actor.use_dynamic_bsz=True actor_rollout_ref.rollout.name=vllm"
    )
    report = analyze(script, files=files | {"checkpoints/p/e/latest_checkpointed_iteration.txt": "10"})
    assert ("checkpoint-unusable" not in report.rules()) == is_usable
