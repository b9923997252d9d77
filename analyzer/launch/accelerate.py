"""`accelerate launch`: its flags over its config file."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.findings import Location, locate, locate_all
from analyzer.launch import accelerate_checks as checks
from analyzer.launch.cluster import NODES_DIFFER, Rendezvous, check_cluster
from analyzer.launch.configs import read_accelerate_config
from analyzer.launch.copies import plain_layout
from analyzer.launch.devices import check_enough, count_devices
from analyzer.launch.model import Launch, Layout
from analyzer.launch.options import positive, read_syntax, split_command
from analyzer.settings.flags import Arity
from analyzer.settings.store import Settings, as_number
from analyzer.shell.model import Word
from analyzer.values import Origin, Value

# The flags that stand for keys under `deepspeed_config`.
_DEEPSPEED_FLAGS = (
    "deepspeed_config_file zero_stage offload_optimizer_device offload_param_device offload_optimizer_nvme_path "
    "offload_param_nvme_path gradient_accumulation_steps gradient_clipping zero3_init_flag zero3_save_16bit_model "
    "deepspeed_hostfile deepspeed_exclusion_filter deepspeed_inclusion_filter deepspeed_multinode_launcher "
    "deepspeed_moe_layer_cls_names"
)
_SECTIONS = {
    "fsdp_": "fsdp_config",
    "megatron_lm_": "megatron_lm_config",
    "parallelism_config_": "parallelism_config",
    "fp8_": "fp8_config",
}
_TABLE = read_syntax(
    "accelerate",
    "accelerate",
    "accelerate launch",
    ("num_processes", "num_machines", "main_process_port", "main_process_ip"),
)
# Switches that had gone by the table's oldest release.
_OLDEST = dict.fromkeys(("fp16", "use_mps_device"), "0.23")
FLAGS = {**_TABLE.flags, **dict.fromkeys(_OLDEST, Arity.SWITCH)}
_SYNTAX = _TABLE._replace(
    flags=FLAGS, removed={**_TABLE.removed, **_OLDEST}, abbreviations=False, families=tuple(_SECTIONS)
)
# In the order in which accelerate tries them.
_TYPE_FLAGS = {
    "cpu": "NO",
    "use_deepspeed": "DEEPSPEED",
    "use_fsdp": "FSDP",
    "use_megatron_lm": "MEGATRON_LM",
    "multi_gpu": "MULTI_GPU",
    "tpu": "XLA",
}
_DEFAULTS = {"num_machines": 1, "machine_rank": 0, "main_process_port": 29500, "rdzv_backend": "static"}
_NO_DEFAULT_CONFIG = "no default accelerate config"


def read(launch: Launch, words: Sequence[Word]) -> Launch:
    """`words` follow `accelerate launch`."""
    return configure(*split_command(launch, words, _SYNTAX))


def configure(launch: Launch, flags: Settings) -> Launch:
    """The launch as accelerate starts it, given its options by key."""
    config = None
    if "config_file" in flags:
        config, failures = read_accelerate_config(launch, flags.get("config_file"))
        launch = launch.failing(*failures)
    elif "cpu" not in flags and not flags.gaps:
        launch = launch.assuming(_NO_DEFAULT_CONFIG)
    options = _merge(launch, config or Settings(), flags)
    visible = launch.layout.visible_gpus
    if config is None and "num_processes" not in options and not options.gaps:
        counted = visible if visible.data != 0 and "cpu" not in flags else Value(1, Origin.DEFAULT)
        options.put("num_processes", counted)
    options.put("distributed_type", _distributed_type(options, flags, config, visible))
    options.overridden.pop("distributed_type", None)
    if options.text("gpu_ids") != "all" and "gpu_ids" in options and options.is_set("gpu_ids") is not False:
        visible = count_devices(options.get("gpu_ids"))
    launch = launch._replace(options=options, layout=Layout.single(visible))
    launch = launch.failing(*checks.refused_options(launch, flags, config)).noting(*checks.lost_sharding(flags, config))
    return _lay_out(launch)


def _merge(launch: Launch, config: Settings, flags: Settings) -> Settings:
    options = Settings(config.given, (*flags.gaps, *config.gaps))
    if flags.gaps:
        # A word that is not known may hold the flags that beat these keys.
        for key in {"num_processes", "num_machines", "machine_rank", "main_process_port"} & config.given.keys():
            options.given[key] = Value.unknown(*flags.gaps, key=key)
    for key, value in flags.given.items():
        section = next((name for prefix, name in _SECTIONS.items() if key.startswith(prefix)), "")
        section = "deepspeed_config" if key in _DEEPSPEED_FLAGS.split() else section
        if section:
            key = f"{section}.{key}"
            if key in config and not _agree(config.get(key), value):
                flag_wins = launch.has_since("accelerate", "1.5")
                spans = (*value.spans, *config.get(key).spans)
                unknown = Value.unknown(*value.needs, "--with accelerate==VERSION", spans=spans)
                value = unknown if flag_wins is None else value if flag_wins else config.get(key)
        options.put(key, value)
    return options.with_defaults(_DEFAULTS)


def _agree(left: Value, right: Value) -> bool:
    numbers = as_number(left).number, as_number(right).number
    return str(left).lower() == str(right).lower() or (numbers[0] is not None and numbers[0] == numbers[1])


def _distributed_type(options: Settings, flags: Settings, config: Settings | None, visible: Value) -> Value:
    for flag, name in _TYPE_FLAGS.items():
        if flag in flags and flags.switch(flag):
            return flags.get(flag).but(data=name)
    if config is not None or options.gaps:
        kind = options.get("distributed_type")
        # YAML reads a bare NO as false.
        return kind.but(data=str(kind.data or "NO").upper()) if kind.known else kind
    processes = options.number("num_processes")
    if visible.data in (0, 1):
        return Value("NO", Origin.DEFAULT, visible.spans)
    return Value("NO" if processes.data == 1 else "MULTI_GPU", Origin.DEFAULT)


def _lay_out(launch: Launch) -> Launch:
    options, visible = launch.options, launch.layout.visible_gpus
    kind = options.text("distributed_type")
    total, machines = positive(options.get("num_processes")), positive(options.get("num_machines"))
    if "mpirun_hostfile" in options or "mpirun_config.mpirun_hostfile" in options:
        return launch._replace(layout=Layout.total(total, machines, visible, distributed=None))
    if (asked := options.get("num_processes")).data in ("gpu", "auto") and machines.data == 1 and visible.data != 0:
        # A config file's value is not checked to be a number, and on one machine it goes to torchrun as it is.
        total = visible.but(spans=(*asked.spans, *visible.spans))
    if kind in ("NO", "MULTI_CPU", "MPS"):
        launch = launch._replace(layout=plain_layout(launch))
        return launch.noting(*checks.lost_processes(launch, total)) if launch.layout.world_size.data == 1 else launch
    if kind in ("XLA", "TPU"):
        return launch._replace(layout=Layout.unknown("the number of TPU cores"))
    if kind is None and total.known and total.data > 1:
        launch = launch.assuming("accelerate's config asks for a distributed run")
    if not machines.known:
        return launch._replace(layout=Layout.total(total, machines, visible))
    return _spread(launch, total, machines)


def _spread(launch: Launch, total: Value, machines: Value) -> Launch:
    """Shares the processes out among a known number of machines."""
    options, visible = launch.options, launch.layout.visible_gpus
    kind = options.text("distributed_type")
    per_node = total if machines.data == 1 else total.of("processes") // machines.of("nodes")
    if per_node.data == 0:
        launch, per_node = launch.failing(checks.no_process(total, machines)), Value.unknown("--num_processes")
    launch = launch._replace(layout=Layout.of(machines, per_node, visible))
    launch = launch.noting(*checks.shares(launch, total, machines)).failing(*checks.parallelism(launch))
    if not options.switch("use_cpu") and not any(one.finding.subject == "gpu_ids" for one in launch.failures):
        launch = check_enough(launch, "--num_processes {}" + (f" × {machines} machines" if machines.data > 1 else ""))
    starter = options.get("deepspeed_config.deepspeed_multinode_launcher")
    if kind == "DEEPSPEED" and machines.data > 1 and starter.data != "standard":
        return _through_deepspeed(launch) if starter.known else launch
    rank = options.number("machine_rank") if machines.data > 1 and options.text("rdzv_backend") == "static" else None
    return check_cluster(launch, Rendezvous("--num_machines", "--machine_rank", rank))


def _through_deepspeed(launch: Launch) -> Launch:
    """On several machines accelerate hands over to deepspeed's launcher, which takes the nodes from a hostfile."""
    from analyzer.launch import deepspeed

    options, layout = launch.options, launch.layout
    names = {"hostfile": "hostfile", "exclude": "exclusion_filter", "include": "inclusion_filter"}
    keys = {flag: f"deepspeed_config.deepspeed_{name}" for flag, name in names.items()}
    flags = Settings({flag: options.get(key) for flag, key in keys.items() if options.is_set(key) is not False})
    if "hostfile" not in flags:
        finding = NODES_DIFFER.finding(
            f"DeepSpeed is to start {layout.nodes} machines but has no hostfile, so each machine trains alone",
            [*locate(layout.nodes), *locate_all(options.get("distributed_type"))] or [Location(launch.command.span)],
            ["set `deepspeed_multinode_launcher: standard` and start accelerate on each machine, or give a hostfile"],
        )
        alone = Layout.of(Value(1, Origin.DEFAULT), layout.gpus_per_node, layout.visible_gpus)
        return launch._replace(layout=alone).noting(finding)
    if "exclude" in flags:
        flags.given.pop("include", None)
    elif "include" not in flags:
        flags.put("num_gpus", layout.gpus_per_node)
    launch = deepspeed.lay_out(launch, flags, layout.visible_gpus)
    if launch.layout.nodes.known or "num_gpus" not in flags:
        return launch
    return launch._replace(layout=layout).assuming(f"the hostfile lists {layout.nodes} machines")
