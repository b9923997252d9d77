"""A config that no script names is judged by evaluating the program that loads it."""

import json

import pytest

CHECKS = """
assert cfg["batch_size"] % cfg["micro_batch_size"] == 0
optimizer.step()
"""
PARSER = (
    """import argparse, yaml
parser = argparse.ArgumentParser()
parser.add_argument("--FLAG")
parser.add_argument("--data", required=True)
if __name__ == "__main__":
    cfg = yaml.safe_load(open(parser.parse_args().FLAG))
"""
    + CHECKS.replace("\n", "\n    ")
    + "print(cfg['lr'])\n"
)
HYDRA = (
    """import hydra
@hydra.main(config_path="conf", config_name="b")
def main(cfg):"""
    + CHECKS.replace("\n", "\n    ")
    + "print(cfg.lr)\nif __name__ == '__main__':\n    main()\n"
)
PLAIN, UNUSUAL = PARSER.replace("FLAG", "config"), PARSER.replace("FLAG", "recipe")


def config(micro_batch_size):
    return f"lr: 0.1\nbatch_size: 8\nmicro_batch_size: {micro_batch_size}\n"


@pytest.fixture
def stops(write, command):
    def found(files, given="conf/a.yaml"):
        project = {".git/HEAD": "", "conf/a.yaml": config(3), "conf/b.yaml": config(2)}
        report = json.loads(command("--format", "json", given, folder=write(project | files)).out)
        return [one for one in report["findings"] if one["rule"] == "own-check-fails"]

    return found


@pytest.mark.parametrize(
    "files",
    [
        {"train.py": PLAIN},
        {"train.py": HYDRA},
        {"train.py": UNUSUAL, "README.md": "```\npython train.py \\\n  --recipe conf/a.yaml\n```\n"},
        {"train.py": UNUSUAL, "run.sh": "python train.py --recipe=$ROOT/conf/b.yaml --data $1\n"},
        {"train.py": UNUSUAL, "conf/a.yaml": config(3) + "# python train.py --recipe conf/a.yaml\n"},
    ],
    ids=["parser", "hydra", "page", "script of a similar config", "comment"],
)
def test_the_program_is_found(stops, files):
    (finding,) = stops(files)
    assert finding["severity"] == "warning"
    assert ("conf/a.yaml", 3) in [(one["path"], one["line"]) for one in finding["locations"]]
    assert "assuming that train.py loads this config" in finding["help"]


@pytest.mark.parametrize(
    "files",
    [
        {"conf/a.yaml": config(4)},
        {"conf/b.yaml": config(5)},
        {"run.sh": "python other.py micro_batch_size=2\n"},
        {"conf/c.yaml": "_base_: a.yaml\nmicro_batch_size: 1\n"},
        {"train.py": UNUSUAL},
    ],
    ids=["sound", "the similar config stops too", "overridden", "a base", "no way to pass it"],
)
def test_nothing_is_said(stops, files):
    assert stops({"train.py": PLAIN} | files) == []


def test_a_config_that_a_search_finds_may_be_out_of_use(stops):
    assert stops({"train.py": PLAIN, "run.sh": "torchrun other.py"}, given=".") == []
