"""Programs that start or join their own processes, and settings that take a long way to the loader."""

import pytest

LOOP = """
def train(batch):
    for x in DataLoader(data, batch, sampler=DistributedSampler(data)):
        model(x).backward()
        optimizer.step()
"""
SUBMITTED = """
import submitit
def job(batch):
    torch.distributed.init_process_group("nccl", world_size=submitit.JobEnvironment().num_tasks)
    train(batch)
executor = submitit.AutoExecutor(folder="logs")
executor.update_parameters({parameters})
executor.update_parameters(name="pears")
executor.submit(job, args.batch)
"""
TRAINER = """
import os, torch
from transformers import HfArgumentParser, Trainer, TrainingArguments
def main():
    {joining}
    (args,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
    Trainer(args=args).train()
"""
JOINING = """os.environ["WORLD_SIZE"] = os.environ["SLURM_NTASKS"]
    os.environ["RANK"] = os.environ["SLURM_PROCID"]
    os.environ["LOCAL_RANK"] = os.environ["SLURM_LOCALID"]
    torch.distributed.init_process_group("nccl")"""
FLAGS = "--output_dir out --per_device_train_batch_size 2"


def sizes(report):
    return [report.run["plan"].get(name, {}).get("value") for name in ("world_size", "samples_per_step")]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ("nodes=3, tasks_per_node=4", [12, 96]),
        ("nodes=3, tasks_per_node=4, slurm_ntasks_per_node=2", [6, 48]),
        ("gpus_per_node=4", [1, 8]),
        ("nodes=3, **torch.load('job.pt')", [None, None]),
        ("nodes=3, slurm_additional_parameters={'ntasks': 5}", [None, None]),
    ],
)
def test_submitit_starts_a_process_for_each_task(loop, parameters, expected):
    assert sizes(loop(LOOP + SUBMITTED.format(parameters=parameters))) == expected


@pytest.mark.parametrize(
    ("joining", "expected"),
    [(JOINING, [16, 32]), ("pass", [1, None]), (JOINING.replace("SLURM_NTASKS", "SLURM_NNODES"), [None, None])],
)
def test_tasks_of_srun_are_one_run_only_if_the_program_joins_them(analyze, joining, expected):
    files = {"sft.py": TRAINER.format(joining=joining) + "main()\n"}
    assert sizes(analyze(f"srun --nodes 2 --ntasks 16 python sft.py {FLAGS}\n", files=files)) == expected


def test_a_submitted_trainer_is_not_taken_for_one_process(analyze):
    submit = "import submitit\ne = submitit.AutoExecutor('logs')\ne.update_parameters(nodes=4)\ne.submit(main)\n"
    files = {"sft.py": TRAINER.format(joining=JOINING) + submit}
    assert sizes(analyze(f"python sft.py {FLAGS}\n", files=files)) == [None, None]


@pytest.mark.parametrize(
    "settings",
    [
        """
class Wrapper:
    def __init__(self, inner):
        object.__setattr__(self, "_inner", inner)
    def __setattr__(self, name, value):
        raise TypeError(name)
    def __getattr__(self, name):
        return object.__getattribute__(self, "_inner")[name]
config = Wrapper({"batch": 6})
""",
        """
from collections import namedtuple
given = {"rate": 0.1, "batch": 6}
class Config(namedtuple("Config", given.keys())):
    def __getattr__(self, name):
        return None
config = Config(**given)
assert config.absent is None
""",
        "import collections\nconfig = collections.namedtuple('C', 'rate, batch')(0.1, 3)._replace(batch=6)\n",
    ],
)
def test_settings_in_wrappers_and_named_tuples(loop, settings):
    assert sizes(loop(LOOP + settings + "train(config.batch)\n")) == [1, 6]


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("stages.append(wds.batched(args.batch))", 8),
        ("if torch.rand(1): stages.append(wds.batched(args.batch))", None),
        ("stages += [wds.batched(64), wds.unbatched(), wds.batched(args.batch)]", None),
    ],
)
def test_webdataset_stages_that_branches_add_to(loop, last, expected):
    body = f"""
    import webdataset as wds
    stages = [wds.SimpleShardList("shards")]
    if torch.rand(1):
        stages.append(wds.shuffle(100))
    {last}
    for x in wds.WebLoader(wds.DataPipeline(*stages), batch_size=None):
        model(x).backward()
        optimizer.step()
    """
    assert sizes(loop(body)) == [1, expected]


