"""Expected values are sums done on paper, or come from the plain loops of Megatron-LM's `update_train_iters`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.frameworks.megatron.stages import RAMP, consumed_in, phases, stages_of
from analyzer.settings.store import Settings
from analyzer.values import Value

OLD, NEW = ("--with", "megatron-core==0.12.0"), ("--with", "megatron-core==0.19.0")
RUN = "--global-batch-size 64 --train-iters 100"
RAMPED = "--global-batch-size 256 --train-samples 100000 --rampup-batch-size"
LAYOUT = "using world size: 8, data-parallel size: 8, context-parallel size: 1\n"


def launch(flags, processes=8):
    return f"torchrun --nproc_per_node {processes} pretrain_gpt.py --micro-batch-size 2 {flags}\n"


def iteration(step, total, consumed, batch):
    return (
        f" [2025-06-02 09:16:07.123456] iteration {step:8}/{total:8} | consumed samples: {consumed:12} | "
        f"elapsed time per iteration (ms): 500.0 | global batch size: {batch:5} | lm loss: 7.2E+00 |\n"
    )


@pytest.mark.parametrize(
    ("flags", "groups", "passes"),
    [
        ("", 8, 4),
        ("--tensor-model-parallel-size 2 --pipeline-model-parallel-size 2", 2, 16),
        ("--context-parallel-size 4", 2, 16),
        ("--expert-model-parallel-size 4 --sequence-parallel", 8, 4),
    ],
)
def test_parallel_sizes_change_the_accumulation_and_not_the_steps(analyze, flags, groups, passes):
    report = analyze(launch(f"{RUN} {flags}"))
    assert report.plan("data_parallel_size", "grad_accumulation_steps", "total_steps") == [groups, passes, 100]
    assert not report["findings"]


@pytest.mark.parametrize(
    ("flags", "options", "batch", "total"),
    [
        ("--train-samples 1000", (), 16, 62),
        (f"{RAMPED} 64 64 6000", OLD, 256, 425),
        (f"{RAMPED} 64 64 6000", NEW, 256, 390),
        ("--global-batch-size 100 --train-samples 1000 --decrease-batch-size-if-needed", OLD, 96, 10),
        # 1000 samples take 63 steps of 16, and the 992 that are left 31 of 32.
        ("--seq-length 1000 --train-samples 2000 --step-batch-size-schedule '0:16 1M:32'", (), 32, 94),
    ],
)
def test_iterations_from_samples(analyze, flags, options, batch, total):
    report = analyze(launch(flags), *options)
    assert report.plan("samples_per_step", "total_steps") == [batch, total]
    assert not report.rules("error")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 30), st.integers(1, 5000))
def test_ramp_is_that_of_stepping_through_it(first, increment, count, samples):
    steps = consumed = 0
    while consumed <= samples:
        consumed += first + increment * int(consumed / (samples / count))
        steps += 1
    ramp = Value([Value(part) for part in (first, increment, samples)], key=RAMP)
    made = phases(stages_of(ramp, Settings({"global_batch_size": Value(first + increment * count)})), samples + 1)
    assert (sum(phase.steps for phase in made), consumed_in(made)) == (steps, consumed)


@pytest.mark.parametrize(
    ("flags", "options", "rule"),
    [
        (f"{RUN} --tensor-model-parallel-size 3", (), "batch-not-divisible"),
        ("--global-batch-size 100 --train-iters 9", (), "batch-not-divisible"),
        ("--global-batch-size 100 --train-iters 9 --decrease-batch-size-if-needed", NEW, "batch-not-divisible"),
        (f"{RUN} --num-layers 30 --pipeline-model-parallel-size 4", (), "batch-not-divisible"),
        (f"{RUN} --num-attention-heads 12 --tensor-model-parallel-size 8", (), "batch-not-divisible"),
        (
            f"{RUN} --group-query-attention --num-query-groups 2 --tensor-model-parallel-size 4",
            OLD,
            "batch-not-divisible",
        ),
        (f"{RUN} --seq-length 1004 --context-parallel-size 4", (), "batch-not-divisible"),
        (f"{RUN} --expert-model-parallel-size 16", (), "batch-not-divisible"),
        (f"{RAMPED} 16 24 6000", OLD, "batch-not-divisible"),
        (f"{RAMPED} 64 80 6000", OLD, "settings-conflict"),
        (f"{RAMPED} 256 16 6000", OLD, "settings-conflict"),
        (f"{RUN} --rampup-batch-size 16 16 1000", OLD, "settings-conflict"),
        (f"{RUN} --step-batch-size-schedule 0:16", NEW, "settings-conflict"),
        (f"{RUN} --train-samples 6400", (), "settings-conflict"),
        (f"{RUN} --lr-warmup-samples 64", (), "settings-conflict"),
        ("--train-samples 6400 --lr-decay-iters 50", (), "settings-conflict"),
        (f"{RUN} --lr-warmup-iters 5 --lr-warmup-fraction 0.1", (), "settings-conflict"),
        (f"{RUN} --seq-length 4096 --max-position-embeddings 2048", (), "settings-conflict"),
        (f"{RUN} --batch-size 4", (), "unknown-setting"),
        (f"{RUN} --save out", NEW, "missing-setting"),
        ("--global-batch-size 64", (), "missing-setting"),
        ("--train-samples 1e6", (), "invalid-value"),
        (f"{RUN} --lr-warmup-iters 50 --lr-decay-iters 50", (), "warmup-outlasts-run"),
    ],
)
def test_launches_that_stop(analyze, flags, options, rule):
    assert analyze(launch(flags), *options).rules("error") == [rule]


@pytest.mark.parametrize(
    "flags",
    [
        f"{RUN} --num-layers 30 --pipeline-model-parallel-size 4 --decoder-last-pipeline-num-layers 6",
        f"{RUN} --num-layers 31 --pipeline-model-parallel-size 4 --account-for-loss-in-pipeline-split",
        f"{RUN} --group-query-attention --num-query-groups 2 --tensor-model-parallel-size 4",
        f"{RUN} --tensor-model-parallel-size 16",
        "--global-batch-size 100 --train-iters 9 --bf16 $PARALLEL_FLAGS",
        "--global-batch-size 64 --deepspeed --train-tokens 1000000 --batch-size 4",
        f"{RAMPED} 8 8 6000 --load out --deepspeed",
    ],
)
def test_no_error_where_the_launch_may_start(analyze, flags):
    report = analyze(launch(flags))
    assert (report.run["framework"], report.rules("error")) == ("megatron", [])


def test_old_releases_cut_the_parallel_sizes_down(analyze):
    log = "using world size: 8, data-parallel size: 1,\n  tensor_model_parallel_size ...................... 8\n"
    report = analyze(launch(f"{RUN} --tensor-model-parallel-size 16"), "--with", "megatron-core==0.8.0", log=log)
    assert (report.run["verdict"], report.rules()) == ("consistent", ["setting-has-no-effect"])


@pytest.mark.parametrize(
    ("flags", "rule"),
    [
        (f"{RAMPED} 64 64 6000", "setting-has-no-effect"),
        (f"{RUN} --lr-warmup-iters 10 --lr-decay-iters 90", "surprising-count"),
        (f"{RUN} --lr-warmup-iters 200 --lr-decay-iters 900", "warmup-outlasts-run"),
        (f"{RUN} --exit-interval 40", "run-ends-short"),
    ],
)
def test_remarks(analyze, flags, rule):
    report = analyze(launch(flags))
    assert (report.rules(), report.rules("error")) == ([rule], [])


@pytest.mark.parametrize(
    "command",
    [
        "tools/run_text_generation_server.py --micro-batch-size 1 --tensor-model-parallel-size 3",
        "train.py --micro-batch-size 1 --global-batch-size 3 --max-position-embeddings 8 --rollout-batch-size 8",
        "train.py --micro-batch-size 1 --global-batch-size 3",
    ],
)
def test_other_programs_with_these_flags(analyze, command):
    assert analyze(f"torchrun --nproc_per_node 2 {command}").run["framework"] is None


def test_each_of_sruns_tasks_is_a_rank(analyze):
    script = f"#SBATCH --nodes=2\n#SBATCH --ntasks-per-node=8\nsrun python pretrain_gpt.py --micro-batch-size 2 {RUN}"
    assert analyze(script).plan("world_size", "grad_accumulation_steps") == [16, 2]


def test_log_alone(analyze):
    report = analyze(None, log=LAYOUT + iteration(20, 100, 1280, 64))
    assert report.run["framework"] == "megatron"
    assert [report.observed(name) for name in ("world_size", "last_step", "samples_seen")] == [8, 20, 1280]


def test_first_nodes_log_has_no_iterations(analyze):
    report = analyze(launch(RUN), log=LAYOUT + "  train_iters ..................................... 100\n")
    assert (report.run["verdict"], report.observed("total_steps")) == ("consistent", 100)


def test_log_of_another_batch(analyze):
    assert analyze(launch(RUN), log=iteration(20, 100, 640, 32)).rules("error") == ["log-disagrees"]


def test_resume_with_another_batch_is_no_mismatch(analyze):
    report = analyze(launch(f"{RUN} --load out"), log=iteration(60, 100, 50 * 32 + 10 * 64, 64))
    assert (report.run["verdict"], report.rules()) == ("consistent", ["surprising-count"])


def test_log_tells_whether_the_ramp_was_ignored(analyze):
    report = analyze(launch(f"{RAMPED} 64 64 6000"), log=iteration(10, 390, 2560, 256))
    assert (report.run["verdict"], report.rules()) == ("consistent", ["setting-has-no-effect"])


def test_more_nodes_change_only_the_accumulation(analyze):
    report = analyze(launch(RUN), "--set", "nodes=2")
    assert report.plan("world_size", "grad_accumulation_steps", "total_steps") == [16, 2, 100]


def test_traceback_alone_gets_values_that_work(analyze):
    error = "global batch size (100) is not divisible by micro batch size (2) times data parallel size (4)"
    report = analyze(None, log=f"Traceback (most recent call last):\nAssertionError: {error}\n")
    (finding,) = report["findings"]
    assert report.run["verdict"] == "fails"
    assert "96 or 104" in finding["help"][0]


def test_log_alone_of_a_rounded_batch(analyze):
    dump = {"micro_batch_size": 2, "global_batch_size": 100, "decrease_batch_size_if_needed": True, RAMP: None}
    dump |= {f"{kind}_parallel_size": 1 for kind in ("tensor_model", "pipeline_model", "context")}
    log = LAYOUT + "".join(f"  {key} {'.' * (48 - len(key))} {value}\n" for key, value in dump.items())
    report = analyze(None, log=log + iteration(10, 100, 960, 96))
    assert (report.plan("samples_per_step"), report.rules("error")) == (96, [])


def test_a_copy_of_the_old_layout_still_ramps_up(analyze):
    report = analyze(launch(f"{RAMPED} 64 64 6000"), files={"megatron/arguments.py": ""})
    assert (report.plan("total_steps"), report.rules("warning")) == (425, [])


def test_a_copy_names_its_release(analyze):
    files = {"megatron/core/package_info.py": "MAJOR = 0\nMINOR = 12\nPATCH = 0\n"}
    assert analyze(launch(f"{RAMPED} 64 64 6000"), files=files).plan("total_steps") == 425


def test_a_fork_with_an_entry_script_of_its_own_gets_warnings(analyze):
    script = launch(f"{RUN} --num-layers 30 --pipeline-model-parallel-size 4").replace("_gpt", "_mine")
    assert analyze(script).rules("error") == ["batch-not-divisible"]
    report = analyze(script, files={"megatron/arguments.py": ""})
    assert (report.rules("error"), report.rules("warning")) == ([], ["batch-not-divisible"])


def test_the_old_name_of_the_tensor_parallel_size_divides_the_processes(analyze):
    script = "torchrun --nproc_per_node 8 pretrain_gpt.py --model-parallel-size 4 --train-iters 10 --deepspeed"
    assert analyze(script).plan("data_parallel_size") == 2


MODEL = "--num-layers 24 --num-attention-heads 16 --max-position-embeddings 2048"
WHOLE = f"{RUN} {MODEL} --seq-length 2048"


@pytest.mark.parametrize(
    ("flags", "rule"),
    [
        (f"{RUN} {MODEL}", "missing-setting"),
        (f"{WHOLE} --encoder-seq-length 512", "settings-conflict"),
        (f"{WHOLE} --fp16 --bf16", "settings-conflict"),
        (f"{WHOLE} --lr 1e-5 --min-lr 1e-4", "settings-conflict"),
        (f"{WHOLE} --recompute-granularity full", "missing-setting"),
        (f"{WHOLE} --overlap-grad-reduce --overlap-param-gather", "settings-conflict"),
        (f"{WHOLE} --pipeline-model-parallel-size 4 --decoder-last-pipeline-num-layers 4", "batch-not-divisible"),
        (f"{WHOLE} --hidden-size 1000", "batch-not-divisible"),
        (f"{WHOLE} --num-experts 6 --expert-model-parallel-size 4", "batch-not-divisible"),
        (f"{WHOLE} --group-query-attention --num-query-groups 6", "batch-not-divisible"),
        (f"{WHOLE} --pipeline-model-parallel-size 4 --num-layers-per-virtual-pipeline-stage 4", "batch-not-divisible"),
    ],
)
def test_what_every_release_refuses(analyze, flags, rule):
    assert analyze(launch(flags)).rules("error") == [rule]


def test_a_head_with_a_width_of_its_own_need_not_divide_the_hidden_size(analyze):
    assert not analyze(launch(f"{WHOLE} --hidden-size 1000 --kv-channels 64"))["findings"]


@pytest.mark.parametrize("flags", ["--seq-length 4096 --position-embedding-type rope", "--seq-length 2048 --save out"])
def test_checks_that_the_newest_release_has_dropped(analyze, flags):
    script = launch(f"{RUN} {MODEL} {flags}")
    assert analyze(script, *NEW).rules("error")
    assert not analyze(script, "--with", "megatron-core==0.21.0")["findings"]
    assert not analyze(script).rules("error")


@pytest.mark.parametrize(("source", "errors"), [("assert not args.bf16\n", ["settings-conflict"]), ("pass\n", [])])
def test_a_copy_makes_only_the_checks_that_its_source_has(analyze, source, errors):
    assert analyze(launch(f"{WHOLE} --fp16 --bf16"), files={"megatron/arguments.py": source}).rules("error") == errors


def test_another_project_that_borrows_the_flags_has_no_typos(analyze):
    flags = "--micro-batch-size 2 --tensor-model-parallel-size 1 --num-attention-head 20"
    assert "unknown-setting" not in analyze(f"python train_esm.py {flags}").rules()


def test_a_fork_that_spells_the_flags_with_underscores(analyze):
    flags = "--micro_batch_size 2 --global_batch_size 16 --train_iters 9 --max_position_embeddings 512"
    assert analyze(f"torchrun --nproc_per_node 2 pretrain_t5.py {flags}").plan("grad_accumulation_steps") == 4


@pytest.mark.parametrize(
    ("program", "more", "is_said"),
    [
        ("pretrain_gpt.py", "", True),
        ("train.py", "", False),
        ("pretrain_gpt.py", "--custom-pipeline-recompute 2", False),
    ],
)
def test_a_setting_that_is_left_out_may_come_from_elsewhere_in_a_fork(analyze, program, more, is_said):
    flags = "--micro-batch-size 2 --train-iters 9 --recompute-granularity full --recompute-method block"
    report = analyze(f"torchrun {program} {flags} {more}")
    assert any("--recompute-num-layers" in one["message"] for one in report["findings"]) == is_said


def test_a_downstream_task_is_fine_tuned_in_epochs(analyze):
    task = "torchrun --nproc_per_node 8 tasks/main.py --task MNLI --tensor-model-parallel-size 2 --micro-batch-size 8"
    report = analyze(f"{task} --epochs 5")
    assert (report.plan("samples_per_step", "total_steps"), report.rules("error")) == ([32, None], [])
    assert analyze(task).run["framework"] is None


@pytest.mark.parametrize(("more", "is_typo"), [("--zero-stage 1", True), ("--wandb_group first", False)])
def test_a_fork_that_adds_flags_with_underscores_may_spell_stock_ones_so(analyze, more, is_typo):
    report = analyze(launch(f"{RUN} --wandb_project mine {more}"))
    assert any("--wandb_project" in one["message"] for one in report["findings"]) is is_typo


@pytest.mark.parametrize(
    ("nodes", "parallel", "severity"),
    [("1", 16, "error"), ("${NNODES:-1}", 16, "warning"), ("${NNODES:-1}", 3, "error")],
)
def test_too_few_gpus_are_no_error_where_the_cluster_may_give_more_nodes(analyze, nodes, parallel, severity):
    script = launch(f"{RUN} --pipeline-model-parallel-size {parallel}", f"8 --nnodes {nodes} --node_rank $RANK")
    assert analyze(script, *NEW).finding("batch-not-divisible")["severity"] == severity
