"""torchtitan's settings: a TOML file up to 0.2, a Python function from 0.3, and up to 0.3 flags over either.

From torchtitan/config/{manager,loader}.py, 0.1 to 0.4.
"""

from __future__ import annotations

from analyzer.findings import Failure, Location, locate
from analyzer.launch.model import Launch
from analyzer.planning.configs import MALFORMED_CONFIG
from analyzer.planning.flag_values import check_whole_numbers, hidden_flags
from analyzer.settings.documents import MalformedDocument, flatten, read_toml
from analyzer.settings.flags import Arity, Flags, read_flags
from analyzer.settings.store import Settings
from analyzer.source import HOLE
from analyzer.values import Value

CONFIG_FILE = "job.config_file"
LOCAL_BATCH, GLOBAL_BATCH, SEQUENCE = "training.local_batch_size", "training.global_batch_size", "training.seq_len"
LOCAL_TOKENS, GLOBAL_TOKENS = "training.num_tokens_per_microbatch_per_dp_rank", "training.num_tokens_per_train_step"
CONTEXT_LENGTH, STEPS, WARMUP = "training.max_context_length", "training.steps", "lr_scheduler.warmup_steps"
REPLICATE, SHARD, CONTEXT, TENSOR, PIPELINE, EXPERT = (
    f"parallelism.{name}_degree"
    for name in (
        "data_parallel_replicate",
        "data_parallel_shard",
        "context_parallel",
        "tensor_parallel",
        "pipeline_parallel",
        "expert_parallel",
    )
)
PIPELINE_BATCH, PIPELINE_BATCHES = "parallelism.pipeline_parallel_microbatch_size", "parallelism.num_pp_microbatches"
NUMBERS = {
    **dict.fromkeys((REPLICATE, CONTEXT, TENSOR, PIPELINE, EXPERT, PIPELINE_BATCH, PIPELINE_BATCHES), 1),
    **dict.fromkeys((SHARD, GLOBAL_BATCH, GLOBAL_TOKENS), -1),
    LOCAL_BATCH: 8,
    LOCAL_TOKENS: 16384,
    SEQUENCE: 2048,
    CONTEXT_LENGTH: 2048,
    STEPS: 10000,
    WARMUP: 200,
}
# The names before 0.1, which many forks keep, and the one that 0.4 gave the warm-up.
_OTHER_NAMES = {
    LOCAL_BATCH: ("training.batch_size",),
    WARMUP: ("training.warmup_steps", f"optim.{WARMUP}"),
    **{
        key: (key.replace("parallelism", "training"), key.replace("parallelism", "experimental"))
        for key in (REPLICATE, SHARD, CONTEXT, TENSOR, PIPELINE)
    },
}


def key_of(settings: Settings, key: str) -> str:
    """The name under which the launch gives a setting."""
    return next((name for name in (key, *_OTHER_NAMES.get(key, ())) if name in settings), key)


def read_arguments(launch: Launch) -> Flags:
    return read_flags(launch.arguments, {}, abbreviations=False, others=Arity.ONE)


def read_settings(launch: Launch, flags: Flags) -> tuple[Settings, list[Failure]]:
    given = flags.settings().given
    failures = check_whole_numbers(flags, NUMBERS)
    try:
        document = _document(launch, given)
    except MalformedDocument as error:
        path = given[CONFIG_FILE]
        places = [Location(error.span), *locate(path)]
        finding = MALFORMED_CONFIG.finding(f"{path} is not valid TOML: {error.cause}", places, subject=str(path))
        failures.append(Failure(finding, ("TOMLDecodeError",)))
        document = Value.unknown(str(path))
    settings = Settings(flatten(document), (*document.needs, *hidden_flags(flags)))
    for section, value in list(settings.given.items()):
        if not value.known:
            settings.put_all({key: value for key in NUMBERS if key.startswith(f"{section}.")})
    settings.put_all(given)
    return settings, failures


def _document(launch: Launch, given: dict[str, Value]) -> Value:
    if (path := given.get(CONFIG_FILE)) is not None:
        source = launch.workspace.read(str(path)) if path.known else None
        if source is None or HOLE in source.text:
            return Value.unknown(*path.needs or (str(path),))
        return read_toml(source)
    if "module" in given and "config" in given:
        from analyzer.frameworks.torchtitan.recipes import read_recipe

        if "override" in given or any(key.startswith("override.") for key in given):
            return Value.unknown("what the overrides change")
        return read_recipe(str(given["module"]), str(given["config"]), launch.workspace)
    return Value.unknown("the config")