@pytest.mark.parametrize(("prose", "expected"), [("`cd ./a`", 4), ("`cd a` or `cd b`", None), ("a shell", None)])
def test_a_document_names_the_folder_in_its_prose(analyze, prose, expected):
    script = "import torch\nfrom torch.utils.data import *\ndata = model = torch.load('x')\n"
    script += "optimizer = torch.optim.SGD(model.parameters())\n" + LOOP
    files = {
        "README.md": f"Start with {prose}.\n\n```bash\ntorchrun --nproc_per_node 1 train.py\n```\n",
        "a/train.py": script + "train(4)\n",
        "b/train.py": script + "train(5)\n",
    }
    assert sizes(analyze(None, "README.md", files=files)) == [1, expected]


@pytest.mark.parametrize(
    ("prefix", "exported", "expected"), [("PEAR_", "", 6), ("PEAR_", "PEAR_BATCH=3", 3), ("SLURM_", "", None)]
)
def test_settings_that_variables_with_a_prefix_override(analyze, prefix, exported, expected):
    script = f"""
import os, torch
from torch.utils.data import *
data = model = torch.load("x")
optimizer = torch.optim.SGD(model.parameters())
config = dict(batch=6)
for name, text in os.environ.items():
    if name.startswith("{prefix}"):
        config[name.removeprefix("{prefix}").lower()] = int(text)
{LOOP}
train(config["batch"])
"""
    assert sizes(analyze(f"{exported} python train.py\n", files={"train.py": script})) == [1, expected]


def test_a_list_of_step_numbers_is_one_loop(loop):
    body = """
    batches = iter(DataLoader(data, args.batch))
    for step in list(range(120)):
        model(next(batches)).backward()
        optimizer.step()
    """
    assert loop(body).plan("samples_per_step", "total_steps") == [8, 120]


def test_an_override_with_an_unknown_value_leaves_the_other_settings_known(loop):
    body = """
from omegaconf import OmegaConf
config = OmegaConf.merge(OmegaConf.create({"batch": 6}), OmegaConf.from_dotlist([f"name={torch.rand(1)}"]))
train(None if OmegaConf.is_config(config.batch) else config.batch)
"""
    assert sizes(loop(LOOP + body)) == [1, 6]


@pytest.mark.parametrize(
    ("launcher", "variable"), [("srun --ntasks 4", "SLURM_NTASKS"), ("mpirun -np 4", "OMPI_COMM_WORLD_SIZE")]
)
def test_a_program_reads_its_processes_from_the_variables_of_what_starts_it(analyze, launcher, variable):
    script = f"""
import os, torch
from torch.utils.data import *
data = model = torch.load("x")
optimizer = torch.optim.SGD(model.parameters())
size = int(os.environ["WORLD_SIZE"] if "WORLD_SIZE" in os.environ else os.environ["{variable}"])
torch.distributed.init_process_group("nccl", world_size=size)
{LOOP}
train(64 // size)
"""
    assert sizes(analyze(f"{launcher} python train.py\n", files={"train.py": script})) == [4, 64]


def test_a_process_for_each_gpu_that_the_program_leaves_visible(loop):
    body = """
os.environ["CUDA_VISIBLE_DEVICES"] = "0,2,3"
def work(rank):
    torch.distributed.init_process_group("nccl")
    train(args.batch)
for rank in range(torch.cuda.device_count()):
    torch.multiprocessing.Process(target=work, args=(rank,)).start()
"""
    assert sizes(loop(LOOP + body, "", "--gpus", "8")) == [3, 24]


def test_a_group_that_code_outside_the_repository_makes(loop):
    body = "import shared\nshared.init_distributed_mode(args)\ntrain(args.batch)"
    assert sizes(loop(LOOP + body, processes=4)) == [4, 32]
