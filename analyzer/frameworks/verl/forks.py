"""Signs that a launch runs TinyZero, Search-R1 or another fork that descends from verl 0.1."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.frameworks.verl import log
from analyzer.frameworks.verl.names import ACTOR, AGENTS, MICRO_BATCH
from analyzer.frameworks.verl.program import VerlSetup
from analyzer.planning.eras import Fork
from analyzer.planning.observed import Observed

_LIKELY = Fork("tinyzero", "a fork of the TinyZero family")
_SURE = _LIKELY._replace(sure=True)
_SEARCH_R1_KEYS = (AGENTS, "max_turns", "retriever.url", "data.max_obs_length")
_OLD_MICRO_BATCH = f"{ACTOR}.ppo_micro_batch_size"


def verl_forks(setup: VerlSetup, observed: Observed | None) -> Sequence[Fork]:
    settings, files = setup.settings, setup.config.file_keys
    if setup.has_tree:
        return [_SURE] if _OLD_MICRO_BATCH in files and MICRO_BATCH not in files else []
    if any(key.endswith("micro_batch_size_per_gpu") for key in settings.given):
        return []
    if (observed and observed.log.all(log.FORK_STEP.name)) or any(key in settings for key in _SEARCH_R1_KEYS):
        return [_SURE]
    # Their scripts descend from one, which clears the HDFS folder and adds a key that 0.4 has.
    is_copied = {"trainer.default_hdfs_dir", "trainer.val_before_train"} <= settings.given.keys()
    is_named = "tinyzero" in str(settings.given.get("trainer.project_name")).lower()
    is_old = bool(observed and observed.log.all(log.OLD_RUNNER.name))
    return [_LIKELY] if is_old or ((is_copied or is_named) and _OLD_MICRO_BATCH in settings) else []
