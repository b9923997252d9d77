import pytest

NODE = "torchrun --nnodes 2 --nproc_per_node 2"


@pytest.mark.parametrize(
    ("script", "world_size"),
    [
        (f"for i in 0 1; do {NODE} --node_rank $i t.py & done; wait", 4),
        (f"for host in a b; do ssh $host {NODE} --rdzv_backend c10d t.py & done; wait", 4),
        (f'if [ "$RANK" = 0 ]; then {NODE} --node_rank 0 t.py; else {NODE} --node_rank $RANK t.py; fi', 4),
        ("for i in 0 1; do python t.py --world-size 8 --cuda-id $i --rank $i & done; wait", 8),
        ("for i in 0 1; do CUDA_VISIBLE_DEVICES=$i RANK=$i WORLD_SIZE=2 python t.py & done; wait", 2),
    ],
)
def test_ranks_started_by_hand_are_one_run(launch, problems, script, world_size):
    run = launch(script)
    assert (len(run.peers), run.layout.world_size.data) == (1, world_size)
    assert problems(run) == []


@pytest.mark.parametrize(
    "script",
    [
        "for r in 8 16; do python t.py --rank $r & done; wait",
        "for i in 0 1; do CUDA_VISIBLE_DEVICES=$i python t.py & done; wait",
        "for lr in 1 2; do LR=$lr python t.py; done",
        f"for lr in 1 2; do {NODE} --node_rank $RANK t.py --lr $lr; done",
    ],
)
def test_a_sweep_is_several_runs(launches, script):
    assert len(launches(script)) == 2


def test_a_retry_is_one_run_with_every_log(launch):
    assert launch("for i in 1 2; do torchrun t.py > try$i.log; done").command.outputs == ("try1.log", "try2.log")


@pytest.mark.parametrize(
    ("script", "clash"),
    [
        ("torchrun a.py &\ntorchrun b.py &\nwait", True),
        ("deepspeed --num_gpus 2 a.py &\ntorchrun b.py", True),
        ("torchrun a.py\ntorchrun b.py &", False),
        ("torchrun a.py &\nwait\ntorchrun b.py", False),
        ("torchrun a.py &\ntorchrun --master_port 29501 b.py", False),
        ("torchrun --standalone a.py &\ntorchrun --standalone b.py", False),
        ("ssh a torchrun a.py &\nssh b torchrun b.py", False),
        ("if probe | grep -q x; then torchrun a.py & else torchrun b.py & fi", False),
    ],
)
def test_two_launches_on_one_port(launches, script, clash):
    assert bool(launches(script)[-1].failures) == clash


@pytest.mark.parametrize(
    "script",
    [f'pdsh -R ssh -w ^hosts "cd /work; {NODE} --node_rank \\$INDEX t.py"', f"pdsh -w a,b {NODE} --node_rank=%n t.py"],
)
def test_pdsh_starts_the_command_on_each_node(launch, problems, script):
    run = launch(script)
    assert (run.layout.world_size.data, problems(run)) == (4, [])
