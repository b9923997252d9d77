"""LightningCLI programs that are at hand. Expected values are sums on paper, for 1000 rows."""

import pytest

PROGRAM = """
import lightning as L, torch, random
from lightning.pytorch.cli import LightningCLI
from torch.utils.data import DataLoader, TensorDataset, random_split
from elsewhere import thin_out

class Net(L.LightningModule):
    def __init__(self, size: int = 5):
        super().__init__()

class Rows(L.LightningDataModule):
    def __init__(self, bs: int = 10, keep_out: float = 0.0):
        super().__init__()
        self.save_hyperparameters()
    def setup(self, stage):
        self.rows, share = TensorDataset(*torch.load("rows.pt")), self.hparams.keep_out
        if share:
            self.rows = {split}
    def train_dataloader(self):
        return DataLoader(self.rows, batch_size={batch})

class Linked(LightningCLI):
    def add_arguments_to_parser(self, parser):
        parser.link_arguments("model.size", "data.bs", lambda size: size * 4)
        parser.set_defaults({{"trainer.accumulate_grad_batches": 5}})

{start}
"""
SPLIT = "random_split(self.rows, [1 - share, share])[0]"
FIT = "python main.py fit --trainer.max_epochs 1"


def planned(analyze, command, split=SPLIT, batch="self.hparams.bs", start="LightningCLI(Net, Rows)", files=()):
    files = {"main.py": PROGRAM.format(split=split, batch=batch, start=start), **dict(files)}
    report = analyze(command, "--dataset-size", "1000", "--gpus", "2", files=files)
    assert report.rules("error") == []
    return report.plan("samples_per_step"), report.plan("total_steps")


@pytest.mark.parametrize(
    ("split", "total"),
    [
        (SPLIT, 40),
        ("torch.utils.data.Subset(self.rows, range(int(len(self.rows) * (1 - share))))", 40),
        ("thin_out(self.rows, share)", None),
        ("[row for row in self.rows if random.random() > share]", None),
    ],
)
def test_a_split_under_any_name(analyze, split, total):
    assert planned(analyze, f"{FIT} --data.keep_out 0.2", split) == (20, total)


def test_a_split_that_is_not_taken(analyze):
    assert planned(analyze, FIT) == (20, 50)


def test_the_batch_is_what_reaches_the_loader(analyze):
    assert planned(analyze, f"{FIT} --data.bs 50", batch="self.hparams.bs // self.trainer.world_size") == (50, 20)


@pytest.mark.parametrize(
    ("start", "flags", "expected"),
    [
        ("Linked(Net, Rows)", "", (200, 5)),
        ("Linked(Net, Rows)", "--model.size 1 --trainer.accumulate_grad_batches 1", (8, 125)),
        ("LightningCLI(Net, Rows, trainer_defaults={'devices': 1})", "", (10, 100)),
        ("LightningCLI(Net)", "--data Rows --data.init_args.bs 25", (50, 20)),
        ("LightningCLI(Net)", "--config a.yaml", (40, 25)),
        ("LightningCLI(Net, parser_kwargs={'fit': {'default_config_files': ['a.yaml']}})", "", (40, 25)),
        ("LightningCLI(Net, Rows)", '--config "$OTHER"', (None, None)),
    ],
)
def test_where_settings_come_from(analyze, start, flags, expected):
    config = "model:\n  size: 20\ndata:\n  class_path: Rows\n  init_args:\n    bs: ${model.size}\n"
    assert planned(analyze, f"{FIT} {flags}", start=start, files={"a.yaml": config}) == expected


def test_a_program_that_calls_fit_itself(analyze):
    start = "cli = LightningCLI(Net, Rows, run=False)\ncli.trainer.fit(cli.model, datamodule=cli.datamodule)"
    files = {"a.yaml": "trainer:\n  max_epochs: 3\n"}
    assert planned(analyze, "python main.py -c a.yaml", start=start, files=files) == (20, 150)


@pytest.mark.parametrize(
    ("flags", "errors"),
    [
        ("--data.keep_otu 0.2", ["unknown-setting"]),
        ("--config a.yaml", ["unknown-setting"]),
        ("--data.keep 0.2", []),
        ("--data.dict_kwargs.other 1", []),
        ("--data Other --data.other 1 --data Rows", []),
    ],
)
def test_a_key_that_the_class_does_not_take(analyze, flags, errors):
    program = PROGRAM.format(split=SPLIT, batch=1, start="LightningCLI(Net, Rows, subclass_mode_data=True)")
    files = {"main.py": program, "a.yaml": "model:\n  width: 3\n"}
    assert analyze(f"{FIT} {flags}", files=files).rules("error") == errors
