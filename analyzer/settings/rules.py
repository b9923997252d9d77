"""The rules about settings that every framework and parser shares."""

from __future__ import annotations

from analyzer.findings import Example, Rule, Severity

TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 4"

SETTINGS_CONFLICT = Rule(
    "settings-conflict",
    Severity.ERROR,
    "Settings that the framework does not accept together",
    "Each setting is valid alone, but the framework checks them against each other and stops.",
    fires=Example(f"{TRAIN} --load_best_model_at_end --eval_strategy steps --eval_steps 40 --save_steps 100"),
    quiet=Example(f"{TRAIN} --load_best_model_at_end --eval_strategy steps --eval_steps 50 --save_steps 100"),
)
MISSING_SETTING = Rule(
    "missing-setting",
    Severity.ERROR,
    "A setting that this launch needs is absent",
    "The framework has no default for it, or another setting makes it necessary: streamed data has no length, so it "
    "needs a step limit.",
    fires=Example(f"{TRAIN} --streaming"),
    quiet=Example(f"{TRAIN} --streaming --max_steps 1000"),
)
INVALID_VALUE = Rule(
    "invalid-value",
    Severity.ERROR,
    "A value that does not parse, or is out of range",
    "Argument parsers are strict: `1e3` is no integer, and a flag whose variable is empty has no value. A batch size "
    "must be positive.",
    fires=Example(f"{TRAIN} --max_steps 1e3"),
    quiet=Example(f"{TRAIN} --max_steps 1000"),
)
UNKNOWN_SETTING = Rule(
    "unknown-setting",
    Severity.ERROR,
    "A flag or key that this release lacks",
    "It was removed, is newer than the installed release, or is misspelt. This is an error only where the whole set "
    "of settings is known or the log shows the refusal, since an entry script can define any flag.",
    fires=Example(f"{TRAIN} --evaluation_strategy no", "--with transformers==4.57.1"),
    quiet=Example(f"{TRAIN} --eval_strategy no", "--with transformers==4.57.1"),
)
SETTING_HAS_NO_EFFECT = Rule(
    "setting-has-no-effect",
    Severity.WARNING,
    "Another setting overrides or disables this one",
    "The launch starts, and one of its settings silently loses: a step limit beats the epochs, or a constant schedule "
    "ignores the warm-up.",
    fires=Example(f"{TRAIN} --num_train_epochs 5 --max_steps 40", "--dataset-size 1000"),
    quiet=Example(f"{TRAIN} --num_train_epochs 5", "--dataset-size 1000"),
)
