"""One step of the PPO trainer: its prompts, sequences and GPUs, and how each model splits them."""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

from analyzer.frameworks.verl import names
from analyzer.frameworks.verl.names import ACTOR, CRITIC, REFERENCE, ROLLOUT, VERL
from analyzer.frameworks.verl.schedule import size
from analyzer.planning.eras import Era
from analyzer.planning.plan import Inputs, Plan
from analyzer.values import Origin, Value, ceil, floor

FSDP, MEGATRON = "fsdp", "megatron"


class Loop(NamedTuple):
    """Which training loop runs."""

    is_dapo: bool = False
    # `main_ppo_sync`, which is 0.9's V1 trainer under its name in 0.8.
    is_sync: bool = False
    # A recipe's or a user's own, which shares only the workers with verl's.
    is_own: bool = False
    # A checkout from between 0.3 and 0.4 may already do without the reference model.
    has_kl_switch: bool = False
    # The keys of the config files at hand that no release has.
    fork_keys: tuple[str, ...] = ()
    # A checkout's own source may lack these.
    has_advantages: bool = True
    refuses_cuda_graphs: bool = True
    # The signatures of the driver's checks that a checkout does not make.
    removed_checks: frozenset[str] = frozenset()


def rounded_down(value: Value) -> Value:
    """A sum shows the rounding only where it bites."""
    return value if value.integer is not None else floor(value)


def rounded_up(value: Value) -> Value:
    return value if value.integer is not None else ceil(value)


class Step:
    """`backend` is FSDP, MEGATRON, or "" for an engine whose parallel sizes are not modelled."""

    def __init__(self, plan: Plan, inputs: Inputs, era: Era, loop: Loop, backend: str) -> None:
        self.plan, self.settings, self.era, self.loop, self.backend = plan, plan.settings, era, loop, backend
        settings = self.settings
        self.nodes, self.gpus_per_node = size(plan, names.NODES, "nodes"), size(plan, names.GPUS, "GPUs per node")
        world = self.gpus_per_node.of("GPUs") if self.nodes.data == 1 else self.nodes * self.gpus_per_node
        if not world.known and inputs.layout.world_size.origin is Origin.OBSERVED:
            world = inputs.layout.world_size
        self.world = plan.add_gpus(world, show=True)
        self.batch = size(plan, names.BATCH, "prompts")
        self.group = size(plan, names.GROUP, "rollouts")
        self.agents = self._repeats()
        self.filters_groups = settings.switch(names.FILTER_GROUPS) if loop.is_dapo else False
        self.loader_batch = self.batch
        if self._has_generated_batch():
            self.loader_batch = size(plan, names.GENERATED_BATCH, "prompts")
        # recipe/dapo/dapo_ray_trainer.py: only a filtered batch is cut down to `train_batch_size`.
        self.prompts = self.loader_batch if self.filters_groups is False else self.batch
        self.rollouts = self.group if self.agents is None else self.group * self.agents
        self.sequences = (self.prompts * self.rollouts).of("sequences")
        if self.trains_on_turns:
            self.sequences = Value.unknown("the number of turns that the episodes take", unit="sequences")
        self.actor = Learner(self, ACTOR)
        self.critic = Learner(self, CRITIC) if self._has_critic() else None

    def _repeats(self) -> Value | None:
        """How often a fork repeats each prompt under a key of its own."""
        settings = self.settings
        in_files = (key for key in self.loop.fork_keys if key in names.REPEATS or re.search(names.LIKE_REPEATS, key))
        keys = [*settings.given, *(key for key in in_files if (settings.number(key).number or 0) > 1)]
        if key := next((key for key in names.REPEATS if key in keys), ""):
            return None if (settings.number(key).number or 1) < 0 else size(self.plan, key, "repeats")
        if self.group.data != 1 or settings.text(names.ESTIMATOR) == "gae":
            return None
        # An estimator that compares rollouts gets only one from verl's own key.
        others = (key for key in keys if re.search(names.LIKE_REPEATS, key) and not re.search("val|test", key))
        key = next((key for key in others if settings.number(key).data != 1), "")
        return Value.unknown(f"what {key} does in this fork") if key else None

    @property
    def trains_on_turns(self) -> bool:
        """`gather_rollout_data` in verl-agent makes a sequence of each turn of an episode."""
        keys = {*self.settings.given, *self.loop.fork_keys}
        return {names.EPISODES, names.TURNS} <= keys and self.settings.number(names.TURNS).data != 1

    def since(self, version: str) -> bool:
        return self.era.since(VERL, version)

    def within(self, since: str, before: str) -> bool:
        return self.era.within(VERL, since, before)

    @cached_property
    def is_early(self) -> bool:
        """0.1, or one of the forks that descend from it."""
        return not self.since("0.2")

    @property
    def is_v1(self) -> bool:
        if self.loop.is_sync or self.loop.is_dapo:
            return self.loop.is_sync
        return self.settings.switch("trainer.use_v1") is not False and self.since("0.9")

    @property
    def has_engine_workers(self) -> bool:
        """workers/engine_workers.py replaces fsdp_workers.py and megatron_workers.py in 0.8, and in 0.7 if asked."""
        is_asked = "trainer.use_legacy_worker_impl" in self.settings
        return self.since(
            "0.7" if is_asked and self.settings.text("trainer.use_legacy_worker_impl") == "disable" else "0.8"
        )

    def _has_generated_batch(self) -> bool:
        """The loader takes `gen_batch_size` prompts from 0.4 on, but V1 still counts in `train_batch_size`."""
        if not (self.loop.is_dapo or names.GENERATED_BATCH in self.settings):
            return False
        is_set = self.settings.is_set(names.GENERATED_BATCH) is not False
        return is_set and (self.loop.is_dapo or (self.since("0.4") and not self.is_v1))

    def _has_critic(self) -> bool:
        if self.settings.is_set("critic.enable") and self.since("0.6"):
            return bool(self.settings.switch("critic.enable"))
        return self.settings.text(names.ESTIMATOR) == "gae"

    @property
    def has_reference(self) -> bool:
        uses_kl = self.settings.switch(f"{ACTOR}.use_kl_loss") or self.settings.switch("algorithm.use_kl_in_reward")
        return uses_kl or not (self.loop.has_kl_switch or self.since("0.4"))

    @cached_property
    def scorers(self) -> list[Role]:
        """The models that only score the sequences: the actor before its update, and the reference."""
        return [Role(self, ROLLOUT), *([Role(self, REFERENCE)] if self.has_reference else [])]

    @property
    def learners(self) -> list[Learner]:
        return [self.actor, *([self.critic] if self.critic else [])]


