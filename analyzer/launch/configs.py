"""The files that launchers read: accelerate's config and DeepSpeed's hostfile."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.errors import InputError
from analyzer.findings import Example, Failure, Rule, Severity, listed
from analyzer.launch.model import Launch
from analyzer.launch.options import launcher_error
from analyzer.settings.documents import MalformedDocument, entries, flatten, read_document
from analyzer.settings.store import Settings
from analyzer.settings.tables import load_table
from analyzer.settings.typos import suggestions
from analyzer.source import HOLE, Source
from analyzer.values import Origin, Value

_ACCELERATE = "accelerate launch --config_file ddp.yaml train.py\n"
BAD_CONFIG = Rule(
    "bad-launcher-config",
    Severity.ERROR,
    "The launcher refuses its config file or hostfile",
    "accelerate needs valid YAML with a `distributed_type` and only keys that it knows. DeepSpeed needs a hostfile "
    "with one `HOST slots=N` on each line.",
    fires=Example(_ACCELERATE, files={"ddp.yaml": "num_processes: 4\n"}),
    quiet=Example(_ACCELERATE, files={"ddp.yaml": "distributed_type: MULTI_GPU\nnum_processes: 4\n"}),
)

# Keys of older releases, which accelerate converts or drops before it checks the rest.
_OLD_KEYS = ("fp16", "dynamo_backend", "xpu_config")
_TYPES = r"NO|MULTI_[A-Z]+|DEEPSPEED|FSDP|XLA|TPU|TP|MPS|MEGATRON_LM"
_FSDP_CHOICES = {
    "fsdp_auto_wrap_policy": ("TRANSFORMER_BASED_WRAP", "SIZE_BASED_WRAP", "NO_WRAP"),
    "fsdp_sharding_strategy": ("FULL_SHARD", "SHARD_GRAD_OP", "NO_SHARD", "HYBRID_SHARD", "HYBRID_SHARD_ZERO2"),
    "fsdp_state_dict_type": ("FULL_STATE_DICT", "LOCAL_STATE_DICT", "SHARDED_STATE_DICT"),
}


def config_failure(message: str, values: list[Value], advice: str, *signatures: str) -> Failure:
    return launcher_error(message, values, advice, *signatures, rule=BAD_CONFIG)


def _read(launch: Launch, path: Value) -> Source | None:
    try:
        return launch.workspace.read(str(path)) if path.known else None
    except InputError:
        return None


def needs_of(path: Value) -> tuple[str, ...]:
    """What would settle the contents of a file that is not at hand."""
    return (str(path),) if path.known else path.needs or (f"--{path.key}",)


def read_accelerate_config(launch: Launch, path: Value) -> tuple[Settings, list[Failure]]:
    """Nested keys are dotted. What cannot be read is a gap."""
    unread = Settings(gaps=needs_of(path))
    source = _read(launch, path)
    if source is None:
        return unread, []
    try:
        document = read_document(source, launch.workspace.files)
    except MalformedDocument as error:
        message = f"{source.path} is not valid {error.language}: {error.cause}"
        signatures = ("yaml.scanner", "yaml.parser", "yaml.composer", "JSONDecodeError")
        failure = config_failure(message, [Value.unknown(spans=(error.span,)), path], "correct this line", *signatures)
        # What the script fills in may be what makes the file valid.
        return unread, [] if HOLE in source.text else [failure]
    except InputError as error:
        failure = config_failure(str(error).removesuffix("."), [path], "check that this is the right file")
        return unread, [failure._replace(certain=False)]
    config = entries(document)
    if not document.known or str(config.get("compute_environment")) == "AMAZON_SAGEMAKER":
        return unread, []
    failures = [] if HOLE in source.text else list(_check_keys(source, config, path))
    if str(config.get("distributed_type")) == "FSDP" and "fsdp_config" in config:
        failures += _check_fsdp(entries(config["fsdp_config"]))
    return Settings(flatten(document)) if "distributed_type" in config else unread, failures


def _check_keys(source: Source, config: dict[str, Value], path: Value) -> Iterator[Failure]:
    kind = config.get("distributed_type")
    if kind is None:
        yield config_failure(
            f"{source.path} has no `distributed_type`, which every accelerate config needs",
            [path],
            "add one, such as `distributed_type: MULTI_GPU`; a DeepSpeed JSON or a recipe is not an accelerate config",
            "`distributed_type` must be specified",
            "object has no attribute 'get'",
        )
        return
    if isinstance(kind.data, str) and not re.fullmatch(_TYPES, kind.data):
        advice = "write NO, MULTI_GPU, DEEPSPEED or FSDP, in capitals"
        message = f"`{kind}` is not one of accelerate's distributed types"
        yield config_failure(message, [kind.but(key="distributed_type")], advice, "is not a valid DistributedType")
    known = {*load_table("launch/schemas/accelerate.json").schema("accelerate", "config").settings, *_OLD_KEYS}
    if extra := [key for key in config if key not in known]:
        nearest = suggestions(extra[0], known)
        yield config_failure(
            f"accelerate refuses a config with {listed(f'`{key}`' for key in extra)} at its top level",
            [config[key].but(key=key) for key in extra],
            f"did you mean `{nearest[0]}`?" if nearest else "remove it, or indent it under its section",
            "had unknown keys",
            "unexpected keyword argument",
        )._replace(certain=False)


def _check_fsdp(section: dict[str, Value]) -> Iterator[Failure]:
    """Not certain, since older releases pass over some such values. A number picks a choice by its place."""
    for key, choices in _FSDP_CHOICES.items():
        value = section.get(key)
        if (
            value is not None
            and isinstance(value.data, str)
            and not value.data.isdigit()
            and value.data.upper() not in choices
        ):
            message, advice = f"`{value}` is not one of accelerate's values for {key}", f"write {listed(choices, 'or')}"
            yield config_failure(message, [value.but(key=key)], advice, f"'{value}'")._replace(certain=False)


def read_hostfile(launch: Launch, path: Value) -> tuple[dict[str, Value] | None, list[Failure]]:
    """The slots of each host; None if they are not known."""
    source = _read(launch, path)
    if source is None or HOLE in source.text:
        return None, []
    hosts: dict[str, Value] = {}
    for index, line in enumerate(map(str.strip, source.lines)):
        if not line or line.startswith("#"):
            continue
        span = source.line_span(index)
        match = re.match(r"(\S+)\s+slots=(\d{1,6})", line)
        if match is None or match[1] in hosts:
            message = f"{source.path} lists {match[1]} twice" if match else f"{source.path} has a line without slots"
            signatures = ("Hostfile contains", "Hostfile is not formatted correctly", "is already defined")
            advice = "write each host once, as `HOST slots=8`"
            return None, [config_failure(message, [Value(line, spans=(span,)), path], advice, *signatures)]
        hosts[match[1]] = Value(int(match[2]), Origin.DECLARED, (span,))
    # An empty file is there to be filled in.
    return hosts or None, []
