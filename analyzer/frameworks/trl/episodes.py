"""The loop of PPOTrainer, and of RLOOTrainer before 0.22. It counts episodes, which are sampled completions.

A step samples one batch of episodes, and then makes several optimizer updates on it. From ppo_trainer.py (0.14 to
1.12) and rloo_trainer.py (0.14 to 0.21).
"""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Finding, Severity, locate
from analyzer.planning.framework import Reading
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Plan
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT, SURPRISING_COUNT, logged_total
from analyzer.values import Value, ceil, floor

DEFAULTS: dict[str, object] = {"num_mini_batches": 1, "num_ppo_epochs": 4}
SETTINGS = frozenset({"total_episodes", "num_mini_batches", "num_ppo_epochs"})
# The quantity that holds the total of the progress bar, which some releases get wrong.
BAR_TOTAL = "bar_total"


def mini_batches(plan: Plan) -> Value:
    return plan.settings.number("num_mini_batches", "mini-batches")


def add_episode_batch(plan: Plan, size: Value, per_gpu: Value, updates_per_pass: Value) -> Value:
    """Returns the episodes of a step, of which each GPU samples `per_gpu`."""
    plan.add("micro_batch_size", size, show=False)
    batch = plan.add("data_parallel_size", plan["world_size"]) * per_gpu
    plan.add("updates_per_step", plan.settings.number("num_ppo_epochs", "PPO epochs") * updates_per_pass)
    return plan.add("samples_per_step", batch, unit="episodes per step")


def add_episode_steps(plan: Plan) -> Value:
    """Returns the total. The loader starts again whenever it runs out, so an epoch only stands for so many episodes."""
    settings = plan.settings
    episodes = settings.number("total_episodes", "episodes")
    if settings.is_set("total_episodes") is False:
        episodes = plan["train_rows"] * settings.number("num_train_epochs", "epochs")
        episodes = episodes.but(data=episodes.integer) if episodes.integer is not None else floor(episodes)
    return plan.add("total_steps", ceil(episodes / plan["samples_per_step"]))


def compare_bar(plan: Plan, observed: Observed) -> Iterator[Comparison]:
    total, bar = plan["total_steps"], observed.bar
    if bar is None or bar.total is None or not total.known:
        return
    planned, logged = plan.quantities.get(BAR_TOTAL, total), bar.value(bar.total)
    agrees = planned.number == logged.number
    steps = logged.but(data=total.number) if agrees else logged * total / planned
    yield Comparison("total_steps", total, logged.but(data=steps.number or bar.total), agrees, "total steps")


def episode_warnings(reading: Reading) -> Iterator[Finding]:
    plan = reading.plan
    total, bar, limit = plan["total_steps"], plan[BAR_TOTAL], plan.settings.number("max_steps")
    if total.known and bar.known and total.number != bar.number:
        yield SURPRISING_COUNT.finding(
            f"the run has {total} steps, but this release gives its progress bar a total of {bar}",
            [*locate(mini_batches(plan), "enters the bar's total"), *logged_total(reading)] or locate(total),
            [f"a finished run stands at {total}/{bar}"],
            subject="bar",
        )
    if limit.spans and (limit.number or 0) > 0:
        yield SETTING_HAS_NO_EFFECT.finding(
            "this trainer ignores max_steps: total_episodes, or else num_train_epochs, decides the length",
            locate(limit, "has no effect"),
            [f"for {limit} steps, set total_episodes to {limit} times the effective batch size"],
            Severity.WARNING,
            "max_steps",
        )
