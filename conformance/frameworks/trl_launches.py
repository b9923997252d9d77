"""TRL's reward, KTO, ORPO, RLOO and PPO trainers under torchrun."""

from __future__ import annotations

from functools import partial
from random import Random

from conformance.frameworks import launches
from conformance.frameworks.launches import Launch, Settings, Suite, as_flags, as_lines, digits, entry, some

_NEWEST = ("trl==1.21.0", "transformers==5.27.1", "accelerate==1.16.0")
# The last release whose RLOO counts episodes, as PPO does.
_OLDER = ("trl==0.21.0", "transformers==4.55.4", "accelerate==1.10.1", "rich")
_FIXED: Settings = {
    "model_name_or_path": "../model",
    "dataset_name": "data",
    "output_dir": "out",
    "report_to": "none",
    "bf16": False,
    "use_cpu": True,
}
_COMMON_HAZARDS: tuple[Settings, ...] = (
    {"gradient_acumulation_steps": 2},
    {"dataloader_prefetch_factor": 2},
    {"lr_scheduler_type": "reduce_lr_on_plateau"},
    {"torch_empty_cache_steps": 0},
    {"warmup_steps": -1},
)
_HAZARDS: dict[str, tuple[Settings, ...]] = {
    "reward": ({"max_length": 5},),
    "kto": (
        {"per_device_train_batch_size": 1},
        {"per_device_train_batch_size": 1, "loss_type": "apo_zero_unpaired"},
        {"train_sampling_strategy": "random"},
        {"sync_ref_model": True, "precompute_ref_log_probs": True},
    ),
    "orpo": ({"max_prompt_length": 8},),
    "rloo": (
        {"num_generations": 1},
        {"num_generations": 7},
        {"generation_batch_size": 35},
        {"sync_ref_model": True, "beta": 0},
        {"auto_find_batch_size": True},
    ),
    "rloo_episodes": ({"rloo_k": 7}, {"num_generations": 2}),
    "ppo": ({"whiten_rewards": True}, {"max_steps": 1}),
}


def _rows(random: Random, method: str) -> str:
    is_labelled = method == "kto" and random.random() < 0.6

    def row(number: int) -> Settings:
        if is_labelled:
            return {"prompt": digits(number), "completion": digits(number + 1), "label": number % 2 == 0}
        answers = {"chosen": digits(number + 1), "rejected": digits(number + 2)}
        return {"prompt": digits(number)} | (answers if method in ("reward", "kto", "orpo") else {})

    return as_lines(map(row, range(random.randint(20, 26) if method == "rloo" else random.randint(37, 70))))


def _sampling(random: Random, method: str) -> Settings:
    group = random.choice((2, 3))
    if method == "rloo":
        settings = {"num_generations": group, "per_device_train_batch_size": group * random.randint(1, 2)}
        more = some(random, 0.2, num_iterations=(2,), steps_per_generation=(1, 2))
        return settings | more | {"max_completion_length": 2, "num_train_epochs": random.choice((1, 0.5))}
    if method not in ("ppo", "rloo_episodes"):
        return {}
    settings = {"per_device_train_batch_size": group, "response_length": 2, "num_sample_generations": 0}
    # Under torchrun, trl 0.21 fails as it writes a checkpoint's model card.
    settings |= {"save_strategy": "no", "num_ppo_epochs": 1, "gradient_accumulation_steps": random.randint(1, 2)}
    settings |= some(random, 0.5, total_episodes=(25, 40, 50), num_mini_batches=(1, 2))
    return settings if method == "ppo" else settings | {"rloo_k": group}


def draw(method: str, random: Random) -> Launch:
    # The loops that count episodes cannot resume.
    resumes = method not in ("ppo", "rloo_episodes") and random.random() < launches.RESUMING_SHARE
    processes = 1 if resumes else random.choice((1, 2, 2, 3))
    settings = _FIXED | launches.batch_and_length(random) | _sampling(random, method)
    if resumes:
        settings |= {"num_train_epochs": 2}
    elif random.random() < launches.HAZARD_SHARE:
        settings |= random.choice(_HAZARDS[method] if random.random() < 0.6 else _COMMON_HAZARDS)
    script = f"{method}.py"
    command = ["torchrun", "--nproc_per_node", str(processes), script]
    earlier = [*command, *as_flags(settings | launches.CHECKPOINT)] if resumes else None
    settings |= {"resume_from_checkpoint": "out/checkpoint-2"} if resumes else {}
    files = entry(script) | {"data/train.jsonl": _rows(random, method)}
    return Launch([*command, *as_flags(settings)], {}, files, earlier, hides_steps="max_length" in settings)


def _suite(method: str, requirements: tuple[str, ...], trainer: str) -> Suite:
    imports = ("transformers.training_args", trainer, "trl:TrlParser", "datasets.packaged_modules.json.json")
    return Suite(requirements, imports, partial(draw, method))


SUITES = {
    "trl-reward": _suite("reward", _NEWEST, "trl:RewardTrainer"),
    "trl-kto": _suite("kto", _NEWEST, "trl:KTOTrainer"),
    "trl-orpo": _suite("orpo", _NEWEST, "trl.experimental.orpo"),
    "trl-rloo": _suite("rloo", _NEWEST, "trl:RLOOTrainer"),
    "trl-ppo": _suite("ppo", _OLDER, "trl:PPOTrainer"),
    "trl-rloo-episodes": _suite("rloo_episodes", _OLDER, "trl:RLOOTrainer"),
}
