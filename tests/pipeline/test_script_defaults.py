"""What a script leaves to the cluster, or to whoever starts it."""

import pytest

from analyzer.config.lookup import Configs
from analyzer.config.model import Request
from analyzer.config.resolve import FactResolver
from analyzer.context import Context
from analyzer.files import DiskFiles
from analyzer.pipeline.targets import read_script
from analyzer.source import Source

MEGATRON = (
    "torchrun --nnodes ${{WORLD_SIZE:-2}} --nproc_per_node 8 pretrain_gpt.py --micro-batch-size 1"
    " --global-batch-size 64 --train-iters 9 --tensor-model-parallel-size 8 --pipeline-model-parallel-size {}\n"
)


@pytest.mark.parametrize(
    ("script", "has_job", "processes"),
    [
        (MEGATRON.format(1), False, 16),
        (MEGATRON.format(1), True, None),
        ("#SBATCH --time 10\n" + MEGATRON.format(1), False, None),
        # A copy of the model needs 32 GPUs, so the default is not what runs.
        (MEGATRON.format(4), False, None),
    ],
)
def test_the_default_of_a_count_that_a_cluster_sets(tmp_path, monkeypatch, script, has_job, processes):
    monkeypatch.chdir(tmp_path)
    request, files = Request(["train.sh"]), Context(DiskFiles())
    resolver = FactResolver(request.facts, Configs(request, files), files, set())
    (run,) = read_script(Source("train.sh", script), files, resolver, has_job=has_job).candidates
    assert run.launch.layout.world_size.data == processes


RECIPE = """stage=-1
stop_stage=1
if [ ${stage} -le 1 ] && [ ${stop_stage} -ge 1 ]; then python prepare.py; fi
if [ ${stage} -le 2 ] && [ ${stop_stage} -ge 2 ]; then torchrun --nproc_per_node 4 train.py; fi
"""


def test_a_recipe_whose_default_stages_do_not_train(analyze):
    assert analyze(RECIPE).plan("world_size") == 4


@pytest.mark.parametrize(("arguments", "processes"), [("--gpus 8", None), ("--gpus 1", 1), ("--seed 8", 1)])
def test_a_program_that_counts_gpus_is_not_known_to_be_one_process(analyze, arguments, processes):
    report = analyze(f"python train.py {arguments}", files={"train.py": "import library\nlibrary.main()\n"})
    assert report.plan("world_size") == processes
