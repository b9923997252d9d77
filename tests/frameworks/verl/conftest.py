import json

import pytest

from analyzer.cli import run

SHORT_NAMES = {f"{name}.": f"actor_rollout_ref.{name}." for name in ("actor", "ref", "rollout", "model")}
# 8 GPUs, 512 prompts of 4 rollouts a step, and 64 sequences a rank in each of its 4 updates.
GRPO = {
    "algorithm.adv_estimator": "grpo",
    "data.train_batch_size": 512,
    "actor.ppo_mini_batch_size": 128,
    "actor.ppo_micro_batch_size_per_gpu": 8,
    "rollout.log_prob_micro_batch_size_per_gpu": 16,
    "ref.log_prob_micro_batch_size_per_gpu": 16,
    "rollout.name": "vllm",
    "rollout.n": 4,
    "trainer.total_epochs": 2,
    "trainer.save_freq": 10,
}


class Report:
    def __init__(self, data):
        (self.run,) = data["runs"]
        self.findings = data["findings"]
        self.plan = {name: quantity["value"] for name, quantity in self.run["plan"].items()}
        self.observed = {name: quantity["value"] for name, quantity in self.run["observed"].items()}

    def rules(self, *severities):
        return [finding["rule"] for finding in self.findings if finding["severity"] in severities]

    def says(self, text):
        return any(text in " ".join([finding["message"], *finding["help"]]) for finding in self.findings)


@pytest.fixture
def analyze(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def analyze(script, *options, release=None, log=None, files=None):
        texts = {"train.sh": script, "train.log": log, **(files or {})}
        for name, text in texts.items():
            if text is not None:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(text)
        paths = [name for name in ("train.sh", "train.log") if texts[name] is not None]
        pins = ["--with", f"verl=={release}"] if release else []
        assert run([*paths, *pins, *options, "--format", "json", "--output", "report.json"]) in (0, 1)
        return Report(json.loads((tmp_path / "report.json").read_text()))

    return analyze


@pytest.fixture
def ppo(analyze):
    """Analyzes the GRPO launch above with changes: `key=value` in short names, or `-key` to leave one out."""

    def in_full(key):
        bare = key.lstrip("+~")
        start = bare[: bare.find(".") + 1]
        return key.replace(start, SHORT_NAMES[start], 1) if start in SHORT_NAMES else key

    def ppo(changes="", *options, module="verl.trainer.main_ppo", before="", **facts):
        settings = dict(GRPO)
        flags = [change for change in changes.split() if change.startswith("--")]
        for change in changes.split():
            key, _, value = change.partition("=")
            if not key.startswith("-"):
                settings[key] = value
            elif change not in flags:
                del settings[key[1:]]
        lines = [
            f"{before}python3 -m {module}",
            *flags,
            *(f"{in_full(key)}={value}" for key, value in settings.items()),
        ]
        return analyze(" \\\n    ".join(lines) + "\n", *options, **facts)

    return ppo
