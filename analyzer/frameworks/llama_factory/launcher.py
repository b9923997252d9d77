"""When `llamafactory-cli train` starts torchrun. From cli.py (0.8.3 to 0.9.3) and launcher.py (0.9.4 and 0.9.5)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from analyzer.findings import Failure, Finding, Location, locate
from analyzer.launch import torchrun
from analyzer.launch.model import Launch, Layout
from analyzer.launch.options import OPTION_IGNORED, positive
from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.values import Origin, Value

_OPTIONS = ("nnodes", "nproc_per_node", "node_rank", "master_addr", "master_port")


def is_enabled(launch: Launch, variable: str) -> bool | None:
    """None if the variable's value is not known."""
    word = launch.command.environment.get(variable)
    return False if word is None else word.text.lower() in ("true", "y", "1") if word.known else None


def uses_megatron(launch: Launch) -> bool:
    return any(is_enabled(launch, variable) for variable in ("USE_MCA", "USE_MEGATRON_BRIDGE"))


def with_megatron_advice(failure: Failure) -> Failure:
    if failure.absence is None or "model_parallel_size" not in failure.finding.message:
        return failure
    help = ["Megatron's settings are read with USE_MCA=1 in the environment, from llamafactory 0.9.4"]
    # The variable may be set where the launch is started.
    return failure._replace(finding=failure.finding.extended(help=help), certain=False)


def start(launch: Launch, settings: Settings) -> Launch:
    """The launch with the processes that the command starts."""
    launch = launch._replace(takes_variables=True)
    environment, visible = launch.command.environment, launch.layout.visible_gpus
    flags = Settings({key: environment[key.upper()].value() for key in _OPTIONS if key.upper() in environment})
    is_forced = uses_megatron(launch) or is_enabled(launch, "FORCE_TORCHRUN")
    if is_forced is False:
        if is_enabled(launch, "USE_RAY") is not False or (launch.recipe and "ray_num_workers" in settings):
            workers = positive(settings.with_defaults({"ray_num_workers": 1}).get("ray_num_workers"))
            return launch._replace(layout=Layout.total(workers, Value.unknown("Ray's nodes"), visible))
        if visible.data in (0, 1) or is_enabled(launch, "USE_KT"):
            single = Layout.single(visible)._replace(distributed=False if launch.has_command else None)
            return launch._replace(layout=single).noting(*_ignored(launch, flags))
    is_sure = is_forced or (visible.integer or 0) > 1 or (flags.number("nproc_per_node").number or 0) > 1
    if "nproc_per_node" not in flags:
        flags.put("nproc_per_node", visible if visible.data != 0 else Value.unknown("NPROC_PER_NODE"))
    _add_rendezvous(flags, environment)
    launch = torchrun.configure(launch, flags).noting(*_unexported(launch))
    return launch if is_sure else launch._replace(layout=launch.layout._replace(distributed=None))


def _add_rendezvous(flags: Settings, environment: Mapping[str, Word]) -> None:
    """RDZV_ID asks for an elastic job."""
    if "RDZV_ID" not in environment:
        return
    flags.put("rdzv_backend", Value("c10d", Origin.DEFAULT))
    if "MIN_NNODES" in environment and "MAX_NNODES" in environment:
        least, most = environment["MIN_NNODES"], environment["MAX_NNODES"]
        flags.given["nnodes"] = least.value(f"{least.text}:{most.text}", key="nnodes")


def _ignored(launch: Launch, flags: Settings) -> Iterator[Finding]:
    for key in ("nnodes", "nproc_per_node"):
        if ((count := flags.number(key)).number or 0) > 1:
            yield OPTION_IGNORED.finding(
                f"{key.upper()} is ignored: with one visible GPU, llamafactory-cli trains alone in one process",
                [*locate(count, "ignored"), *locate(launch.layout.visible_gpus)],
                ["set FORCE_TORCHRUN=1" if key == "nnodes" else f"make {count} GPUs visible"],
                subject=key,
            )


def _unexported(launch: Launch) -> Iterator[Finding]:
    word = launch.command.unexported.get("NNODES")
    if word and "NNODES" not in launch.command.environment and (positive(word.value()).number or 0) > 1:
        yield OPTION_IGNORED.finding(
            "NNODES is set but not exported, so each node trains alone",
            [Location(word.span, "has no effect"), Location(launch.command.span)],
            ["export it, or put the assignment on the command's own line"],
            subject="nnodes",
        )
