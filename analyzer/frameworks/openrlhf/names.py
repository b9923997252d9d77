"""The settings that the sums and checks read, under their names before and after 0.10.2, and their defaults.

From the `add_argument` calls in openrlhf/cli/, 0.4.6 to 0.11.2.
"""

from __future__ import annotations

from functools import cache

from analyzer.frameworks.openrlhf import OPENRLHF
from analyzer.planning.eras import Era
from analyzer.planning.errors import require_positive
from analyzer.planning.plan import Plan
from analyzer.settings.store import Settings
from analyzer.settings.tables import load_table
from analyzer.values import Value

TABLE = "frameworks/openrlhf/schema.json"
SHAPES = [(role, size) for role in ("actor", "ref", "critic", "reward") for size in ("num_nodes", "num_gpus_per_node")]
SMALLEST_DEFAULT_CAP = 10**6
_DEFAULTS = {f"{role}_{size}": 1 if size == "num_nodes" else 8 for role, size in SHAPES} | {
    "train_batch_size": 128,
    "n_samples_per_prompt": 1,
    "num_episodes": 1,
    "advantage_estimator": "gae",
    "init_kl_coef": 0.01,
    "vllm_tensor_parallel_size": 1,
    "ring_attn_size": 1,
    "ds_tensor_parallel_size": 1,
    "save_steps": -1,
}
# The release from which a program's default cap is a million rows.
_CAPPED_SINCE = {
    "sft": "0.7.0",
    "dpo": "0.7.0",
    "kto": "0.7.4",
    "kd": "0.7.0",
    "prm": "0.7.0",
    "rm": "0.7.4",
    "ppo": "0",
}


@cache
def _old_names() -> dict[str, str]:
    return {new: old for old, new in load_table(TABLE).successors.items() if isinstance(new, str)}


class Spelling:
    """One launch's program, and the side of the renaming on which its flags stand. Code uses the old names."""

    def __init__(self, program: str, is_dotted: bool) -> None:
        self.program = program
        self.is_dotted = is_dotted

    @property
    def has_rollouts(self) -> bool:
        return self.program.startswith("ppo")

    def key(self, name: str) -> str:
        return str(load_table(TABLE).successors[name]) if self.is_dotted else name

    def defaults(self, era: Era) -> dict[str, object]:
        program = self.program

        def shrunk(size: int) -> int:
            return 1 if program == "ppo_ray" and era.since(OPENRLHF, "0.10") else size

        def cap() -> int:
            is_capped = program in _CAPPED_SINCE and era.since(OPENRLHF, _CAPPED_SINCE[program])
            return SMALLEST_DEFAULT_CAP if is_capped else 10**8

        own = {
            "micro_train_batch_size": lambda: shrunk({"rm": 1, "prm": 1, "ppo": 4, "ppo_ray": 4}.get(program, 8)),
            "micro_rollout_batch_size": lambda: shrunk(8),
            "rollout_batch_size": 512 if program == "ppo" else 1024,
            "max_epochs": 2 if program == "sft" else 1,
            "max_samples": cap,
        }
        return {self.key(name): default for name, default in (*_DEFAULTS.items(), *own.items())}


class Flags:
    """A plan's settings, by their old names."""

    def __init__(self, plan: Plan, spelling: Spelling) -> None:
        self.plan = plan
        self.spelling = spelling
        self._settings: Settings = plan.settings

    def __contains__(self, name: str) -> bool:
        return self.spelling.key(name) in self._settings

    def get(self, name: str) -> Value:
        return self._settings.get(self.spelling.key(name))

    def number(self, name: str, unit: str = "") -> Value:
        return self._settings.number(self.spelling.key(name), unit)

    def size(self, name: str, unit: str = "") -> Value:
        return require_positive(self.plan, self.number(name, unit))

    def gpus(self, role: str) -> Value:
        nodes, each = self.size(f"{role}_num_nodes", "nodes"), self.size(f"{role}_num_gpus_per_node", f"{role} GPUs")
        return nodes * each

    def by_old_names(self) -> Settings:
        """The settings, with their defaults, as if the launch had used the old names."""
        if not self.spelling.is_dotted:
            return self._settings
        names = _old_names()
        given = {names.get(key, key): value for key, value in self._settings.given.items()}
        defaults = {names.get(key, key): default for key, default in self._settings.defaults.items()}
        return Settings(given, self._settings.gaps).with_defaults(defaults)

    def flag(self, name: str) -> str:
        return f"--{self.spelling.key(name)}"
