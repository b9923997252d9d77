import pytest

FILES = {"hosts": "# rack\r\na slots=8\r\n\r\nb slots=8\r\nc slots=4\r\n", "bare": "a\nb\n"}


@pytest.mark.parametrize(
    ("command", "world_size"),
    [
        ("deepspeed", None),
        ("deepspeed --num_gpus=4 --num_nodes 1", 4),
        ("deepspeed --num_gpus 4 --num_nodes $NODES", None),
        ("deepspeed --include localhost:4,5,6", 3),
        ("deepspeed --include localhost:$GPUS", None),
        ("CUDA_VISIBLE_DEVICES=2,3 deepspeed", 2),
        ("CUDA_VISIBLE_DEVICES=0,1,2,3 deepspeed --num_gpus 2", 2),
        ("CUDA_VISIBLE_DEVICES=2,3 deepspeed --include localhost:2,3", 2),
        ("deepspeed -H hosts", 20),
        ("deepspeed -H hosts --num_nodes 2", 16),
        ("deepspeed -H hosts --num_gpus 2", 6),
        ("deepspeed -H hosts --include a:0,1,2@c:3", 4),
        ("deepspeed -H hosts --exclude b@c:0", 11),
        ("deepspeed -H elsewhere", None),
        ("deepspeed -H elsewhere --num_gpus 8", None),
        ("deepspeed -H elsewhere --num_gpus 8 --num_nodes 2", 16),
        ("deepspeed -H elsewhere --include x:0,1@y:0,1", 4),
    ],
)
def test_world_size(launch, problems, command, world_size):
    found = launch(f"{command} t.py", FILES)
    assert found.layout.world_size.data == world_size
    assert problems(found) == []


def test_every_local_gpu_trains_by_default(launch):
    assert launch("deepspeed t.py", gpus=8).layout.world_size.data == 8


@pytest.mark.parametrize(
    ("command", "sign"),
    [
        ("deepspeed --num_gpus 2 --include localhost:0,1", "Cannot specify num_nodes/gpus with include/exclude"),
        ("CUDA_VISIBLE_DEVICES=0,1 deepspeed --num_nodes 1", "Cannot specify num_nodes/gpus with include/exclude"),
        ("deepspeed --num_nodes 2", "no extra nodes available via hostfile"),
        ("deepspeed --num-gpus 2", "unrecognized arguments"),
        ("deepspeed -H hosts --include d:0", "not found in hostfile"),
        ("deepspeed -H hosts --include c:4", "No slot"),
        ("deepspeed -H bare", "Hostfile contains"),
    ],
)
def test_start_up_errors(launch, command, sign):
    (failure,) = launch(f"{command} t.py", FILES).failures
    assert sign in failure.signatures


def test_a_count_discards_the_list_of_gpus(launch, problems):
    found = launch("CUDA_VISIBLE_DEVICES=6,7 deepspeed --num_gpus 3 t.py")
    (problem,) = problems(found)
    assert found.layout.world_size.data == 3
    assert problem.endswith("runs on GPUs 0, 1 and 2")


def test_a_host_without_slots_depends_on_the_release(launch, problems):
    found = launch("deepspeed -H hosts --include a@c:0,1 t.py", FILES)
    assert not found.layout.world_size.known
    assert "without slots: a" in problems(found)[0]
