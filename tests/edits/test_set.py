"""`--set` against the same edit made by hand, and the files that it writes."""

import json
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

SEEDED = settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
QUANTITIES = ("world_size", "samples_per_step", "grad_accumulation_steps", "total_steps")
TRAIN = "train.py --output_dir out --per_device_train_batch_size 4 --gradient_accumulation_steps 4"
# Each is the line that sets a value, and the word that passes it on.
STYLES = {
    "literal": ("", "{value}"),
    "variable": ("{name}={value}  # as in the paper\n", "${name}"),
    "quoted": ('export {name}="{value}"\n', '"${{{name}}}"'),
    "default": ("{name}=${{{name}:-{value}}}\n", "${name}"),
}


def script(values, styles, derives_accumulation):
    parts = {name: [text.format(name=name, value=values[name]) for text in STYLES[styles[name]]] for name in values}
    gpus, batch, epochs = (parts[name][1] for name in ("GPUS", "BATCH", "EPOCHS"))
    accumulation = "$((96 / GPUS))" if derives_accumulation and styles["GPUS"] != "literal" else "3"
    return "".join(line for line, _ in parts.values()) + (
        f"torchrun --nproc_per_node {gpus} train.py --output_dir out \\\n"
        f"  --per_device_train_batch_size={batch} --gradient_accumulation_steps {accumulation} \\\n"
        f"  --num_train_epochs {epochs}\n"
    )


def numbers(result):
    run = json.loads(result.out)["runs"][0]
    return run["starts"], [run["plan"][name]["value"] for name in QUANTITIES]


@SEEDED
@given(
    values=st.fixed_dictionaries(dict.fromkeys(("GPUS", "BATCH", "EPOCHS"), st.integers(1, 8))),
    styles=st.fixed_dictionaries(dict.fromkeys(("GPUS", "BATCH", "EPOCHS"), st.sampled_from(list(STYLES)))),
    derives_accumulation=st.booleans(),
    changes=st.dictionaries(st.sampled_from(["GPUS", "BATCH", "EPOCHS"]), st.integers(1, 8), min_size=1),
)
def test_set_equals_editing_the_script(
    write, command, arguments_in_bash, values, styles, derives_accumulation, changes
):
    keys = {"GPUS": "gpus_per_node", "BATCH": "per_device_train_batch_size", "EPOCHS": "num_train_epochs"}
    before, by_hand = (script(each, styles, derives_accumulation) for each in (values, values | changes))
    folder = write({"train.sh": before, "by_hand.sh": by_hand})
    sets = [word for name, value in changes.items() for word in ("--set", f"{keys[name]}={value}")]
    options = ("--format", "json", "--dataset-size", 10_000)

    assert numbers(command("train.sh", *options, *sets, folder=folder)) == numbers(
        command("by_hand.sh", *options, folder=folder)
    )
    assert (folder / "train.sh").read_text() == before
    command("train.sh", *sets, "--fix", folder=folder)
    assert (folder / "train.sh").read_text() == by_hand
    assert arguments_in_bash(folder) == arguments_in_bash(folder, "by_hand.sh")


@pytest.fixture
def moved(write, command):
    def move(files, *options, path="train.sh"):
        folder = write(files)
        patch = command(path, *options, "--diff", folder=folder)
        assert {name: (folder / name).read_text() for name in files} == files
        subprocess.run(["git", "apply"], input=patch.out.encode(), cwd=folder, check=True)
        return {name: (folder / name).read_text() for name in files} | {"said": patch.err}

    return move


def gpus(count):
    return "--set", f"world_size={count}", "--keep-batch"


def test_half_the_gpus_double_the_accumulation_and_shorten_the_device_list(moved):
    after = moved({"train.sh": f"CUDA_VISIBLE_DEVICES=4,5,6,7 torchrun --nproc_per_node 4 {TRAIN}"}, *gpus(2))
    assert after["train.sh"] == f"CUDA_VISIBLE_DEVICES=4,5 torchrun --nproc_per_node 2 {TRAIN[:-1]}8"