class Role:
    """A model's forward passes. The rollout's are those of the actor's log-probabilities, on the actor's ranks."""

    _micro_name = "log_prob_micro_batch_size"
    _dynamic_name = "log_prob_use_dynamic_bsz"
    _budget_name = "log_prob_max_token_len_per_gpu"

    def __init__(self, step: Step, key: str) -> None:
        self.step, self.key = step, key
        self.name = {REFERENCE: "reference"}.get(key, key.rpartition(".")[2])
        self.global_key = f"{key}.{self._micro_name}"
        self.micro_key = f"{self.global_key}_per_gpu"
        self.budget_key = f"{key}.{self._budget_name}"
        self.is_dynamic = step.settings.switch(f"{key}.{self._dynamic_name}")
        self._model = ACTOR if key == ROLLOUT else key

    def _megatron(self, name: str, unit: str) -> Value:
        return size(self.step.plan, f"{self._model}.megatron.{name}_parallel_size", unit)

    @cached_property
    def sequence_parallel(self) -> Value:
        """The ranks that share one sequence."""
        step = self.step
        if step.backend == MEGATRON:
            return self._megatron("context", "context-parallel")
        if not step.backend:
            return Value.unknown("the engine's parallel sizes")
        own = size(step.plan, f"{self._model}.ulysses_sequence_parallel_size", "sequence-parallel")
        # workers/config/actor.py, 0.7 on: the engine has a key of its own, which the older one replaces if above 1.
        engine_key = f"{self._model}.{'fsdp' if self.key == CRITIC else 'fsdp_config'}.ulysses_sequence_parallel_size"
        if own.data == 1 and engine_key in step.settings and step.has_engine_workers:
            return size(step.plan, engine_key, "sequence-parallel")
        return own

    @cached_property
    def model_parallel(self) -> Value:
        """The ranks that work on the same data."""
        if self.step.backend != MEGATRON:
            return self.sequence_parallel
        layers = self._megatron("tensor_model", "tensor-parallel") * self._megatron("pipeline_model", "pipeline stages")
        return (layers * self.sequence_parallel).of("GPUs per model copy")

    @cached_property
    def groups(self) -> Value:
        if self.key == ROLLOUT:
            return self.step.actor.groups
        if self.model_parallel.data == 1:
            return self.step.world
        groups = rounded_down(self.step.world / self.model_parallel)
        return groups if groups.data != 0 else Value.unknown()

    @cached_property
    def ranks(self) -> Value:
        """`groups` as later sums print it."""
        return self.groups if self.groups is self.step.world else self.groups.of("data-parallel groups")

    @cached_property
    def is_global(self) -> bool:
        """Whether the older key, which counts all ranks, gives the micro batch."""
        return bool(self.step.settings.is_set(self.global_key)) and (
            self.step.is_early
            or self.micro_key not in self.step.settings
            or not self.step.settings.is_set(self.micro_key)
        )

    @cached_property
    def global_micro_batch(self) -> Value:
        return size(self.step.plan, self.global_key, "on all GPUs")

    @cached_property
    def micro_batch(self) -> Value:
        """The sequences of a static forward pass on one rank (`__init__` of the workers, 0.1 to 0.7)."""
        if not self.is_global:
            return size(self.step.plan, self.micro_key, "per device")
        share = rounded_down(self.global_micro_batch / self.ranks)
        # TinyZero's workers/fsdp_workers.py multiplies the micro batches by n too.
        return (share * self.step.group if self.step.is_early and self.key != CRITIC else share).of("per device")

    @cached_property
    def step_share(self) -> Value:
        return (self.step.sequences / self.ranks).of("sequences per GPU")


