import pytest

from analyzer.findings import locate


@pytest.mark.parametrize(
    ("command", "world_size"),
    [
        ("torchrun t.py", 1),
        ("torchrun --nnodes=3 --nproc-per-node 4 --node_rank $RANK t.py", 12),
        ("torchrun --nnode 2 --nproc_per 2 -r3 t.py", 4),
        ("PET_NPROC_PER_NODE=4 PET_NNODES=2 torchrun --nnodes 1 t.py", 4),
        ("WORLD_SIZE=8 NNODES=2 torchrun t.py", 1),
        ("CUDA_VISIBLE_DEVICES=1,3,5 torchrun --nproc_per_node gpu t.py", 3),
        ("torchrun --nproc_per_node auto t.py", None),
        ("torchrun --nproc_per_node 8 $MORE t.py", None),
        ("torchrun --nproc_per_node 8 --nnodes 1 $MORE t.py", 8),
        ("torchrun --nproc_per_node 8 $SCRIPT --lr 1", 8),
        ("torchrun --nproc_per_node 8 $SCRIPT recipe.yaml", 8),
        ("torchrun --nproc_per_node 8 $SCRIPT --task eval.py", 8),
        ("torchrun --nproc_per_node 8 -m $MODULE lr=1", 8),
    ],
)
def test_world_size(launch, problems, command, world_size):
    found = launch(command)
    assert found.layout.world_size.data == world_size
    assert problems(found) == []


def test_an_elastic_launch_has_a_range(launch):
    assert launch("torchrun --nnodes 1:4 --nproc_per_node 8 t.py").layout.world_size.bounds == (8, 32)


def test_unknown_options_are_not_the_program(launch):
    found = launch("torchrun $DISTRIBUTED_ARGS train.py --lr 1")
    assert found.program.text == "train.py"
    assert any("DISTRIBUTED_ARGS" in need for need in found.layout.world_size.needs)


def test_the_layout_keeps_its_sum_and_its_lines(launch):
    world_size = launch("N=2\nG=4\ntorchrun --nnodes $N \\\n  --nproc_per_node $G t.py").layout.world_size
    assert world_size.formula() == "2 nodes × 4 per node"
    assert [place.span.line for place in locate(world_size)] == [3, 1, 4, 2]


@pytest.mark.parametrize(("option", "injected"), [("", ["--local-rank=0"]), ("--use_env", [])])
def test_the_old_launcher_passes_a_local_rank(launch, option, injected):
    assert [word.text for word in launch(f"python -m torch.distributed.launch {option} t.py").injected] == injected


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ("--use_env", "no option --use_env"),
        ("--num_gpus 4", "no option --num_gpus"),
        ("--nproc_per-node 4", "no option --nproc_per-node"),
        ("--nproc_per_node", "has no value"),
        ("--nproc_per_node 0,1", "is `0,1`"),
        ("--standalone=1", "takes no value"),
    ],
)
def test_refused_options(launch, options, says):
    found = launch(f"torchrun {options} t.py --lr 1")
    (failure,) = found.failures
    assert failure.certain
    assert says in failure.finding.message
    assert found.program.text == "t.py"


def test_quoted_options_become_the_program(launch, problems):
    (problem,) = problems(launch('ARGS="--nproc_per_node 8"\ntorchrun "$ARGS" t.py'))
    assert "since it is one word" in problem


def test_python_is_not_the_script(launch, problems):
    assert "starts Python itself" in problems(launch("torchrun python t.py"))[0]
    assert problems(launch("torchrun --no_python python t.py")) == []


def test_a_flag_after_the_program(launch):
    found = launch("torchrun t.py --nproc_per_node 8")
    (failure,) = found.failures
    assert found.layout.world_size.data == 1
    assert (failure.certain, failure.finding.subject) == (False, "nproc_per_node")


@pytest.mark.parametrize(
    "command",
    [
        "torchrun t.py --master_port 1 --node_rank 0 --num_gpus 2",
        "torchrun --nproc_per_node 2 t.py --nproc_per_node 2",
        "torchrun own.py --nnodes 2",
    ],
)
def test_a_program_may_have_flags_of_the_same_name(launch, problems, command):
    assert problems(launch(command, {"own.py": "parser.add_argument('--nnodes')"})) == []


def test_the_last_of_a_repeated_flag_wins(launch, problems):
    found = launch("torchrun --nproc_per_node 8 --nproc-per-node=2 t.py")
    assert found.layout.world_size.data == 2
    assert "2 replaces 8" in problems(found)[0]
