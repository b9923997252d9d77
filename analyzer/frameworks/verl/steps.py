"""The PPO trainer's plan, in the order in which a reader follows it."""

from __future__ import annotations

from analyzer.frameworks.verl import names
from analyzer.frameworks.verl.batch import Learner, Role, Step, rounded_up
from analyzer.frameworks.verl.schedule import add_rows, add_steps, add_warmup
from analyzer.planning.plan import Inputs
from analyzer.values import Value


def add_step(step: Step) -> None:
    plan, actor = step.plan, step.actor
    is_split = actor.groups is not step.world
    plan.add("data_parallel_size", actor.groups, unit="groups", show=is_split)
    if step.filters_groups is False:
        plan.add("prompts_per_step", step.prompts, "prompts per step", "prompts", show=True)
    else:
        plan.add("prompts_per_step", Value.unknown("how many groups the filter keeps"), "prompts per step")
    # Where each turn is a sequence, a prompt has no fixed number of them.
    plan.add(
        "group_size", Value.unknown() if step.trains_on_turns else step.rollouts, "rollouts per prompt", show=False
    )
    if step.trains_on_turns:
        plan.add("episodes_per_step", step.prompts * step.rollouts, "episodes per step", "episodes", show=True)
    plan.add("samples_per_step", step.sequences, "sequences per step", show=True)
    plan.add("samples_per_update", actor.update_size, "PPO mini-batch size", show=True)
    plan.add("updates_per_step", actor.updates, show=True)
    plan.add("samples_per_rank", actor.share, "sequences per GPU per update", show=True)
    micro_batch, passes = _passes(actor)
    plan.add("micro_batch_size", micro_batch, show=actor.is_dynamic is False)
    plan.add("grad_accumulation_steps", passes, show=actor.is_dynamic is False)
    if step.sequences.number and actor.update_size.number:
        has_short_update = step.sequences.number % actor.update_size.number != 0
        plan.uneven_splits = [actor.is_share_rounded, has_short_update].count(True)
    if actor.is_dynamic:
        plan.add("tokens_per_pass", token_budget(actor), "max tokens per micro-batch", show=True)
    if critic := step.critic:
        plan.add("critic_updates_per_step", critic.updates, "critic updates per step", "updates", show=True)
        passes = _passes(critic)[1]
        plan.add(
            "critic_accumulation_steps", passes, "critic gradient accumulation", "micro-batches", show=passes.known
        )
    for role in step.scorers:
        if role.is_dynamic is False and role.micro_batch.known:
            passes = rounded_up(role.step_share / role.micro_batch)
            label = f"{'log-prob' if role.key == names.ROLLOUT else 'reference'} micro-batches per GPU"
            plan.add(f"{role.name}_passes_per_step", passes, label, "micro-batches", show=passes.known)


def _passes(role: Learner) -> tuple[Value, Value]:
    """The micro batch and the accumulation. Dynamic batching packs each pass by its tokens."""
    if role.is_dynamic is False:
        return role.micro_batch, role.share / role.micro_batch
    unknown = Value.unknown("the sequences' lengths") if role.is_dynamic else Value.unknown("use_dynamic_bsz")
    return unknown, unknown


def token_budget(role: Role) -> Value:
    budget, parallel = role.step.settings.number(role.budget_key, "tokens per GPU"), role.sequence_parallel
    return budget if parallel.data == 1 else (budget * parallel).of("tokens")


def add_run(step: Step, inputs: Inputs) -> None:
    plan, settings = step.plan, step.settings
    # Up to 0.2, prompts that are too long are always dropped.
    if settings.switch(names.FILTER_PROMPTS) is not False:
        plan.row_filter = settings.get(names.FILTER_PROMPTS)
    elif not step.since("0.3"):
        plan.row_filter = settings.get("data.max_prompt_length")
    rows = add_rows(plan, inputs, "data.train_data_num" if "data.train_data_num" in settings else names.MAX_ROWS)
    total = add_steps(plan, rows, step.loader_batch)
    optimizer = f"{names.ACTOR}.optim"
    steps_key = f"{optimizer}.lr_warmup_steps"
    add_warmup(plan, total, f"{steps_key}_ratio", steps_key if steps_key in settings else "")
