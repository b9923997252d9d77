import pytest

OLD_LOG = "Total steps: 114\nCheckpoint steps: 28\n"
NEW_LOG = "Training steps:  total_steps=117,  steps_per_epoch=39,  steps_per_checkpoint=30\n"
STEP = "Rank 0 node whole iteration takes 2.00s\n"


def script(flags="--total-steps 100", ranks=(0, 1, 2, 3), host="127.0.0.1"):
    common = f"--world-size 4 --pipeline-group-size 2 --data-group-size 2 --dist-url tcp://{host}:7000 {flags}"
    return "".join(f"python dist_clm_train.py {common} --rank {rank} &\n" for rank in ranks) + "wait\n"


@pytest.mark.parametrize(("log", "total", "interval"), [(None, 117, 30), (NEW_LOG, 117, 30), (OLD_LOG, 114, 28)])
def test_the_logs_wording_decides_the_rounding(analyze, log, total, interval):
    report = analyze(script("--nepochs 3 --num-checkpoints 4 --seq-length 2048"), "--dataset-tokens", 5000000, log=log)
    assert report.plan("total_steps", "steps_per_checkpoint") == [total, interval]
    assert not report.rules("error")


def test_accumulation_changes_updates_and_not_steps(analyze):
    report = analyze(script("--total-steps 100 --gradient-accumulate-step 4"))
    assert report.plan("total_steps", "samples_per_step", "updates_per_step") == [100, 64, 0.25]


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (script(""), "missing-setting"),
        (script("--nepochs 0"), "invalid-value"),
        (script("--total-steps 1e3"), "invalid-value"),
        (script("--total_steps 100"), "unknown-setting"),
        (script("--total-steps 100 --micro-batch-size 5"), "batch-not-divisible"),
        (script(ranks=(0, 1, 3)), "rank-never-started"),
        (script(ranks=(0, 1, "1 --cuda-id 2", 3)), "rank-never-started"),
        (script(ranks=(1, 2, 3, 4)), "rank-never-started"),
        (script().replace("--rank 1 &", "--rank 1"), "rank-never-started"),
    ],
)
def test_what_stops_a_launch(analyze, text, rule):
    assert analyze(text).rules("error") == [rule]


@pytest.mark.parametrize(
    "text",
    [
        script(ranks=(0, 1), host="10.0.0.1"),
        script(ranks=("$1",)),
        script(ranks=("0 --train-log-backend wandb", 1, 2, 3)),
    ],
)
def test_ranks_that_may_all_start(analyze, text):
    assert not analyze(text)["findings"]


def test_a_log_alone_counts_on_from_a_checkpoint(analyze):
    report = analyze(None, log=NEW_LOG + STEP + "Saving checkpoint to out/checkpoint_60 ...\n" + STEP * 2)
    assert (report.run["framework"], report.observed("last_step")) == ("openchatkit", 62)


@pytest.mark.parametrize(
    ("flags", "verdict"),
    [
        ("--nepochs 3 --num-checkpoints 4", "unchecked"),
        ("--nepochs 5 --num-checkpoints 4", "mismatch"),
        ("--nepochs 3 --num-checkpoints 2", "mismatch"),
    ],
)
def test_the_logs_numbers_are_checked_without_the_tokens(analyze, flags, verdict):
    assert analyze(script(flags), log=NEW_LOG).run["verdict"] == verdict


def test_an_interval_beyond_the_total_is_cut_to_it(analyze):
    report = analyze(script("--nepochs 3 --checkpoint-steps 500"), log=NEW_LOG.replace("=30", "=117"))
    assert not report.rules("error")
    assert "only at the end" in report.finding("setting-has-no-effect")["message"]


def test_the_exit_without_s3_keys(analyze):
    report = analyze(script(), log="Error: AWS_ACCESS_KEY_ID is not set\n" * 4)
    assert (report.run["verdict"], report.rules("error")) == ("fails", ["missing-setting"])


def test_a_long_log_of_the_old_code_is_counted_whole(analyze):
    assert (
        analyze(None, log="Total steps: 9000\nCheckpoint steps: 8000\n" * 4 + STEP * 3000).observed("last_step") == 3000
    )


def test_a_silent_resume_is_pointed_out(analyze):
    log = "=======Number of micro-batches: 4.\n" + STEP * 5 + "Saving checkpoint to out/checkpoint_45 ...\n"
    assert "resumed at step 40" in analyze(script(), log=log).finding("surprising-count")["message"]


def test_weights_make_an_epoch_nominal(analyze):
    assert analyze(script("--nepochs 2 --task-name a:0.1,b:0.9")).rules() == ["surprising-count"]


@pytest.mark.parametrize(("layers", "rules"), [(12, ["settings-conflict"]), (16, []), (17, [])])
def test_stages_that_do_not_hold_the_model(analyze, layers, rules):
    text = script(f"--total-steps 100 --model-name m --num-layers {layers}")
    assert analyze(text, files={"m/config.json": '{"num_hidden_layers": 32}'}).rules("warning") == rules


def test_a_suggestion_names_the_flag_as_it_is_typed(analyze):
    report = analyze(script("--total-steps 100 --batch-size 30 --micro-batch-size 4"))
    assert "--micro-batch-size 4 → 5" in str(report.finding("batch-not-divisible"))
