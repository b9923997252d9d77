"""MMEngine, MMCV and Detectron2 run the loop. Expected values are sums on paper from their source, for 1001 rows."""

import pytest

PARSER = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("config")
parser.add_argument("--cfg-options", nargs="+", action=DictAction)
parser.add_argument("--launcher", default="none")
args = parser.parse_args()
cfg = Config.fromfile(args.config)
if args.cfg_options is not None:
    cfg.merge_from_dict(args.cfg_options)
"""
ENGINE = f"""
from mmengine.config import Config, DictAction
from mmengine.runner import Runner
{PARSER}
cfg.launcher = args.launcher
Runner.from_cfg(cfg).train()
"""
BASE = """
size = 10
train_dataloader = dict(batch_size=size, sampler=dict(type="DefaultSampler"), dataset=dict(type="Coco"))
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.1), accumulative_counts=4)
train_cfg = dict(by_epoch=True, max_epochs=3)
"""
INHERITS = "_base_ = ['../base/b.py']\n"
TWO = "torchrun --nproc_per_node 2 train.py configs/a.py --launcher pytorch"


def planned(analyze, command, program, config, **more):
    files = {"train.py": program, "base/b.py": BASE, "configs/a.py": config, **more}
    report = analyze(command, "--dataset-size", "1001", files=files)
    assert report.rules("error") == []
    return report.plan("samples_per_step"), report.plan("total_steps")


# Each of two GPUs has 501 rows, or 51 batches. Three epochs are 153 iterations, and the last short group updates too.
@pytest.mark.parametrize(
    ("config", "options", "expected"),
    [
        (INHERITS, "", (80, 39)),
        (INHERITS, "--cfg-options train_dataloader.batch_size=100 optim_wrapper.accumulative_counts=1", (200, 18)),
        (INHERITS + "train_dataloader = dict(batch_size={{_base_.size}} * 2)", "", (160, 20)),
        (INHERITS + "_base_.train_dataloader.batch_size = 20", "", (160, 20)),
        (INHERITS + "optim_wrapper = dict(_delete_=True, optimizer=dict(type='SGD'))", "", (20, 153)),
        (INHERITS + "train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=1001)", "", (80, 251)),
        (INHERITS + "train_dataloader = dict(dataset=dict(type='RepeatDataset', times=2, dataset={}))", "", (80, 76)),
        (INHERITS + "train_dataloader = dict(dataset=dict(type='Balanced', dataset={}))", "", (80, None)),
        (INHERITS + "train_dataloader = dict(batch_sampler=dict(type='ByTokens'))", "", (None, None)),
        (INHERITS + "train_cfg = dict(_delete_=True, type='TeacherLoop', max_epochs=3)", "", (None, None)),
        ("_base_ = ['mmdet::schedule.py']\ntrain_dataloader = dict(batch_size=2)", "", (None, None)),
        (
            "from mmengine import read_base\nwith read_base():\n    from ..base.b import *\n"
            "train_dataloader.update(batch_size=20)\ntrain_cfg.max_epochs = 2",
            "",
            (160, 13),
        ),
    ],
)
def test_mmengine(analyze, config, options, expected):
    assert planned(analyze, f"{TWO} {options}", ENGINE, config) == expected


def test_xtuners_own_entry(analyze):
    program = "from xtuner.tools.train import main\nmain()"
    assert planned(analyze, f"{TWO} --deepspeed deepspeed_zero2", program, INHERITS) == (80, 39)


def test_processes_that_no_launcher_option_joins(analyze):
    assert planned(analyze, TWO.removesuffix(" --launcher pytorch"), ENGINE, INHERITS)[0] is None


def test_the_tasks_of_srun(analyze):
    job = "#!/bin/bash\n#SBATCH --nodes=2\n#SBATCH --ntasks-per-node=4\n"
    assert planned(analyze, f"{job}srun python train.py configs/a.py --launcher slurm", ENGINE, INHERITS)[0] == 320


@pytest.mark.parametrize(("batches", "verdict"), [(51, "consistent"), (26, "mismatch")])
def test_the_log_of_mmengine(analyze, batches, verdict):
    log = f"05/04 10:00:00 - mmengine - INFO - Epoch(train) [2][ 9/{batches}]  lr: 1.0e-01  eta: 0:10:00  loss: 1.0\n"
    files = {"train.py": ENGINE, "base/b.py": BASE, "configs/a.py": INHERITS, "train.log": log}
    assert analyze(TWO, "train.log", "--dataset-size", "1001", files=files).run["verdict"] == verdict


CV = f"from mmcv import Config, DictAction\nfrom mmcv.runner import *\n{PARSER}init_dist(args.launcher)\n"
TOOLBOX = "from mmseg.apis import train_segmentor\ntrain_segmentor(None, [], cfg, distributed=True)"
OWN_API = """
from torch.utils.data import DataLoader, DistributedSampler
from elsewhere import rows
loader = DataLoader(rows, cfg.data.samples_per_gpu, sampler=DistributedSampler(rows, get_dist_info()[1]))
runner = build_runner(cfg.runner, default_args=dict(model=None))
runner.register_training_hooks(None, cfg.optimizer_config)
runner.run([loader], [("train", 1)])
"""


@pytest.mark.parametrize("api", [TOOLBOX, OWN_API])
@pytest.mark.parametrize(
    ("hook", "expected"),
    [
        ("dict(grad_clip=None)", (6, 100)),
        ("dict(type='GradientCumulativeOptimizerHook', cumulative_iters=4)", (24, 25)),
        ("dict(type='OwnHook', accumulate=4)", (None, None)),
    ],
)
def test_mmcv(analyze, api, hook, expected):
    config = "data = dict(samples_per_gpu=3)\nrunner = dict(type='IterBasedRunner', max_iters=100)\n"
    assert planned(analyze, TWO, CV + api, f"{config}optimizer_config = {hook}") == expected


DETECTRON = """
from detectron2.config import LazyConfig, get_cfg, instantiate
from detectron2.engine import AMPTrainer, DefaultTrainer, default_argument_parser, launch
class Trainer(DefaultTrainer):
    pass
