"""Processes that see more GPUs than one each. From `is_mp` in swift/utils/env.py and its callers, 3.0 to 4.6."""

from __future__ import annotations

from analyzer.frameworks.swift import SWIFT
from analyzer.frameworks.swift.command import PROCESSES
from analyzer.launch.model import Launch, Layout
from analyzer.planning.eras import Era
from analyzer.planning.errors import SETTINGS_CONFLICT, failure, require_divisible
from analyzer.planning.plan import Plan
from analyzer.values import Value, counted


def check_devices(plan: Plan, launch: Launch, layout: Layout, era: Era) -> None:
    """ms-swift shares the visible GPUs out among a node's processes, and spreads each model over its share."""
    settings, visible, processes = plan.settings, layout.visible_gpus.of("visible GPUs"), layout.gpus_per_node
    is_own_command = launch.launcher == "swift" or launch.has_settings_only
    if not is_own_command or "SWIFT_SINGLE_DEVICE_MODE" in launch.command.environment:
        return
    if not visible.integer or not processes.integer or visible.integer <= processes.integer:
        return
    engines = [key for key in ("use_vllm", "use_lmdeploy") if key in settings and settings.switch(key) is not False]
    is_sampling = settings.text("rlhf_type") == "grpo" and bool(engines)
    if is_sampling and era.before(SWIFT, "3.6"):
        return
    help = [f"set {PROCESSES}={visible}, or leave only {counted(processes, 'GPUs')} in CUDA_VISIBLE_DEVICES"]
    if not require_divisible(plan, visible, processes.of("processes"), ["n_gpu: "], subject="devices", help=help):
        return
    share = plan.add("gpus_a_process", visible / processes, unit="GPUs", show=False)
    refusing = [settings.get(key) for key in ("deepspeed", *(engines[:1] if is_sampling else ())) if key in settings]
    for setting in [one for one in refusing if one.known and one.data][:1]:
        name = "DeepSpeed" if setting.key == "deepspeed" else "GRPO with vLLM"
        count = f"there {'is' if processes.data == 1 else 'are'} {counted(processes, 'processes')} for {visible} GPUs"
        message = f"{count}, so ms-swift spreads the model over {share} GPUs, which {name} does not allow"
        values: list[Value] = [processes, visible, setting]
        signatures = ["is not compatible with `device_map`"]
        found = failure(
            SETTINGS_CONFLICT,
            message,
            values,
            signatures,
            help=help,
            subject="device_map",
            premises=launch.premises,
            suggest=False,
        )
        unseen = [one.locations[0] for one in launch.findings if one.subject == PROCESSES]
        plan.failures.append(found._replace(finding=found.finding.extended(unseen)))
