import pytest


@pytest.mark.parametrize(
    ("devices", "count"), [("0,1,2", 3), ("3,", 1), ("'0, 1'", 2), ("''", 0), ("-1", 0), ("0-3", None), ("$G", None)]
)
def test_visible_gpus(launch, devices, count):
    assert launch(f"CUDA_VISIBLE_DEVICES={devices} python t.py").layout.visible_gpus.data == count


@pytest.mark.parametrize("limit", ["export CUDA_VISIBLE_DEVICES=0,1", "#SBATCH --gres=gpu:2"])
def test_more_processes_than_gpus(launch, limit):
    (failure,) = launch(f"{limit}\nN=4\ntorchrun --nproc_per_node $N t.py").failures
    assert failure.certain
    assert [place.span.line for place in failure.finding.locations] == [3, 2, 1]


@pytest.mark.parametrize(
    "script",
    [
        "CUDA_VISIBLE_DEVICES= torchrun --nproc_per_node 4 t.py",
        "CUDA_VISIBLE_DEVICES=0 torchrun --nproc_per_node 4 t.py --use_cpu",
        "CUDA_VISIBLE_DEVICES=0 torchrun --nproc_per_node 4 t.py --ddp_backend gloo",
        "CUDA_VISIBLE_DEVICES=0,1 torchrun --nnodes 4 --nproc_per_node 2 t.py",
        "#SBATCH --gres=gpu:2 --exclusive\ntorchrun --nproc_per_node 4 t.py",
        "CUDA_VISIBLE_DEVICES=2,3\ndeepspeed --include localhost:$CUDA_VISIBLE_DEVICES t.py",
        "CUDA_VISIBLE_DEVICES=0,1\ntorchrun --nproc_per_node 2 t.py",
        "export MUSA_VISIBLE_DEVICES=1 CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_DEVICES=1\npython t.py",
    ],
)
def test_healthy(launch, problems, script):
    assert problems(launch(script)) == []


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("CUDA_VISIBLE_DEVICE=1 python t.py", "CUDA_VISIBLE_DEVICE is not"),
        ("export CUDA_VISIABLE_DEVICES=1\npython t.py", "CUDA_VISIABLE_DEVICES is not"),
        ("CUDA_VISIBLE_DEVICES=1\npython t.py", "not exported"),
    ],
)
def test_a_list_that_never_arrives(launch, problems, script, says):
    found = launch(script)
    assert not found.layout.visible_gpus.known
    assert says in problems(found)[0]
