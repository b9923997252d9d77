import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from analyzer.launch.advice import layout_flags


@pytest.mark.parametrize(
    ("command", "launcher", "program", "is_module"),
    [
        ("python train.py", "python", "train.py", False),
        ("/opt/venv/bin/python3.11 -u -W ignore -Xutf8 train.py", "python", "train.py", False),
        ("python -um pkg.train", "python", "pkg.train", True),
        ("python -mpkg.train", "python", "pkg.train", True),
        ("python $PYTHON_FLAGS train.py", "python", "train.py", False),
        ("python -m torch.distributed.run -m --nnodes 1 pkg.train", "torchrun", "pkg.train", True),
        ("python -m accelerate.commands.launch train.py", "accelerate", "train.py", False),
        ("python -m deepspeed.launcher.runner --module pkg.train", "deepspeed", "pkg.train", True),
        ("python venv/bin/torchrun train.py", "torchrun", "train.py", False),
        ("accelerate launch --fsdp_version 2 -t 3 train.py", "accelerate", "train.py", False),
        ("mpirun -np 2 python train.py", "mpirun", "train.py", False),
        ("swift", "swift", "swift", False),
    ],
)
def test_finds_the_program(launch, command, launcher, program, is_module):
    found = launch(f"{command} --lr 1")
    assert (found.launcher, found.program.text, found.is_module) == (launcher, program, is_module)
    assert [word.text for word in found.arguments] == ["--lr", "1"]
    assert not found.failures


@pytest.mark.parametrize(
    "command",
    ["python -c 'print(1)'", "python -", "python -V", "python -m pip install trl", "accelerate env", "torchrun --help"],
)
def test_tools_are_no_launch(launches, command):
    assert launches(command) == []


@pytest.mark.parametrize(
    ("command", "world_size"),
    [
        ("CUDA_VISIBLE_DEVICES=0,1 python t.py", 1),
        ("WORLD_SIZE=4 python t.py", 1),
        ("WORLD_SIZE=4 RANK=0 LOCAL_RANK=0 python t.py", 4),
        ("mpirun --allow-run-as-root -np 6 --mca btl tcp -x A=1 python t.py", 6),
        ("mpirun -H a:4,b:2 python t.py", 6),
        ("mpirun -H a,b,c --map-by ppr:2:node python t.py", 6),
        ("mpirun --hostfile hosts python t.py", None),
        ("$LAUNCHER t.py", None),
        ("python $LAUNCH_MODULE t.py", None),
        ("$PYTHON -m torch.distributed.run --nproc_per_node 2 t.py", 2),
        ("srun -n 1 python t.py", 1),
        ("srun -n 4 python t.py", None),
    ],
)
def test_copies_of_a_plain_program(launch, command, world_size):
    assert launch(command).layout.world_size.data == world_size


@pytest.mark.parametrize(
    ("command", "world_size"),
    [
        ("${BIN}python t.py", 1),
        ("${BIN}torchrun --nproc_per_node 4 t.py", 4),
        ("$PROFILE accelerate launch --multi_gpu --num_processes 4 t.py", 4),
        ("$SRUN python t.py", None),
    ],
)
def test_a_launcher_behind_an_unknown_word(launch, command, world_size):
    assert launch(command).layout.world_size.data == world_size


def test_an_unknown_word_may_be_the_srun_that_a_job_needs(launch, problems):
    script = "#SBATCH -N 2\n{} torchrun --nnodes 2 --nproc_per_node 4 --rdzv_backend c10d --rdzv_endpoint a t.py"
    assert problems(launch(script.format("")))
    assert not problems(launch(script.format("$SRUN")))


def test_a_package_after_an_unknown_word_is_no_launcher(launches):
    assert not launches("$INSTALL deepspeed --no-deps accelerate")


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ("torchrun t.py", "--nnodes 2 --nproc_per_node 4"),
        ("accelerate launch t.py", "--num_processes 8 --num_machines 2"),
        ("deepspeed t.py", "--num_nodes 2 --num_gpus 4, with a hostfile"),
        ("#SBATCH -N 1\nsrun torchrun t.py", "#SBATCH --nodes=2 --ntasks-per-node=1 --gpus-per-node=4"),
    ],
)
def test_flags_for_another_layout(launch, script, flags):
    assert flags in layout_flags(launch(script), 2, 4)


WORDS = (
    "--nproc_per_node --nnodes --num_processes --num_machines --num_gpus --num_nodes --include --exclude --hostfile "
    "--config_file --multi_gpu --use_deepspeed --cpu --gpu_ids --standalone -m -N -n --gres=gpu:2 -- - --= -x --lr "
    "0 1 2 -1 -3 1.5 1:4 0:0 4:1 gpu 99999999999999999999 localhost:0,1 localhost a:@ t.py $X '' a=b"
)
words = st.lists(st.sampled_from(WORDS.split()), max_size=6).map(" ".join)


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    directives=words,
    wrapper=st.sampled_from(["", "srun", "mpirun -np 2", "CUDA_VISIBLE_DEVICES=1,2"]),
    launcher=st.sampled_from(["torchrun", "accelerate launch", "deepspeed", "python"]),
    options=words,
)
def test_any_command_gives_a_possible_layout(launches, directives, wrapper, launcher, options):
    for found in launches(f"#SBATCH {directives}\n{wrapper} {launcher} {options} t.py"):
        world_size = found.layout.world_size
        assert not world_size.known or (isinstance(world_size.data, int) and world_size.data > 0)
        assert all(failure.finding.locations and failure.signatures for failure in found.failures)
        assert all(finding.locations for finding in found.findings)


def test_another_librarys_launcher_starts_an_unknown_number_of_processes(analyze):
    script = "python -m oneflow.distributed.launch --nproc_per_node 4 train.py --per_device_train_batch_size 2\n"
    assert analyze(script, "--gpus", "8").run["plan"]["world_size"]["value"] is None


def test_a_page_from_another_project_may_name_that_projects_program(write, command):
    page = "# ViT\n\n```bash\npython tools/train.py vit.py --batch_size 2\n```\n"
    files = {".git/HEAD": "", "copied/README.md": page, "copied/demo/train.py": "", "detection/tools/train.py": ""}
    assert "file-not-in-repository" not in command("copied/README.md", folder=write(files)).out
