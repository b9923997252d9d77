"""Each way of reading settings gives `batch`, with the line of the launch or the config where it is written."""

import pytest

from tests.programs import evaluated, variable

OPTIONS = """
from dataclasses import dataclass, field
@dataclass
class Data:
    batch_size: int = 1
@dataclass
class Options:
    data: Data = field(default_factory=Data)
"""
MAIN = "def main(batch_size: int = 1):\n    global batch\n    batch = batch_size\n"
FILES = {
    "c.yaml": "size: 6\ndata:\n  batch_size: ${size}\n  workers: 2\n",
    "plain.yaml": "data:\n  batch_size: 6\n",
    "c.json": '{"data": {"batch_size": 6}}',
    "c.toml": "[data]\nbatch_size = 6\n",
    "configurator.py": "import sys\nfrom ast import literal_eval\nfor arg in sys.argv[1:]:\n"
    "    key, text = arg.split('=')\n    globals()[key[2:]] = literal_eval(text)\n",
    "registry.py": "SIZES = {}\n",
    "plugin.py": "from registry import SIZES\nSIZES['large'] = 6\n",
}
HYDRA = "import hydra\n@hydra.main(config_path='.', config_name='c')\ndef main(c):\n    global batch\n    batch = "


@pytest.mark.parametrize(
    ("code", "arguments", "place"),
    [
        ("import yaml\nbatch = yaml.safe_load(open('plain.yaml'))['data']['batch_size']", "", "plain.yaml"),
        ("import json\nwith open('c.json') as f:\n batch = json.load(f)['data'].get('batch_size', 1)", "", "c.json"),
        ("import toml\nbatch = toml.load('c.toml')['data']['batch_size']", "", "c.toml"),
        (
            "import yaml, easydict\nbatch = easydict.EasyDict(yaml.safe_load(open('plain.yaml'))).data.batch_size",
            "",
            "plain.yaml",
        ),
        (
            "from omegaconf import OmegaConf as O\nbatch = O.merge(O.load('c.yaml'), O.from_cli()).data.batch_size",
            "size=6",
            "train.sh",
        ),
        (HYDRA + "c.data.batch_size\nmain()", "", "c.yaml"),
        ("import hydra\nwith hydra.initialize('.'):\n batch = hydra.compose('c').data.batch_size", "", "c.yaml"),
        (HYDRA + "c.data.batch_size\nmain()", "data.batch_size=6", "train.sh"),
        (OPTIONS + "import tyro\nbatch = tyro.cli(Options).data.batch_size", "--data.batch-size 6", "train.sh"),
        (
            OPTIONS + "import draccus\nbatch = draccus.parse(Options).data.batch_size",
            "--config_path plain.yaml",
            "plain.yaml",
        ),
        (
            OPTIONS + "import transformers\n"
            "batch = transformers.HfArgumentParser(Data).parse_args_into_dataclasses()[0].batch_size",
            "--batch-size=6",
            "train.sh",
        ),
        (MAIN + "import fire\nfire.Fire(main)", "--batch-size 6", "train.sh"),
        (MAIN + "import fire\nfire.Fire(main)", "6", "train.sh"),
        (MAIN + "import typer\ntyper.run(main)", "--batch-size 6", "train.sh"),
        (
            "import click\n@click.command()\n@click.option('--batch-size', default=1)\n" + MAIN + "main()",
            "--batch-size 6",
            "train.sh",
        ),
        (
            "from absl import app, flags\nflags.DEFINE_integer('size', 1, '')\n"
            "app.run(lambda _: globals().update(batch=flags.FLAGS.size))",
            "--size=6",
            "train.sh",
        ),
        ("batch = 1\nexec(open('configurator.py').read())", "--batch=6", "train.sh"),
        ("import os\nbatch = int(os.environ.get('BATCH', 1))", "", "train.sh"),
        ("import plugin\nfrom registry import SIZES\nbatch = SIZES['large']", "", "plugin.py"),
    ],
)
def test_a_setting_and_its_place(write, monkeypatch, code, arguments, place):
    monkeypatch.chdir(write(FILES))
    batch = variable(evaluated(code, *arguments.split(), folder=".", environment={"BATCH": "6"}), "batch")
    assert (batch.data, batch.spans[0].path.removeprefix("./")) == (6, place)


@pytest.mark.parametrize(
    "change", ["import elsewhere\nelsewhere.adjust(args)", "setattr(args, name(), 1)", "if free(): args.batch = 2"]
)
def test_what_may_have_changed_is_unknown(change):
    code = f"import argparse\nargs = argparse.Namespace(batch=6)\n{change}\nbatch = args.batch"
    assert not variable(evaluated(code), "batch").known


def test_a_well_known_library_changes_nothing():
    code = "import argparse, wandb\nargs = argparse.Namespace(batch=6)\nwandb.init(config=args)\nbatch = args.batch"
    assert variable(evaluated(code), "batch").data == 6


def test_hydra_reads_an_exponent_as_a_number(write, monkeypatch):
    monkeypatch.chdir(write({"c.yaml": "lr: 5e-4"}))
    assert variable(evaluated(HYDRA + "c.lr * 2\nmain()", folder="."), "batch").data == 0.001


def test_tyro_takes_dashes_and_underscores_in_one_flag():
    code = "import tyro\ndef main(use_fused_head: bool = True): return use_fused_head\nfused = tyro.cli(main)"
    assert variable(evaluated(code, "--no-use_fused_head"), "fused").data is False


def test_a_wrapper_that_gives_typer_another_signature_refuses_no_flag(analyze):
    program = "import typer\ndef main(**given):\n    pass\nmain.__signature__ = made()\ntyper.run(main)\n"
    report = analyze("torchrun train.py --model-name small", files={"train.py": program})
    assert "unknown-setting" not in report.rules()


@pytest.mark.parametrize(
    ("use", "rules"),
    [
        ("c.items_ex(resolve=True)", []),
        ("c._get_node('size')", []),
        ("c._content", []),
        ("c.sise", ["own-check-fails"]),
    ],
)
def test_a_method_of_a_config_is_no_missing_key(analyze, use, rules):
    entry = f"from omegaconf import OmegaConf\nc = OmegaConf.load('c.yaml')\nprint({use})\n"
    report = analyze("torchrun --nproc_per_node 2 train.py", files={"train.py": entry, "c.yaml": FILES["c.yaml"]})
    assert report.rules("error") + report.rules("warning") == rules