def test_a_batch_that_cannot_be_kept_becomes_the_nearest_and_that_is_said(moved):
    after = moved({"train.sh": f"torchrun --nproc_per_node 8 {TRAIN}\n"}, *gpus(3))
    # 3 × 3 × 14 = 126, where 128 is no multiple of 3.
    assert "batch_size 3 --gradient_accumulation_steps 14" in after["train.sh"]
    assert "128 cannot be kept" in after["said"]


def test_more_gpus_never_enlarge_the_forward_pass(moved):
    after = moved({"train.sh": "torchrun --nproc_per_node 2 train.py --per_device_train_batch_size 8\n"}, *gpus(8))
    assert after["train.sh"] == "torchrun --nproc_per_node 8 train.py --per_device_train_batch_size 2\n"


def test_a_setting_at_its_default_is_added(moved):
    after = moved(
        {"train.sh": "torchrun --nproc_per_node 8 train.py --per_device_train_batch_size 8 | tee log\n"}, *gpus(2)
    )
    assert after["train.sh"].endswith("--per_device_train_batch_size 8 --gradient_accumulation_steps 4 | tee log\n")


def test_a_slurm_job_gets_its_nodes_and_gpus(moved):
    job = (
        "#!/bin/bash\n#SBATCH -N {}\n#SBATCH --ntasks-per-node=1\n#SBATCH --gres=gpu:a100:{}\n"
        "srun torchrun --nnodes $SLURM_NNODES --nproc_per_node {} --rdzv_backend c10d --rdzv_endpoint $HEAD {}\n"
    )
    after = moved({"train.sh": job.format(2, 8, 8, TRAIN)}, *gpus(4))
    assert after["train.sh"] == job.format(1, 4, 4, TRAIN[:-1] + "16")


def test_a_second_node_is_told_where_to_meet(moved):
    after = moved({"train.sh": f"torchrun --standalone --nproc_per_node 8 {TRAIN}\n"}, *gpus(16))
    launcher = 'torchrun --nnodes 2 --node_rank "$NODE_RANK" --master_addr "$MASTER_ADDR" --nproc_per_node 8'
    assert after["train.sh"] == f"{launcher} {TRAIN[:-1]}2\n"


def test_accelerates_and_deepspeeds_files_follow(moved):
    config = '{{"train_batch_size": 128, "train_micro_batch_size_per_gpu": 4, "gradient_accumulation_steps": {}}}\n'
    files = {
        "train.sh": f"accelerate launch --config_file a.yaml {TRAIN} --deepspeed ds.json\n",
        "a.yaml": "distributed_type: MULTI_GPU\nnum_processes: 8  # one node\n",
        "ds.json": config.format(4),
    }
    after = moved(files, *gpus(4))
    assert (after["a.yaml"], after["ds.json"]) == (files["a.yaml"].replace("8", "4"), config.format(8))


def test_verl_changes_its_batch_and_its_mini_batch_together(moved):
    text = (
        "python -m verl.trainer.main_ppo algorithm.adv_estimator=grpo data.train_batch_size={} "
        "actor_rollout_ref.actor.ppo_mini_batch_size={} actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=40 "
        "actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=40 actor_rollout_ref.rollout.n=5 "
        "trainer.n_gpus_per_node={}\n"
    )
    # A GPU's share of a mini batch, 240 × 5 ÷ 6 = 200, is a multiple of 40.
    after = moved({"train.sh": text.format(1024, 256, 8)}, *gpus(6), "--with", "verl==0.4.1")
    assert after["train.sh"] == text.format(960, 240, 6)


def test_a_variable_that_another_launch_shares_stays(moved):
    text = "B=4\ntorchrun --nproc_per_node 2 train.py --per_device_train_batch_size {}\npython score.py --batch $B\n"
    after = moved({"train.sh": text.format("$B")}, "--set", "per_device_train_batch_size=2")
    assert after["train.sh"] == text.format(2)


