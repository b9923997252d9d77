"""Processes that see more GPUs than one each. From `is_mp` in swift/utils/env.py and its callers, 3.0 to 4.6."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.findings import Failure
from analyzer.frameworks.swift import SWIFT
from analyzer.frameworks.swift.command import PROCESSES
from analyzer.launch.model import Launch, Layout
from analyzer.planning.eras import Era
from analyzer.planning.errors import SETTINGS_CONFLICT, failure, require_divisible
from analyzer.planning.plan import Plan
from analyzer.settings.store import Settings
from analyzer.values import Value, counted


def check_devices(plan: Plan, launch: Launch, layout: Layout, era: Era) -> None:
    """ms-swift shares the visible GPUs out among a node's processes, and spreads each model over its share."""
    settings, visible, processes = plan.settings, layout.visible_gpus.of("visible GPUs"), layout.gpus_per_node
    is_own_command = launch.launcher == "swift" or launch.has_settings_only
    if not is_own_command or "SWIFT_SINGLE_DEVICE_MODE" in launch.command.environment:
        return
    if not visible.integer or not processes.integer or visible.integer <= processes.integer:
        return
    samplers = _samplers(settings)
    if samplers and era.before(SWIFT, "3.6"):
        return
    help = [f"set {PROCESSES}={visible}, or leave only {counted(processes, 'GPUs')} in CUDA_VISIBLE_DEVICES"]
    if not require_divisible(plan, visible, processes.of("processes"), ["n_gpu: "], subject="devices", help=help):
        return
    share = plan.add("gpus_a_process", visible / processes, unit="GPUs", show=False)
    refusing = [settings.get(key) for key in ("deepspeed", *samplers[:1]) if key in settings]
    if (setting := next((one for one in refusing if one.known and one.data), None)) is not None:
        plan.failures.append(_spread_model(launch, setting, [processes, visible, share], help))


def _samplers(settings: Settings) -> list[str]:
    """The settings under which GRPO samples with an inference engine."""
    engines = ("use_vllm", "use_lmdeploy") if settings.text("rlhf_type") == "grpo" else ()
    return [key for key in engines if key in settings and settings.switch(key) is not False]


def _spread_model(launch: Launch, setting: Value, counts: Sequence[Value], help: Sequence[str]) -> Failure:
    processes, visible, share = counts
    name = "DeepSpeed" if setting.key == "deepspeed" else "GRPO with vLLM"
    count = f"there {'is' if processes.data == 1 else 'are'} {counted(processes, 'processes')} for {visible} GPUs"
    found = failure(
        SETTINGS_CONFLICT,
        f"{count}, so ms-swift spreads the model over {share} GPUs, which {name} does not allow",
        [processes, visible, setting],
        ["is not compatible with `device_map`"],
        help=help,
        subject="device_map",
        premises=launch.premises,
        suggest=False,
    )
    unseen = [one.locations[0] for one in launch.findings if one.subject == PROCESSES]
    return found._replace(finding=found.finding.extended(unseen))
