"""The releases come from `_reject_removed_config_keys` in DeepSpeed's runtime/config.py."""

import json

import pytest

LAUNCH = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 4 --deepspeed ds.json\n"
AMP = {"amp": {"enabled": False}, "zero_optimization": {"stage": 2}}
MICS = {"zero_optimization": {"stage": 3, "mics_shard_size": 2}}


@pytest.mark.parametrize(
    ("config", "release", "severities"),
    [
        (AMP, "0.19.7", []),
        (AMP, "0.19.8", ["error"]),
        (AMP, None, ["warning"]),
        (MICS, "0.19.6", []),
        (MICS, "0.19.7", ["error"]),
    ],
)
def test_a_removed_key_is_refused_from_its_release_on(analyze, config, release, severities):
    pin = ("--with", f"deepspeed=={release}") if release else ()
    files = {"ds.json": json.dumps(config | {"train_micro_batch_size_per_gpu": "auto"})}
    report = analyze(LAUNCH, *pin, files=files)
    assert [one["severity"] for one in report["findings"] if one["rule"] == "unknown-setting"] == severities
