"""The logs are composed, in the wording of verl's source."""

import pprint

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.frameworks.verl.dump import read_dump
from analyzer.logs.model import Hit, Line
from analyzer.source import Span

START = "dataset len: 7473\ndataset len: 1319\nSize of train dataloader: 14, Size of val dataloader: 1\n"
START += "Total training steps: 28\n"


def from_ray(text):
    return "".join(f"\x1b[36m(TaskRunner pid=7)\x1b[0m {line}\n" for line in text.splitlines())


def record(step):
    return f"step:{step} - global_seqlen/min:1200 - actor/pg_loss:0.01 - timing_s/step:61.5\n"


names = st.text("abn_", min_size=1, max_size=24)
scalars = st.one_of(st.integers(-1, 10**6), st.booleans(), st.none())
others = st.lists(st.sampled_from(["model", "a {b}: c", "it's"]), max_size=9)
configs = st.recursive(scalars | others, lambda inner: st.dictionaries(names, inner, max_size=5), max_leaves=30)


def numbers(config, prefix):
    if isinstance(config, dict):
        return {key: leaf for name, item in config.items() for key, leaf in numbers(item, f"{prefix}.{name}").items()}
    return {} if isinstance(config, list) else {prefix: config}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(configs, configs)
def test_a_dump_gives_every_number_under_its_key(actor, trainer):
    config = {"actor_rollout_ref": {"actor": actor}, "trainer": {"x": trainer}}
    first, *rest = (Line(text, Span("log", 1, 1, 1, 1, text)) for text in pprint.pformat(config).splitlines())
    read = read_dump(Hit(first.text, first.span, {}, 0, rest))
    expected = numbers(actor, "actor_rollout_ref.actor") | numbers(trainer, "trainer.x")
    assert {key: value.data for key, value in read.items()} == expected


def test_records_give_the_last_step_without_a_bar(ppo):
    report = ppo(log=from_ray(START + "step:0 - val-core/x:0.4\n" + record(1) + record(2)))
    assert (report.run["verdict"], report.observed["last_step"], report.observed["train_rows"]) == (
        "consistent",
        2,
        7473,
    )


def test_the_latest_attempt_is_judged(ppo):
    earlier = START.replace("28", "420") + record(1) + record(9)
    report = ppo(log=from_ray(earlier + START + record(1)))
    assert (report.run["verdict"], report.observed["last_step"]) == ("consistent", 1)


def test_an_excerpt_may_begin_at_the_validation_set(ppo):
    report = ppo(log=from_ray(START.partition("\n")[2]))
    assert not report.rules("error", "warning")
    assert report.run["implied"]["train_rows"]["min"] == 14 * 512


def test_filtered_rows_are_explained(ppo):
    sizes = "dataset len: 9000\nfilter dataset len: 7473\ndataset len: 500\nfilter dataset len: 480\n"
    report = ppo("data.filter_overlong_prompts=True", log=from_ray(sizes + START.split("\n", 2)[2]))
    assert report.run["verdict"] == "consistent"
    assert report.says("1527 of 9000")


def test_other_epochs_are_a_mismatch(ppo):
    report = ppo(log=from_ray(START.replace("28", "210")))
    assert report.rules("error") == ["log-disagrees"]
    assert report.says("trainer.total_epochs")
    assert report.says("15")


def test_a_dump_stands_in_for_an_unknown_variable(ppo):
    dump = " 'trainer': {'n_gpus_per_node': 8,\n             'nnodes': 4}}\n"
    assert ppo("trainer.nnodes=$NODES", log=from_ray(dump + START)).plan["world_size"] == 32


def test_a_log_that_got_past_hydra_clears_the_keys(ppo):
    report = ppo("trainer.total_epoch=1", release="0.5.0", log=from_ray(START))
    assert not report.rules("error", "warning")


def test_hydras_error_settles_a_key_that_no_release_has(ppo):
    report = ppo("algorithm.my_own_penalty=1", log="Could not override 'algorithm.my_own_penalty'.\n")
    assert (report.run["verdict"], len(report.rules("error"))) == ("fails", 1)


def test_a_log_alone_gives_its_plan_from_the_dump(analyze):
    actor = {"ppo_mini_batch_size": 128, "ppo_epochs": 1, "use_dynamic_bsz": True, "clip_ratio_of_some_length": 0.2}
    config = {
        "actor_rollout_ref": {"actor": actor, "rollout": {"n": 4}},
        "data": {"train_batch_size": 512},
        "trainer": {"n_gpus_per_node": 8, "nnodes": 1, "total_epochs": 2, "total_training_steps": None},
    }
    report = analyze(None, log=from_ray(pprint.pformat(config) + "\n" + START + record(1)))
    assert report.run["framework"] == "verl"
    assert [report.plan[name] for name in ("samples_per_step", "updates_per_step", "total_steps")] == [2048, 4, 28]
    assert not report.rules("error", "warning")


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("normalized ppo_mini_batch_size 128 should be divisible by ppo_micro_batch_size_per_gpu 80", "80 → 64"),
        ("rollout world_size: 1 is not divisible by infer_tp: 2", "2 → 1"),
    ],
)
def test_a_traceback_alone_gets_values_that_work(analyze, error, advice):
    frame = '  File "/srv/verl/verl/workers/fsdp_workers.py", line 165, in __init__\n    assert fits\n'
    report = analyze(None, log=f"Traceback (most recent call last):\n{frame}AssertionError: {error}\n")
    assert report.run["verdict"] == "fails"
    assert report.says(advice)


def test_an_sft_bar_counts_one_epoch(analyze):
    script = "torchrun --nproc_per_node=8 -m verl.trainer.fsdp_sft_trainer\n"
    log = "Epoch 3/4:  13%|█▎        | 5/39 [00:31<03:34,  6.30s/it]\n"
    report = analyze(script, "--dataset-size", "10000", log=log)
    assert (report.run["verdict"], report.observed["last_step"]) == ("consistent", 83)
