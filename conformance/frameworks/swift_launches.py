"""`swift sft` and `swift rlhf`, with sampled datasets, splits and resumes."""

from __future__ import annotations

from random import Random

from conformance.frameworks import launches
from conformance.frameworks.launches import Launch, Settings, Suite, as_flags, as_lines, digits, some

_FIXED: Settings = {
    "model": "../model",
    "model_type": "llama",
    "template": "chatml",
    "torch_dtype": "float32",
    "check_model": False,
    "dataloader_num_workers": 0,
    "report_to": "none",
    "output_dir": "out",
    "add_version": False,
}
_HAZARDS: tuple[Settings, ...] = (
    {"packing": True},
    {"padding_free": True},
    {"train_type": "lora"},
    {"warmup_ratio": 0.1, "warmup_steps": 2},
    {"warmup_ratio": 1},
    {"lazy_tokenize": True, "streaming": True, "max_steps": 2},
    {"per_device_train_batch_size": "2.0"},
    {"gradient_acumulation_steps": 2},
    {"save_steps": 3, "eval_steps": 2, "split_dataset_ratio": 0.1, "load_best_model_at_end": True},
)
_GROUP_HAZARDS: tuple[Settings, ...] = (
    {"num_generations": 7},
    {"num_generations": 1},
    {"vllm_mode": "colocate"},
    {"truncation_strategy": "right"},
    {"generation_batch_size": 35},
)


def _rows(method: str, count: int) -> str:
    def row(number: int) -> Settings:
        turns = [{"role": role, "content": digits(number)} for role in ("user", "assistant")]
        rejected = {"rejected_response": digits(number + 1)} if method == "dpo" else {}
        return {"messages": turns[:1] if method == "grpo" else turns, **rejected}

    return as_lines(map(row, range(count)))


def _groups(random: Random) -> Settings:
    group = random.choice((2, 3))
    sizes = {"per_device_train_batch_size": group * random.randint(1, 2), "per_device_eval_batch_size": group}
    fixed = {"num_generations": group, "reward_funcs": "format", "max_completion_length": 2, "num_train_epochs": 1}
    return sizes | fixed | some(random, 0.3, num_iterations=(2,))


def draw(random: Random) -> Launch:
    resumes = random.random() < launches.RESUMING_SHARE
    processes = 1 if resumes else random.choice((1, 2, 2, 3))
    method = "sft" if resumes else random.choice(("sft", "sft", "sft", "dpo", "grpo"))
    names = ["first.jsonl", "second.jsonl"][: 1 if method == "grpo" else random.randint(1, 2)]
    files = {name: _rows(method, random.randint(22, 30 if method == "grpo" else 50)) for name in names}
    datasets = [name + random.choice(("", "", "#21", "#33")) for name in names]
    settings = _FIXED | {"dataset": datasets} | launches.batch_and_length(random)
    settings |= some(random, 0.45, split_dataset_ratio=(0.1, 0.2), tuner_type=("lora", "full"))
    settings |= {} if method == "sft" else {"rlhf_type": method}
    settings |= _groups(random) if method == "grpo" else {}
    if resumes:
        settings |= {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "num_train_epochs": 2}
    elif random.random() < launches.HAZARD_SHARE:
        settings |= random.choice(_GROUP_HAZARDS if method == "grpo" else _HAZARDS)
    settings |= {"ddp_backend": "gloo"} if processes > 1 else {}
    command = ["swift", "sft" if method == "sft" else "rlhf"]
    environment = {"NPROC_PER_NODE": str(processes)} if processes > 1 else {}
    earlier = [*command, *as_flags(settings | launches.CHECKPOINT)] if resumes else None
    settings |= {"resume_from_checkpoint": "out/checkpoint-2"} if resumes else {}
    return Launch([*command, *as_flags(settings)], environment, files, earlier)


SUITES = {
    "ms-swift": Suite(
        ("ms-swift==4.6.0", "transformers==5.19.0", "trl==0.29.1", "msgspec"),
        (
            "swift.pipelines:rlhf_main",
            "swift.rlhf_trainers:GRPOTrainer",
            "swift.rlhf_trainers:DPOTrainer",
            "swift.trainers:Seq2SeqTrainer",
            "matplotlib.pyplot",
        ),
        draw,
    )
}
