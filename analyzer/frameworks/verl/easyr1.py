"""EasyR1, a fork with its own keys and a dot list in place of Hydra. Its 0.3 was read."""

from __future__ import annotations

from collections.abc import Iterable

from analyzer.findings import Finding, locate
from analyzer.frameworks.verl import log, names
from analyzer.frameworks.verl.batch import rounded_down
from analyzer.frameworks.verl.program import listed_paths, module_of
from analyzer.frameworks.verl.schedule import add_steps, size
from analyzer.frameworks.verl.warnings import never_saves
from analyzer.launch.model import Launch
from analyzer.logs.model import Log, LogPattern
from analyzer.planning.configs import repeated_key_failures
from analyzer.planning.eras import Era
from analyzer.planning.errors import SETTINGS_CONFLICT, failure, require_divisible
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.planning.warnings import BATCH_COUNTS_COMPLETIONS
from analyzer.python.program import Program
from analyzer.settings.documents import read_yaml
from analyzer.settings.hydra.dotlist import read_dot_list

_BATCH, _LOADER_BATCH = "data.rollout_batch_size", "data.mini_rollout_batch_size"
_MINI_BATCH = "worker.actor.global_batch_size"
_MICRO_BATCH = "worker.actor.micro_batch_size_per_device_for_update"
_GROUP = "worker.rollout.n"
# The dataclasses of trainer/config.py and workers/*/config.py.
_DEFAULTS = {
    _BATCH: 512,
    _LOADER_BATCH: None,
    _MINI_BATCH: 256,
    _MICRO_BATCH: 4,
    _GROUP: 1,
    "worker.actor.ppo_epochs": 1,
    "worker.actor.ulysses_size": 1,
    "worker.actor.dynamic_batching": True,
    "worker.rollout.tensor_parallel_size": 2,
    names.ESTIMATOR: "grpo",
    names.FILTER_PROMPTS: True,
    names.NODES: 1,
    names.GPUS: 8,
    names.EPOCHS: 15,
    names.SAVE_INTERVAL: -1,
    "trainer.max_steps": None,
}
_BAR = "Running step"


class EasyR1(Framework):
    log_patterns = (log.TOTAL, LogPattern("easyr1.step", "Start generating batch..."))
    bar_label = _BAR

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        return Match.CERTAIN if module_of(launch).endswith("verl.trainer.main") else Match.NO

    def recognise_log(self, seen: Log) -> Match:
        return Match.CERTAIN if seen.all("easyr1.step") or any(bar.label == _BAR for bar in seen.bars) else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        paths = [word.text.removeprefix("config=") for word in launch.arguments if word.text.startswith("config=")]
        source = launch.workspace.read(paths[-1]) if paths else None
        gaps = ("the file that config= names",) if paths and source is None else ()
        document = read_yaml(source) if source else None
        settings = read_dot_list(launch.arguments, document, launch.command.environment, gaps)
        return Setup(
            launch=launch,
            program=program,
            settings=settings,
            layout=launch.layout,
            failures=tuple(repeated_key_failures(document, "OmegaConf")),
            data_paths=listed_paths(settings, "data.train_files"),
            setting_names=_DEFAULTS.keys(),
            micro_batch_key=_MICRO_BATCH,
            layout_keys={"nodes": names.NODES, "gpus_per_node": names.GPUS},
        )

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        """`RayPPOTrainer.__init__` in trainer/ray_trainer.py, and `_init_dist_mesh` in workers/fsdp_workers.py."""
        plan = Plan(settings := inputs.settings.with_defaults(_DEFAULTS))
        world = size(plan, names.NODES, "nodes") * size(plan, names.GPUS, "GPUs per node")
        world = plan.add_gpus(world)
        groups = rounded_down(world / size(plan, "worker.actor.ulysses_size", "sequence-parallel"))
        groups = plan.add("data_parallel_size", groups, show=groups.number != world.number)
        prompts = plan.add("prompts_per_step", size(plan, _BATCH, "prompts"), "prompts per step", show=True)
        group = plan.add("group_size", size(plan, _GROUP, "rollouts"), "rollouts per prompt")
        plan.add("samples_per_step", prompts * group, "sequences per step", "sequences")
        mini, micro = size(plan, _MINI_BATCH, "prompts per update"), size(plan, _MICRO_BATCH, "per device")
        plan.add("updates_per_step", prompts / mini * size(plan, "worker.actor.ppo_epochs", "PPO epochs"))
        share = rounded_down(mini * group / groups)
        share = plan.add("samples_per_rank", share, "sequences per GPU per update", "sequences per GPU")
        if settings.switch("worker.actor.dynamic_batching") is False:
            plan.add("grad_accumulation_steps", share / plan.add("micro_batch_size", micro))

        require_divisible(plan, prompts, mini, ("divisible by actor global batch size",), subject="mini batches")
        if group.data == 1 and (estimator := settings.get(names.ESTIMATOR)).data in ("grpo", "rloo"):
            message = f"{estimator} needs more than one rollout of each prompt"
            plan.failures.append(failure(SETTINGS_CONFLICT, message, (group, estimator), ("worker.rollout.n > 1",)))
        loaded = size(plan, _LOADER_BATCH, "prompts per load") if settings.is_set(_LOADER_BATCH) else prompts
        require_divisible(plan, loaded, world, ("only support equal chunk",), subject="generation")
        require_divisible(plan, share, micro, ("must be divisible by the micro batch size",), subject="passes")
        engine = size(plan, "worker.rollout.tensor_parallel_size", "tensor-parallel rollout GPUs")
        require_divisible(plan, world, engine, ("is not divisible by tp size",), subject="rollout")

        if settings.switch(names.FILTER_PROMPTS) is not False:
            plan.row_filter = settings.get(names.FILTER_PROMPTS)
        rows = plan.add_rows(inputs, inputs.rows)
        if settings.is_set(_LOADER_BATCH):
            rows = (rows // loaded * loaded).of("rows")
        add_steps(plan, rows, prompts, "trainer.max_steps")
        return plan

    def warnings(self, reading: Reading) -> Iterable[Finding]:
        group, sequences = reading.plan["group_size"], reading.plan["samples_per_step"]
        if sequences.known and group.data != 1:
            message = (
                f"a step samples {reading.plan['prompts_per_step']} prompts {group} times each: {sequences} sequences"
            )
            help = ["rollout_batch_size and global_batch_size count prompts, and the micro batch counts sequences"]
            yield BATCH_COUNTS_COMPLETIONS.finding(message, locate(group), help)
        yield from never_saves(reading)