class Learner(Role):
    """The actor or the critic."""

    _micro_name = "ppo_micro_batch_size"
    _dynamic_name = "use_dynamic_bsz"
    _budget_name = "ppo_max_token_len_per_gpu"

    @cached_property
    def mini_batch(self) -> Value:
        return size(self.step.plan, f"{self.key}.ppo_mini_batch_size", "prompts per update")

    @cached_property
    def update_size(self) -> Value:
        """The sequences of an update. The critic multiplies by n from 0.4, and Megatron's actor from 0.3."""
        step = self.step
        first = "0.4" if self.key == CRITIC else "0.3" if step.backend == MEGATRON else ""
        counts_prompts = not first or step.group.data == 1 or step.since(first)
        return (self.mini_batch * step.group if counts_prompts else self.mini_batch).of("sequences per update")

    @cached_property
    def share(self) -> Value:
        """A rank's sequences in an update. Up to 0.7 a remainder is dropped; the early forks divide first."""
        step = self.step
        if step.is_early and self.key == ACTOR:
            return (rounded_down(self.mini_batch / self.ranks) * step.group).of("sequences per GPU")
        share = rounded_down(self.update_size / self.ranks)
        if not share.known and self.key == ACTOR and names.LOGGED_SHARE in step.settings:
            share = step.settings.get(names.LOGGED_SHARE).but(key="")
        return share.of("sequences per GPU")

    @property
    def is_share_rounded(self) -> bool:
        share, ranks, whole = self.share.number, self.ranks.number, self.update_size.number
        return bool(share and ranks and whole and share * ranks != whole)

    @cached_property
    def updates(self) -> Value:
        """`update_policy` in workers/actor/dp_actor.py, which ignores `ppo_epochs` in 0.2 and the early forks."""
        step = self.step
        if self.is_share_rounded:
            batches = rounded_up(self.step_share / self.share)
        else:
            batches = rounded_up(step.sequences / self.update_size)
        epochs = size(step.plan, f"{self.key}.ppo_epochs", "PPO epochs")
        is_ignored = epochs.data != 1 and step.backend == FSDP and not step.since("0.3")
        return batches if is_ignored else batches * epochs
