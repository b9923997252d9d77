"""The rules that only verl has."""

from analyzer.findings import Example, Rule, Severity

_LAUNCH = (
    "python3 -m verl.trainer.main_ppo algorithm.adv_estimator=grpo trainer.save_freq=10 \\\n"
    "    actor_rollout_ref.actor.use_dynamic_bsz=True \\\n"
)


def _example(overrides: str) -> Example:
    return Example(f"{_LAUNCH}    {overrides}\n", "--with verl==0.5.0")


TOKEN_BUDGET_TOO_SMALL = Rule(
    "token-budget-too-small",
    Severity.ERROR,
    "A batch's token budget is below the length of one sequence",
    "A sequence may be as long as the prompt and the response together. verl stops, after it has loaded the models, "
    "if vLLM's `max_num_batched_tokens` or the budget of dynamic batching cannot hold one. This often follows a "
    "longer `max_response_length`.",
    fires=_example("actor_rollout_ref.rollout.n=4 data.max_response_length=8192"),
    quiet=_example("actor_rollout_ref.rollout.n=4 data.max_response_length=4096"),
)
GROUP_OF_ONE = Rule(
    "group-of-one",
    Severity.WARNING,
    "A group method samples each prompt once",
    "GRPO and its kin compare the rollouts of one prompt with each other. With one rollout there is nothing to "
    "compare, and verl trains on the raw reward without saying so.",
    fires=_example("actor_rollout_ref.rollout.n=1"),
    quiet=_example("actor_rollout_ref.rollout.n=4"),
)
UNEVEN_UPDATES = Rule(
    "uneven-updates",
    Severity.WARNING,
    "A batch does not split evenly, and the run goes on regardless",
    "Where verl does not check a split, it rounds. A step then ends in a short update, has more updates than its "
    "sizes suggest, or scales its loss for another number of forward passes than it makes.",
    fires=_example("actor_rollout_ref.rollout.n=4 data.train_batch_size=640"),
    quiet=_example("actor_rollout_ref.rollout.n=4 data.train_batch_size=512"),
)
