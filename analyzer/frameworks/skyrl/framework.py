"""SkyRL's batches and steps.

From skyrl/train/config/{config,sft_config}.py, `validate_batch_sizes` in utils/utils.py, and trainer.py. One state of
its main branch was read, so a predicted failure is a warning.
"""

from __future__ import annotations

from collections.abc import Mapping

from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.errors import require_divisible, require_positive
from analyzer.planning.framework import Framework, Match
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.settings.hydra.dotlist import read_dot_list
from analyzer.values import Value, floor, smallest

_NODES, _GPUS = "trainer.placement.policy_num_nodes", "trainer.placement.policy_num_gpus_per_node"
_BATCH, _MINI_BATCH = "trainer.train_batch_size", "trainer.policy_mini_batch_size"
_MICRO_BATCH = "trainer.micro_train_batch_size_per_gpu"
_GROUP, _LIMIT = "generator.n_samples_per_prompt", "trainer.max_training_steps"
_SEQUENCE = "trainer.policy.sequence_parallel_size"
_MEGATRON = {
    "trainer.policy.megatron_config.tensor_model_parallel_size": "tensor parallel",
    "trainer.policy.megatron_config.pipeline_model_parallel_size": "pipeline parallel",
    "trainer.policy.megatron_config.context_parallel_size": "context parallel",
}
_DEFAULTS: Mapping[str, object] = {
    **dict.fromkeys((_NODES, _MICRO_BATCH, _SEQUENCE, *_MEGATRON), 1),
    _BATCH: 1024,
    _MINI_BATCH: 256,
    _GROUP: 5,
    _LIMIT: None,
    "trainer.strategy": "fsdp",
    "trainer.epochs": 1,
    "trainer.update_epochs_per_batch": 1,
    "trainer.ckpt_interval": 10,
}
_SFT_DEFAULTS = {"placement.num_nodes": 1, "placement.num_gpus_per_node": 4, "batch_size": 4, "num_steps": None}


def _setup(launch: Launch, program: Program | None, nodes: str, gpus: str) -> Setup:
    # The releases that were built on Hydra add keys with a `+`, and may name a config of the user's.
    words = [word._replace(text=word.text.lstrip("+")) for word in launch.arguments if "=" in word.text]
    hidden = [
        word
        for word in launch.arguments
        if word.text.startswith(("--config", "-c")) or not (word.known or "=" in word.text)
    ]
    gaps = tuple(need for word in hidden for need in word.needs or ("the config that the command names",))
    return Setup(
        launch=launch,
        program=program,
        settings=read_dot_list(words, None, launch.command.environment, gaps),
        layout=launch.layout,
        layout_keys={"nodes": nodes, "gpus_per_node": gpus},
    )


def _size(plan: Plan, key: str, unit: str) -> Value:
    return require_positive(plan, plan.settings.number(key, unit))


def _add_gpus(plan: Plan, nodes_key: str, gpus_key: str) -> Value:
    nodes = _size(plan, nodes_key, "nodes")
    gpus = _size(plan, gpus_key, "GPUs" if nodes.data == 1 else "GPUs per node")
    return plan.add_gpus(gpus if nodes.data == 1 else nodes * gpus, show=True)


class Rl(Framework):
    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        keys = {word.text.lstrip("+").partition("=")[0] for word in launch.arguments}
        if "eval" in launch.program.text or "generate" in launch.program.text:
            return Match.NO
        return Match.CERTAIN if keys & {_GPUS, _MINI_BATCH} and keys & {_BATCH, _GROUP} else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        return _setup(launch, program, _NODES, _GPUS)

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        """The GPUs per node have no default here, since that has changed between releases."""
        plan = Plan(settings := inputs.settings.with_defaults(_DEFAULTS))
        groups = _add_groups(plan, _add_gpus(plan, _NODES, _GPUS))
        prompts = plan.add("prompts_per_step", _size(plan, _BATCH, "prompts"), "prompts per step", show=True)
        group = plan.add("group_size", _size(plan, _GROUP, "samples per prompt"))
        plan.add("samples_per_step", prompts * group, "sequences per step", "sequences")
        mini = _size(plan, _MINI_BATCH, "prompts per update")
        if require_divisible(plan, prompts, mini, ("divisible by policy_mini_batch_size",), subject="mini batches"):
            plan.add("updates_per_step", prompts / mini * _size(plan, "trainer.update_epochs_per_batch", "epochs"))
        share = mini * group / groups
        share = (share if share.integer else floor(share)).of("sequences per GPU")
        is_packed = (settings.number("trainer.max_tokens_per_microbatch").number or 0) > 0
        micro = Value.unknown("the sequences' lengths") if is_packed else _size(plan, _MICRO_BATCH, "per device")
        micro = plan.add("micro_batch_size", micro)
        if require_divisible(plan, share, micro, ("by micro_train_batch_size_per_gpu",), subject="passes"):
            plan.add("grad_accumulation_steps", share / micro)
        if "trainer.algorithm.dynamic_sampling.type" not in settings:
            # Dynamic sampling may use up several batches of prompts in one step.
            plan.row_filter = settings.get("trainer.max_prompt_length")
            per_epoch = plan.add("steps_per_epoch", plan.add_rows(inputs, inputs.rows) // prompts)
            total = per_epoch * _size(plan, "trainer.epochs", "epochs")
            is_limited = settings.is_set(_LIMIT) is not False
            plan.add("total_steps", smallest(total, settings.number(_LIMIT, "steps")) if is_limited else total)
        if ((interval := settings.number("trainer.ckpt_interval")).number or 0) > 0:
            plan.add("steps_per_checkpoint", interval)
        plan.failures = [failure._replace(certain=False) for failure in plan.failures]
        return plan


def _add_groups(plan: Plan, world: Value) -> Value:
    if plan.settings.text("trainer.strategy") == "megatron":
        tensor, pipeline, context = (_size(plan, key, unit) for key, unit in _MEGATRON.items())
        copy = (tensor * pipeline * context).of("GPUs per model copy")
    else:
        copy = _size(plan, _SEQUENCE, "sequence parallel")
    if copy.data == 1:
        return plan.add("data_parallel_size", world, unit="GPUs")
    fits = require_divisible(plan, world, copy, ("should be divisible by (pp * cp * tp)",), subject="model")
    return plan.add("data_parallel_size", world / copy if fits else Value.unknown())


class Sft(Framework):
    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        return Match.CERTAIN if launch.program.text == "skyrl.train.main_sft" else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        return _setup(launch, program, "placement.num_nodes", "placement.num_gpus_per_node")

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(settings := inputs.settings.with_defaults(_SFT_DEFAULTS))
        _add_gpus(plan, "placement.num_nodes", "placement.num_gpus_per_node")
        plan.add("samples_per_step", _size(plan, "batch_size", "sequences"), show=True)
        if settings.is_set("num_steps") and "max_training_steps" not in settings:
            plan.add("total_steps", settings.number("num_steps", "steps"), show=True)
        plan.failures = [failure._replace(certain=False) for failure in plan.failures]
        return plan
