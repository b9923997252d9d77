"""Launches behind sbatch, tmux, screen and other commands."""

import pytest

LAUNCH = "torchrun --nproc_per_node 4 train.py --output_dir out --per_device_train_batch_size 2"
JOB = """#!/bin/bash
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
srun torchrun --nnodes $SLURM_NNODES --nproc_per_node $SLURM_GPUS_ON_NODE --rdzv_backend c10d train.py \\
  --output_dir out --per_device_train_batch_size ${1:-1} --gradient_accumulation_steps ${STEPS:-1}
"""


@pytest.mark.parametrize(
    ("script", "batch"),
    [
        ("sbatch job.slurm", 4),
        ("sbatch -N2 --gpus-per-node 3 --parsable job.slurm 5", 2 * 3 * 5),
        ("ID=$(sbatch --nodes=3 --export=ALL,STEPS=5 job.slurm 2)", 3 * 4 * 2 * 5),
        ("export STEPS=7\nsbatch $OPTIONS job.slurm", 4 * 7),
        ("export STEPS=7\nsbatch --export=OTHER=1 job.slurm", 4),
        (f"sbatch --gres=gpu:4 --wrap '{LAUNCH}'", 8),
        (f"sbatch <<'EOF'\n{JOB.replace('nodes=1', 'nodes=2')}EOF", 8),
        (f"tmux new -d -s job '{LAUNCH}'", 8),
        (f"tmux send-keys -t job '{LAUNCH}' C-m", 8),
        (f"screen -dmS job {LAUNCH}", 8),
        (f"screen -S job -X stuff '{LAUNCH}\\n'", 8),
        (f"srun -N1 sh -c '{LAUNCH}'", 8),
        (LAUNCH.replace("torchrun", "srun -N1 python -m torch.distributed.run"), 8),
        (f"uv run {LAUNCH}", 8),
    ],
)
def test_the_launch_is_followed(analyze, script, batch):
    report = analyze(script, files={"job.slurm": JOB})
    assert (report.plan("samples_per_step"), report.rules("error"), report.rules("warning")) == (batch, [], [])


def test_an_inner_script_expands_its_rank_in_each_task(analyze):
    inner = "torchrun --nnodes 2 --node_rank $SLURM_NODEID --master_addr $HEAD train.py\n"
    job = "#!/bin/bash\n#SBATCH --nodes=2\nsrun {}\n"
    assert analyze(job.format("./inner.sh"), files={"inner.sh": inner}).rules("warning") == []
    assert analyze(job.format(inner)).rules("warning") == ["every-node-has-the-same-rank"]


def test_keys_that_are_typed_but_not_entered_run_nothing(launches):
    assert launches(f"tmux send-keys -t job '{LAUNCH}'") == []


@pytest.mark.parametrize("submitter", ["python submit.py --gpus 8 --", "gantry run -- source env.sh '&&' A=1 uv run"])
def test_a_launch_after_two_dashes(launch, submitter):
    found = launch(f"{submitter} {LAUNCH}")
    assert (found.program.text, found.arguments[-1].text, found.layout.world_size.known) == ("train.py", "2", False)


@pytest.mark.parametrize(
    ("launcher", "processes"),
    [
        ("colossalai run --nproc_per_node 2", 2),
        ("colossalai run --nproc_per_node 2 --host a,b,c", 6),
        ("colossalai run --nproc_per_node 2 --hostfile hosts", None),
        ("horovodrun -np 6 python", 6),
        ("composer", 4),
        ("composer -n 2", 2),
        ("composer --world_size 16 --node_rank 0", 16),
        ("WORLD_SIZE=12 composer", 12),
        ("composer --node_rank 1", None),
        ("composer $OPTIONS", None),
        ("python -m paddle.distributed.launch", 4),
        ("python -u -m paddle.distributed.launch --gpus 0,1 --ips a,b,c", 6),
        ("fabric run --devices 2", None),
    ],
)
def test_the_program_behind_another_launcher(launch, launcher, processes):
    found = launch(f"{launcher} train.py --seed 1", gpus=4)
    assert (found.program.text, len(found.arguments), found.layout.world_size.data) == ("train.py", 2, processes)


def test_a_python_file_that_is_run_directly(launch):
    found = launch("./train.py --seed 1")
    assert (found.launcher, found.program.text, len(found.arguments)) == ("python", "./train.py", 2)


def test_a_training_subcommand_of_a_tool_that_is_not_modelled(launches):
    found = launches("litgpt download m\nlitgpt finetune_lora m --train.epochs 1")
    assert [(one.program.text, one.layout.world_size.known) for one in found] == [("finetune_lora", False)]


def test_a_ray_driver_is_not_one_process(launch):
    assert not launch("ray job submit -- python drive.py").layout.world_size.known


MAIN = 'def main(): pass\nif __name__ == "__main__":\n    main()\n'


@pytest.mark.parametrize(
    ("command", "files", "modules"),
    [
        ("pear-train", {"pyproject.toml": '[project.scripts]\npear-train = "cli:main"\n', "cli.py": MAIN}, ["cli"]),
        ("pear train", {"setup.py": "setup(console_scripts=['pear=cli:main'])", "cli.py": MAIN}, ["cli"]),
        ("pear train", {"setup.py": "setup(console_scripts=['pear=cli:other'])", "cli.py": MAIN}, []),
        ("pear train", {}, []),
    ],
)
def test_a_command_that_the_project_installs(launches, command, files, modules):
    assert [one.program.text for one in launches(f"{command} --lr 1", files) if one.is_module] == modules


def test_a_program_that_is_run_from_a_copy(launch, tmp_path):
    (tmp_path / "tools").mkdir()
    found = launch("cp -r lib tools exp/code/\npython exp/code/tools/train.py", {"tools/train.py": ""})
    assert found.program.text == "tools/train.py"
