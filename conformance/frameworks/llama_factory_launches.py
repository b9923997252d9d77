"""`llamafactory-cli train`, with caps, splits, resized datasets and resumes."""

from __future__ import annotations

import json
from random import Random

from conformance.frameworks import launches
from conformance.frameworks.launches import Launch, Settings, Suite, as_lines, digits, some, spelt

_FIXED: Settings = {
    "model_name_or_path": "../model",
    "template": "default",
    "do_train": True,
    "output_dir": "out",
    "report_to": "none",
    "use_cpu": True,
}
_STREAMED: Settings = {"streaming": True, "max_steps": 3, "buffer_size": 4}
_HAZARDS: tuple[Settings, ...] = (
    {"finetuning_type": "full", "use_dora": True},
    {"finetuning_type": "freeze", "use_rslora": True},
    {"finetuning_type": "lora", "use_galore": True},
    {"finetuning_type": "full", "quantization_bit": 4},
    {"finetuning_type": "qlora"},
    {"mask_history": True, "train_on_prompt": True},
    {"eval_strategy": "epoch"},
    {"eval_strategy": "epoch", "val_size": 0.2},
    {"eval_dataset": "first", "val_size": 0.2},
    {"stage": "ppo"},
    {"infer_backend": "vllm"},
    {"dataloader_prefetch_factor": 2},
    {"lr_scheduler_type": "reduce_lr_on_plateau"},
    {"gradient_acumulation_steps": 2},
    _STREAMED,
    _STREAMED | {"max_samples": 10},
)


def _data(random: Random, stage: object) -> dict[str, str]:
    answers = ("chosen", "rejected") if stage in ("dpo", "rm") else ("output",)
    files, index = {}, {}
    for name in ("first", "second"):
        rows = (
            {"instruction": digits(row), "input": ""} | {key: digits(row + i) for i, key in enumerate(answers)}
            for row in range(random.randint(25, 50))
        )
        files[f"data/{name}.jsonl"] = as_lines(rows)
        index[name] = {"file_name": f"{name}.jsonl"} | some(random, 0.2, num_samples=(24, 55))
        if len(answers) == 2:
            index[name] |= {"ranking": True, "columns": dict(zip(answers, answers, strict=True))}
    return files | {"data/dataset_info.json": json.dumps(index)}


def draw(random: Random) -> Launch:
    resumes = random.random() < launches.RESUMING_SHARE
    processes = 1 if resumes else random.choice((1, 2, 2, 3))
    settings = _FIXED | launches.batch_and_length(random) | {"dataset": random.choice(("first", "first,second"))}
    if resumes:
        settings |= {"per_device_train_batch_size": 2, "num_train_epochs": 2}
    if not resumes and random.random() < launches.HAZARD_SHARE:
        settings |= random.choice(_HAZARDS)
    else:
        settings |= some(random, 0.5, stage=("sft", "dpo", "rm"), finetuning_type=("lora", "full"))
        settings |= some(random, 0.45, max_samples=(21, 30, 1000), val_size=(0.1, 0.25, 3))
    if resumes and settings.get("stage") == "rm":
        # 0.9.5 cannot load the checkpoint of a reward model's adapter.
        settings["finetuning_type"] = "full"
    if (settings.get("stage"), settings.get("finetuning_type")) == ("rm", "full"):
        # Otherwise DDP fails in the first backward pass, which `analyze` can only warn of.
        settings["disable_gradient_checkpointing"] = True
    overrides = {key: settings.pop(key) for key in list(settings) if key not in _FIXED and random.random() < 0.15}
    files = _data(random, (settings | overrides).get("stage"))
    files["train.yaml"] = "".join(f"{key}: {spelt(value)}\n" for key, value in settings.items())
    words = ["llamafactory-cli", "train", "train.yaml", *_dot_list(overrides)]
    environment = {"FORCE_TORCHRUN": "1", "NPROC_PER_NODE": str(processes)}
    # It resumes by itself from a checkpoint in output_dir.
    return Launch(words, environment, files, [*words, *_dot_list(launches.CHECKPOINT)] if resumes else None)


def _dot_list(settings: Settings) -> list[str]:
    return [f"{key}={spelt(value)}" for key, value in settings.items()]


SUITES = {
    "llama-factory": Suite(
        ("llamafactory==0.9.5", "transformers==5.6.0"),
        ("llamafactory.train.tuner", "datasets.packaged_modules.json.json"),
        draw,
    )
}