def test_a_recipe_is_edited_in_its_own_spelling(moved):
    recipe = "model_name_or_path: m\nstage: sft\nfinetuning_type: lora\ndataset: d\n{}learning_rate: {}  # tuned\n"
    sets = ("--set", "learning_rate=1e-5", "--set", "max_steps=50")
    after = moved({"r.yaml": recipe.format("", "1.0e-4")}, *sets, path="r.yaml")
    assert after["r.yaml"] == recipe.format("max_steps: 50\n", "1.0e-05")


def test_a_change_with_no_place_in_the_files_is_said_and_nothing_is_half_written(write, command):
    text = f"CUDA_VISIBLE_DEVICES=0 python {TRAIN}\n"
    result = command("train.sh", "--set", "world_size=4", "--fix", folder=(folder := write({"train.sh": text})))
    assert "world_size=4 is not written" in result.err
    assert (folder / "train.sh").read_text() == text


def test_an_unknown_batch_cannot_be_kept(write, command):
    result = command(
        "train.sh", *gpus(4), "--diff", folder=write({"train.sh": f"torchrun --nproc_per_node $N {TRAIN}"})
    )
    assert (result.status, result.out) == (2, "")


def move_to(write, command, text, gpus, *options):
    folder = write({"train.sh": text, "hostfile": "a slots=8\nb slots=8\n"})
    result = command("train.sh", "--set", f"world_size={gpus}", "--keep-batch", "--fix", *options, folder=folder)
    starts, (world, batch, *_) = numbers(command("train.sh", "--format", "json", *options, folder=folder))
    return (starts, world, batch), (folder / "train.sh").read_text(), result.err


def test_a_launch_that_takes_every_gpu_is_given_its_count(write, command, trainer_entry):
    outcome, _, _ = move_to(write, command, f"accelerate launch {TRAIN}\n", 4, "--gpus", "8")
    assert outcome == ("yes", 4, 8 * 4 * 4)


def test_a_count_replaces_deepspeeds_choice_of_devices(write, command, trainer_entry):
    outcome, text, _ = move_to(write, command, f"deepspeed --hostfile hostfile --include a:0,1@b:0,1 {TRAIN}\n", 2)
    assert outcome == ("yes", 2, 4 * 4 * 4)
    assert "--include" not in text


def test_the_batch_stays_where_the_gpus_cannot_be_written(write, command):
    before = f"CUDA_VISIBLE_DEVICES=0 python {TRAIN}\n"
    _, text, complaint = move_to(write, command, before, 4)
    assert text == before
    assert "world_size=4 is not written" in complaint


def test_the_values_of_a_sweep_stay(write, command):
    text = "for b in 2 4; do torchrun --nproc_per_node {} train.py --output_dir o --per_device_train_batch_size $b"
    text += " --gradient_accumulation_steps $((8 / b)); done\n"
    assert move_to(write, command, text.format(4), 6)[1] == text.format(6)


def test_launches_that_need_different_values_in_one_config_are_refused(write, command):
    config = '{"gradient_accumulation_steps": 4, "train_batch_size": "auto", "zero_optimization": {"stage": 2}}'
    files = {f"{gpus}.sh": f"torchrun --nproc_per_node {gpus} {TRAIN} --deepspeed ds.json\n" for gpus in (4, 8)}
    folder = write({**files, "ds.json": config})
    result = command(*files, "--set", "world_size=2", "--keep-batch", "--fix", folder=folder)
    assert result.status == 2
    assert "4.sh" in result.err
    assert (folder / "ds.json").read_text() == config


def test_a_device_list_keeps_its_quotes(write, command):
    _, text, _ = move_to(write, command, f'CUDA_VISIBLE_DEVICES="0,1,2,3" torchrun --nproc_per_node 4 {TRAIN}\n', 2)
    assert text.startswith('CUDA_VISIBLE_DEVICES="0,1" torchrun --nproc_per_node 2 ')
