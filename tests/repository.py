"""Temporary git repositories, launches to put in them, and the project as its users get it."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]
PLACEHOLDER = "OWNER/launch-analyzer"

# With 7680 rows: 15 steps per epoch, and 105 in all.
VERL = """\
#!/bin/bash
python3 -m verl.trainer.main_ppo \\
    algorithm.adv_estimator=grpo \\
    data.train_batch_size=512 \\
    actor_rollout_ref.rollout.name=vllm \\
    actor_rollout_ref.rollout.n=8 \\
    actor_rollout_ref.actor.ppo_mini_batch_size=128 \\
    actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=16 \\
    actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=32 \\
    trainer.n_gpus_per_node=8 \\
    trainer.save_freq=20 \\
    trainer.total_epochs=7
"""
HALVED = VERL.replace("=512", "=256")
# A step smaller than its mini batch.
BROKEN = VERL.replace("=512", "=64")
TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 4 --num_train_epochs 1"
# In TRL 0.15, the generations must divide the 3 completions of a pass.
GRPO = "torchrun --nproc_per_node 3 grpo.py --output_dir out --per_device_train_batch_size 1 --num_generations"
RECIPE = "model_name_or_path: m\noutput_dir: out\nper_device_train_batch_size: 1\nnum_generations: {}\n"


def embedded(command):
    """A command in each kind of file that is no script."""
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": [f"!{command}"]}
    return {
        "README.md": f"# Training\n\n```bash\n{command}\n```\n",
        "train.ipynb": json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1),
        "task.yaml": f"resources:\n  accelerators: A100:8\nrun: |\n  {command}\n",
        "Makefile": f"train:\n\t{command}\n",
    }


def clean_environment():
    """Without what a surrounding git hook or CI job has set."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "GITHUB_", "PRE_COMMIT"))}
    identity = {
        f"GIT_{role}_{key}": "test@example.com" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
    }
    return kept | identity | {"GIT_CONFIG_GLOBAL": os.devnull}


class Repository:
    def __init__(self, path, files=None):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        if files is not None:
            self.commit(files)

    def git(self, *arguments):
        done = subprocess.run(
            ["git", *map(str, arguments)], cwd=self.path, env=clean_environment(), capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def write(self, files):
        """None deletes a file, and a Path makes a link."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if isinstance(content, Path):
                path.symlink_to(content)
            elif content is not None:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
            elif not any(path.parent.iterdir()):
                # As git does.
                path.parent.rmdir()
        return self.path

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "--no-verify", "-m", "Change")
        return self.git("rev-parse", "HEAD")


def copy_project(path):
    """What is needed to install it, as it is in the working tree."""
    for name in ("analyzer", "grammars"):
        shutil.copytree(ROOT / name, path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (
        "setup.cfg",
        "setup.py",
        "pyproject.toml",
        "README.md",
        "LICENSE",
        "action.yml",
        ".pre-commit-hooks.yaml",
    ):
        shutil.copy(ROOT / name, path)
    return path


def snippets(page):
    return re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"))


def readme_snippet(key):
    """The one that has this key at its top."""
    (text,) = (text for text in snippets("README.md") if key in yaml.safe_load(text))
    assert PLACEHOLDER in text
    return text


def tool_file(name):
    path = ROOT / ".tools" / name
    if not path.exists():
        pytest.fail(f"{path} is missing: run ./test, which fetches it.")
    return path
