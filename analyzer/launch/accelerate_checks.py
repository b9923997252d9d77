"""What `accelerate launch` refuses, and what it silently makes of `num_processes`."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import reduce

from analyzer.findings import Example, Failure, Finding, Location, Rule, Severity, listed, locate, locate_all
from analyzer.launch.checks.arguments import respelling
from analyzer.launch.configs import config_failure
from analyzer.launch.model import Launch
from analyzer.launch.options import OPTION_IGNORED, launcher_error
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value, counted

_TWO_MACHINES = "accelerate launch --multi_gpu --num_machines 2 --machine_rank $RANK --num_processes {} train.py\n"
PROCESSES_ARE_A_TOTAL = Rule(
    "num-processes-is-a-total",
    Severity.WARNING,
    "accelerate's `num_processes` does not fill the machines",
    "`num_processes` counts the processes of all machines together. accelerate divides it by `num_machines` and "
    "silently rounds down.",
    fires=Example(_TWO_MACHINES.format(8), "--gpus 8"),
    quiet=Example(_TWO_MACHINES.format(16), "--gpus 8"),
)

_EXCLUSIVE = ("cpu", "multi_gpu", "tpu", "use_deepspeed", "use_fsdp")
SET_BY_DEEPSPEED_FILE = (
    "gradient_accumulation_steps gradient_clipping zero_stage offload_optimizer_device offload_param_device "
    "offload_optimizer_nvme_path offload_param_nvme_path zero3_save_16bit_model"
)


def refused_options(launch: Launch, flags: Settings, config: Settings | None) -> Iterator[Failure]:
    """The checks of `_validate_launch_command`, and of the DeepSpeed plugin."""
    options = launch.options
    kinds = [flags.get(key) for key in _EXCLUSIVE if key in flags and flags.switch(key)]
    if len(kinds) > 1:
        message = f"accelerate takes only one of {listed(f'--{kind.key}' for kind in kinds)}"
        advice = "keep one; --use_deepspeed and --use_fsdp run on several GPUs without --multi_gpu"
        yield launcher_error(message, kinds, advice, "You can only use one of")
    processes = flags.number("num_processes")
    if "multi_gpu" in flags and processes.integer is not None and processes.integer < 2:
        yield launcher_error(
            f"--multi_gpu needs at least 2 processes, and --num_processes is {processes}",
            [flags.get("multi_gpu"), processes],
            "remove --multi_gpu to run on one GPU",
            "at least 2 processes",
        )
    yield from _zero_counts(options)
    if "use_parallelism_config" in flags and "use_fsdp" not in flags and not flags.gaps:
        message = "accelerate takes --use_parallelism_config only together with --use_fsdp"
        yield launcher_error(
            message, [flags.get("use_parallelism_config")], "add --use_fsdp", "You cannot use `--use_paral"
        )
    if config is not None and not options.gaps:
        yield from _refused_with_config(launch, flags, config)
        yield from _refused_config_values(options, flags, config)


def _zero_counts(options: Settings) -> Iterator[Failure]:
    """With `distributed_type: NO`, accelerate never looks at them."""
    zeros = [count for key in ("num_processes", "num_machines") if (count := options.number(key)).data == 0]
    if zeros and zeros[0].spans and options.text("distributed_type") not in ("NO", "MULTI_CPU", "XLA", None):
        message = f"{listed(count.key for count in zeros)} {'is' if len(zeros) == 1 else 'are'} 0, so no process starts"
        yield launcher_error(
            message, zeros, "ask for at least one GPU and one machine", "ZeroDivisionError", "local_world_size"
        )


def _refused_config_values(options: Settings, flags: Settings, config: Settings) -> Iterator[Failure]:
    gpu_ids, precision = config.get("gpu_ids"), config.get("mixed_precision")
    if "gpu_ids" not in flags and type(gpu_ids.data) is int:
        message = f"YAML reads gpu_ids as the number {gpu_ids}, and accelerate needs a text"
        failure = config_failure(message, [gpu_ids], f"write '{gpu_ids}' in quotes", "has no attribute 'split'")
        fixes = tuple(respelling(gpu_ids.spans, f" {gpu_ids}", f" '{gpu_ids}'", is_safe=True))
        yield failure._replace(finding=failure.finding._replace(fixes=fixes))
    is_text = "mixed_precision" not in flags and isinstance(precision.data, str)
    if is_text and precision.data.lower() not in ("no", "fp16", "bf16", "fp8"):
        message = f"accelerate has no mixed_precision `{precision}`"
        yield config_failure(message, [precision], "write 'no', fp16, bf16 or fp8", "Unknown mixed_precision mode")
    synced, lean = (
        options.get(f"fsdp_config.fsdp_{key}") for key in ("sync_module_states", "cpu_ram_efficient_loading")
    )
    if options.text("distributed_type") == "FSDP" and synced.data is False and lean.data is True:
        yield config_failure(
            "fsdp_cpu_ram_efficient_loading needs fsdp_sync_module_states, which is off",
            [synced, lean],
            "set fsdp_sync_module_states to true",
            "When using `--fsdp_cpu_ram_efficient_loading`",
        )


def _refused_with_config(launch: Launch, flags: Settings, config: Settings) -> Iterator[Failure]:
    options = launch.options
    kind = options.get("distributed_type")
    one_id = "gpu_ids" in options and options.text("gpu_ids") != "all" and launch.layout.visible_gpus.data == 1
    if one_id and options.is_set("gpu_ids") and kind.data == "MULTI_GPU" and options.number("num_machines").data == 1:
        yield launcher_error(
            f"a multi-GPU launch needs at least two GPU ids, and gpu_ids is {options.get('gpu_ids')}",
            [options.get("gpu_ids"), kind],
            "list two or more, or use `distributed_type: 'NO'` for one GPU",
            "Less than two GPU ids",
        )
    unset = "num_processes" not in options and str(config.get("distributed_type").data or "NO") != "NO"
    if unset or options.number("num_processes").data == -1:
        yield config_failure(
            "neither accelerate's config nor its flags give the number of processes",
            [*([] if unset else [options.get("num_processes")]), flags.get("config_file")],
            "add --num_processes, or `num_processes` to the config",
            "manually pass in `--num_processes`",
            "required positional argument: 'num_processes'",
        )
    if kind.data == "DEEPSPEED":
        yield from _beside_deepspeed_file(options, flags, config)


def _beside_deepspeed_file(options: Settings, flags: Settings, config: Settings) -> Iterator[Failure]:
    path = options.get("deepspeed_config.deepspeed_config_file")
    if path.data in (None, "none"):
        return
    keys = [key for name in SET_BY_DEEPSPEED_FILE.split() if (key := f"deepspeed_config.{name}") in config]
    # A bare `no` is false in YAML, which still counts as given.
    if "mixed_precision" not in flags and config.is_set("mixed_precision"):
        keys.append("mixed_precision")
    if keys:
        yield config_failure(
            f"accelerate refuses {listed(key.rpartition('.')[2] for key in keys)} beside deepspeed_config_file",
            [*map(config.get, keys), path],
            f"remove {'it' if len(keys) == 1 else 'them'} from accelerate's config: {path} decides",
            "the following accelerate config variables will be ignored",
        )


def lost_sharding(flags: Settings, config: Settings | None) -> Iterator[Finding]:
    kind = config.given.get("distributed_type") if config else None
    if kind is not None and kind.data in ("DEEPSPEED", "FSDP") and "multi_gpu" in flags:
        yield OPTION_IGNORED.finding(
            f"--multi_gpu replaces the config's distributed_type, so accelerate does not switch on {kind}",
            [*locate(flags.get("multi_gpu")), *locate(kind, "ignored")],
            [f"remove --multi_gpu: {kind} runs on several GPUs without it"],
            subject="multi_gpu",
        )


def lost_processes(launch: Launch, total: Value) -> Iterator[Finding]:
    """For a launch that is not distributed."""
    if (total.integer or 0) < 2 or not total.spans:
        return
    kind = launch.options.get("distributed_type")
    if kind.origin is Origin.DEFAULT:
        cause = f"it sees {counted(launch.layout.visible_gpus, 'GPUs')}"
        advice = f"make {total} GPUs visible, or ask for one process"
    elif "cpu" in launch.options or kind.data != "NO":
        cause, advice = "it runs on the CPU", "start several CPU processes with mpirun"
    else:
        cause = "distributed_type is NO"
        advice = "add --multi_gpu, or set `distributed_type: MULTI_GPU` in the config"
    yield OPTION_IGNORED.finding(
        f"accelerate starts 1 process, not {total}, because {cause}",
        [*locate(total, "ignored"), *locate(kind)],
        [advice],
        subject="num_processes",
    )


def no_process(total: Value, machines: Value) -> Failure:
    finding = PROCESSES_ARE_A_TOTAL.finding(
        f"{counted(total, 'processes')} shared among {machines} machines leaves none for each",
        locate_all(total, machines),
        ["set num_processes to the GPUs of all machines together"],
    )
    return Failure(finding, ("local_world_size",), (total, machines), certain=False)


def shares(launch: Launch, total: Value, machines: Value) -> Iterator[Finding]:
    layout = launch.layout
    if machines.data == 1 or not layout.world_size.known:
        return
    each = layout.gpus_per_node
    if total.data == layout.visible_gpus.data:
        message = f"num_processes counts all machines, so {total} leaves each of the {machines} machines only {each}"
        message += f" of its {total} GPUs in use"
        advice = f"use --num_processes {total * machines}"
    elif layout.world_size.data != total.data:
        message = f"{total} processes do not divide among {machines} machines, so only {layout.world_size} start"
        advice = f"use --num_processes {layout.world_size} or {layout.world_size + machines}"
    else:
        return
    places = locate_all(total, machines, layout.visible_gpus) or [Location(launch.command.span)]
    yield PROCESSES_ARE_A_TOTAL.finding(message, places, [advice])


def parallelism(launch: Launch) -> Iterator[Failure]:
    options, world_size = launch.options, launch.layout.world_size
    names = ("dp_replicate", "dp_shard", "tp", "cp", "sp")
    keys = {name: f"parallelism_config.parallelism_config_{name}_size" for name in names}
    sizes = [options.number(key, name) for name, key in keys.items() if key in options]
    if not sizes or options.gaps or options.text("distributed_type") != "FSDP":
        return
    product = reduce(operator.mul, sizes)
    if product.known and world_size.known and product.data > 1 and product.data != world_size.data:
        yield config_failure(
            f"the parallelism sizes make {product} processes ({product.formula() or product.with_unit()}), "
            f"but {world_size} start",
            [product, world_size],
            f"make the sizes multiply to {world_size}, or start {product} processes",
            "does not match num_processes",
        )
