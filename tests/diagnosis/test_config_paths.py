"""The files, configs and classes that a config names."""

import json

import pytest

PROJECT = {
    ".git/HEAD": "",
    "conf/base.yaml": "",
    "conf/model/small.yaml": "",
    "conf/zero2.json": "{}",
    "orchard/__init__.py": "",
    "orchard/tasks/__init__.py": "",
    "orchard/tasks/pears.py": "class Pear: ...\ndef pick(): ...\n",
    "store.py": "store(group='model', name='stored')\n",
}


@pytest.fixture
def missing(write, command):
    def missing(text, files=None):
        folder = write(PROJECT | (files or {}) | {"conf/runs/a.yaml": f"{text}\nlr: 0.1\n"})
        report = json.loads(command("--format", "json", "conf/runs/a.yaml", folder=folder).out or "{}")
        return [one["help"][0] for one in report.get("findings", ()) if one["rule"] == "file-not-in-repository"]

    return missing


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("defaults:\n  - override /model: smal", "small"),
        ("defaults:\n  - /model@teacher: huge", "add the file"),
        ("defaults:\n  - /model/smal.yaml", "/model/small.yaml"),
        ("_BASE_: base.yaml", "../base.yaml"),
        ("inherit:\n  - model/smal.yaml", "model/small.yaml"),
        ("deepspeed: zero3.json", "zero2.json"),
        ("model: !new:orchard.tasks.pear.Pear\n  width: 2", "orchard.tasks.pears.Pear"),
        ("policy: orchard.pears.pick", "orchard.tasks.pears.pick"),
        ("policy: orchard.tasks.pears.pack", "orchard.tasks.pears.pick"),
        ("_target_: orchard.tasks.Pear", "orchard.tasks.pears.Pear"),
    ],
)
def test_what_leads_nowhere(missing, text, advice):
    (found,) = missing(text)
    assert advice in found


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("defaults:\n  - /model: small\n  - /base\n  - _self_\n  - override hydra/launcher: slurm", {}),
        ("defaults:\n  - optional /model: local\n  - /model: stored\n  - /model: ${size}\n  - /model: null", {}),
        ("defaults:\n  - ppo_trainer\nhydra:\n  searchpath: [pkg://verl.trainer.config]", {}),
        ("defaults:\n  - /model: mine", {".gitignore": "mine.yaml\n"}),
        ("inherit: model/small.yaml", {}),
        ("_base_: [conf/base.yaml]", {}),
        ("base_config: defaults.yml", {}),
        ("_BASE_: [../runtime.yml, ../coco.yml]", {}),
        ("freeze: orchard.encoder.layers", {}),
        ("# model: !new:orchard.gone.Pear", {}),
    ],
)
def test_what_may_be_found(missing, text, files):
    assert missing(text, files) == []
