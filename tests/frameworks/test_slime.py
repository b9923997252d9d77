"""Expected values are sums done on paper from slime's arguments.py, dp_schedule.py and model.py. Logs are composed."""

import pytest

RUN = "--num-rollout 100 --rollout-batch-size 32 --n-samples-per-prompt 8"


def launch(flags, program="train.py"):
    return f"ray job submit -- python3 {program} --actor-num-nodes 2 --actor-num-gpus-per-node 4 {flags}\n"


@pytest.mark.parametrize(
    ("flags", "groups", "updates", "accumulation"),
    [
        ("--global-batch-size 256", 8, 1, 32),
        ("--global-batch-size 64 --tensor-model-parallel-size 2 --micro-batch-size 4", 4, 4, 4),
        ("--num-steps-per-rollout 2", 8, 2, 16),
        ("", 8, 32, 1),
        ("--global-batch-size 128 --use-dynamic-batch-size --max-tokens-per-gpu 9000", 8, 2, None),
    ],
)
def test_a_step_is_a_rollout(analyze, flags, groups, updates, accumulation):
    report = analyze(launch(f"{RUN} {flags}"))
    assert report.run["framework"] == "slime"
    assert report.plan("world_size", "samples_per_step", "total_steps") == [8, 256, 100]
    names = ("data_parallel_size", "updates_per_step", "grad_accumulation_steps")
    assert report.plan(*names) == [groups, updates, accumulation]
    assert not report["findings"]


def test_epochs_drop_the_last_partial_rollout(analyze):
    report = analyze(launch("--num-epoch 3 --rollout-batch-size 32 --global-batch-size 32"), "--dataset-size", "1000")
    assert report.plan("steps_per_epoch", "total_steps") == [31, 93]


@pytest.mark.parametrize(
    ("flags", "rule"),
    [
        ("--global-batch-size 512", "batch-not-divisible"),
        ("--global-batch-size 4", "batch-not-divisible"),
        ("--global-batch-size 256 --num-steps-per-rollout 2", "settings-conflict"),
        ("--global-batch-size 256 --tensor-model-parallel-size 3", "batch-not-divisible"),
        ("--global-batch-size 256 --lr-warmup-iters 100", "warmup-outlasts-run"),
        ("--use-dynamic-batch-size", "missing-setting"),
        ("--kl-coef 0.1 --kl-loss-coef 0.1", "settings-conflict"),
        ("--over-sampling-batch-size 16", "settings-conflict"),
        ("--recompute-granularity full", "missing-setting"),
    ],
)
def test_what_stops_a_launch(analyze, flags, rule):
    assert analyze(launch(f"{RUN} {flags}")).rules("error") == [rule]


def test_zero_coefficients_and_the_forced_optimizer_are_no_conflict(analyze):
    flags = "--kl-coef 0.00 --kl-loss-coef 0.1 --overlap-grad-reduce --overlap-param-gather"
    assert not analyze(launch(f"{RUN} {flags}"))["findings"]


@pytest.mark.parametrize(("release", "severity"), [("0.2.1", "error"), ("0.3.1", "warning")])
def test_a_remainder_was_refused_and_is_now_dropped(analyze, release, severity):
    report = analyze(launch(f"{RUN} --global-batch-size 96"), "--with", f"slime=={release}")
    assert report.rules(severity) == ["batch-not-divisible"]


def test_two_warmups_do_not_stop_it(analyze):
    report = analyze(launch(f"{RUN} --lr-warmup-iters 10 --lr-warmup-fraction 0.1"))
    assert report.rules() == report.rules("warning") == ["setting-has-no-effect"]


def test_asynchronous_training_cannot_be_colocated(analyze):
    assert analyze(launch(f"{RUN} --colocate", "train_async.py")).rules("error") == ["settings-conflict"]


def test_a_copy_that_has_dropped_a_check_does_not_make_it(analyze):
    script = launch(f"{RUN} --kl-coef 0.1 --kl-loss-coef 0.1 --use-dynamic-batch-size")
    source = 'assert args.max_tokens_per_gpu is not None, "max_tokens_per_gpu must be set"\n'
    assert analyze(script, files={"slime/utils/arguments.py": source}).rules() == ["missing-setting"]


def log(prompts):
    dumped = {"actor_num_gpus_per_node": 4, "num_rollout": 100, "rollout_batch_size": prompts}
    return "".join(f"  {key} {'.' * 20} {value}\n" for key, value in dumped.items()) + (
        "(MegatronTrainRayActor pid=7) [2026-01-05 10:00:00] train_metric_utils.py:44 - perf 11: "
        "{'perf/actor_train_time': 40.5, 'perf/step_time': 120.0}\n"
    )


@pytest.mark.parametrize(("prompts", "verdict"), [(32, "consistent"), (16, "mismatch")])
def test_the_log_is_compared_with_the_script(analyze, prompts, verdict):
    report = analyze(launch(RUN), log=log(prompts))
    assert (report.run["verdict"], report.observed("last_step")) == (verdict, 12)


def test_a_log_alone_is_not_taken_for_megatron(analyze):
    assert analyze(None, log="using world size: 8, data-parallel size: 8\n" + log(32)).run["framework"] == "slime"


def test_a_wrapper_adds_flags_that_are_not_seen(analyze):
    command = "python run.py --rollout-batch-size 4 --num-rollout 9 --save-interval 2 --num-gpus-per-node 4"
    report = analyze(command, files={"run.py": "import launcher\nlauncher.start()\n"})
    assert (report.rules("warning"), report.plan("world_size")) == ([], None)


@pytest.mark.parametrize(
    ("flags", "is_reported"),
    [
        ("--ref-micro-batch-size 1", True),
        ("--no-offload-train --lr-decay-style constant --sglang-mem-fraction-static 0.7", False),
        ("--first-own 1 --second-own 2 --third-own 3", False),
    ],
)
def test_a_flag_that_neither_the_copy_nor_megatron_declares(analyze, flags, is_reported):
    names = "actor-num-nodes actor-num-gpus-per-node num-rollout rollout-batch-size n-samples-per-prompt offload-train"
    parser = "def add(parser):\n" + "".join(f"    parser.add_argument('--{name}')\n" for name in names.split())
    report = analyze(launch(f"{RUN} {flags}"), files={"train.py": "import ray\n", "slime/utils/arguments.py": parser})
    assert ("unknown-setting" in report.rules("warning")) is is_reported