def main(args):
    if args.config_file.endswith(".py"):
        cfg = LazyConfig.apply_overrides(LazyConfig.load(args.config_file), args.opts)
        return AMPTrainer(None, instantiate(cfg.loader), None).train(0, cfg.train.max_iter)
    cfg = get_cfg()
    cfg.merge_from_file(args.config_file)
    cfg.merge_from_list(args.opts)
    return Trainer(cfg).train()
args = default_argument_parser().parse_args()
launch(main, args.num_gpus, num_machines=args.num_machines, args=(args,))
"""
LAZY_BASE = """
from detectron2.config import LazyCall as L
from detectron2.data import build_detection_train_loader
loader = L(build_detection_train_loader)(total_batch_size=16)
train = dict(max_iter=90)
"""


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("configs/a.yaml", (32, 900)),
        ("configs/a.yaml SOLVER.IMS_PER_BATCH 8", (8, 900)),
        ("configs/a.yaml SOLVER.REFERENCE_WORLD_SIZE 8", (16, 1800)),
        ("configs/absent.yaml", (None, None)),
        ("configs/a.py", (16, 180)),
        ("configs/a.py loader.total_batch_size=64", (64, 180)),
    ],
)
def test_detectron2(analyze, arguments, expected):
    files = {
        "configs/a.yaml": "_BASE_: ../base/b.yaml\nSOLVER:\n  MAX_ITER: 900\n",
        "base/b.yaml": "SOLVER:\n  IMS_PER_BATCH: 32\n  MAX_ITER: 10\n",
        "base/lazy.py": LAZY_BASE,
    }
    config = "from ..base.lazy import loader, train\ntrain.max_iter *= 2\n"
    command = f"python train.py --num-gpus 4 --config-file {arguments}"
    assert planned(analyze, command, DETECTRON, config, **files) == expected


COMPOSER = """
import sys
from composer import Trainer
from composer.utils import dist
from torch.utils.data import DataLoader
from elsewhere import rows
loader = DataLoader(rows, 64 // dist.get_world_size(), sampler=dist.get_sampler(rows))
Trainer(train_dataloader=loader, max_duration=sys.argv[1], device_train_microbatch_size="auto").fit()
"""


@pytest.mark.parametrize(("duration", "total"), [("2ep", 32), ("700ba", 700), ("1000tok", None)])
def test_composer(analyze, duration, total):
    assert planned(analyze, f"composer -n 4 train.py {duration}", COMPOSER, "") == (64, total)


ESTIMATOR = """
import tensorflow as tf
FLAGS = tf.flags.FLAGS
tf.flags.DEFINE_integer("train_batch_size", 32, "")
tf.flags.DEFINE_integer("accumulate", 1, "")
def main(_):
    tf.contrib.tpu.TPUEstimator(train_batch_size=FLAGS.train_batch_size).train(input_fn=None, max_steps=90)
tf.app.run()
"""


@pytest.mark.parametrize(("flags", "batch"), [("", 32), ("--train_batch_size=8", 8), ("--accumulate=4", None)])
def test_estimator(analyze, flags, batch):
    assert planned(analyze, f"python train.py {flags}", ESTIMATOR, "")[0] == batch


def test_keras(analyze):
    program = "import keras\nfrom elsewhere import x, y\nkeras.Sequential([]).fit(x, y, batch_size=100, epochs=2)"
    assert planned(analyze, "python train.py", program, "") == (100, 22)


MANUAL = """
import lightning as L, torch
from elsewhere import rows
class Gan(L.LightningModule):
    def __init__(self):
        self.automatic_optimization = False
    def training_step(self, batch, index):
        opt_g, opt_d = self.optimizers()
        {}
L.Trainer(devices=1, {}).fit(Gan(), torch.utils.data.DataLoader(rows, 100))
"""


@pytest.mark.parametrize(
    ("step", "limit", "expected"),
    [
        ("opt_g.step(); opt_d.step()", "max_epochs=2", (100, 22)),
        ("opt_g.step(); opt_d.step()", "max_steps=8", (100, None)),
        ("if index % 4 == 0: opt_g.step()", "max_epochs=2", (None, None)),
    ],
)
def test_a_lightning_module_that_steps_its_own_optimizers(analyze, step, limit, expected):
    assert planned(analyze, "python train.py", MANUAL.format(step, limit), "") == expected


@pytest.mark.parametrize(
    ("option", "change", "batch"),
    [
        ("", "trainer.accumulate_grad_batches = 3", 600),
        ("strategy=L.pytorch.strategies.ModelParallelStrategy(tensor_parallel_size=2)", "", None),
        ("", "L.pytorch.tuner.Tuner(trainer).scale_batch_size(net)", None),
    ],
)
def test_what_changes_a_lightning_trainers_batch(analyze, option, change, batch):
    program = (
        f"import lightning as L, torch\nfrom elsewhere import net, rows\ntrainer = L.Trainer(devices=2, {option})\n"
        f"{change}\ntrainer.fit(net, torch.utils.data.DataLoader(rows, 100))"
    )
    assert planned(analyze, "python train.py", program, "")[0] == batch
