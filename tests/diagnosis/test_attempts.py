"""Which errors and bars belong to the run that is judged. The logs are composed."""

import pytest

TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 4 --num_train_epochs 1"
BANNER = "***** Running training *****\n  Num examples = 128\n  Num Epochs = 1\n"
CAUGHT = 'Traceback (most recent call last):\n  File "reward.py", line 9, in score\nTypeError: no answer\n'
WHOLE_BAR = "\r  0%|    | 0/16 [00:00<?, ?it/s]\r100%|████| 16/16 [16:00<00:00, 60.00s/it]\n"
SUMMARY = "{'train_runtime': 960.0, 'train_steps_per_second': 0.017, 'epoch': 1.0}\n"


def record(step):
    return f"{{'loss': 1.{step}, 'learning_rate': 1e-05, 'epoch': 0.{step}}}\n"


@pytest.mark.parametrize(
    ("log", "errors"),
    [
        (CAUGHT + record(1) + CAUGHT + record(2) + CAUGHT, []),
        # Another rank's copy of the error may follow a buffered record.
        (record(1) + CAUGHT + record(2) + CAUGHT, ["run-crashed"]),
    ],
)
def test_an_error_that_steps_keep_following_is_caught(analyze, log, errors):
    assert analyze(TRAIN, log=log).rules("error") == errors


def test_an_error_between_the_banner_and_the_bar_starts_no_attempt(analyze):
    report = analyze(
        TRAIN, log=BANNER + CAUGHT + "\r  0%|    | 0/16 [00:00<?, ?it/s]\r  6%|  | 1/16 [01:00<15:00, 60s/it]"
    )
    assert (report.rules("error"), report.observed("train_rows")) == ([], 128)


def test_each_nodes_copy_of_the_bar_is_the_same_run(analyze):
    assert analyze(TRAIN, log=BANNER + WHOLE_BAR * 4).observed("train_rows") == 128


@pytest.mark.parametrize(
    ("after", "errors"),
    [("eval.py: error: the following arguments are required: --model\n", []), (CAUGHT, ["run-crashed"])],
)
def test_a_parsers_error_after_the_end_is_another_commands(analyze, after, errors):
    assert analyze(TRAIN, log=WHOLE_BAR + SUMMARY + after).rules("error") == errors


def test_the_bar_after_predictions_banner_is_no_training(analyze):
    log = "***** Running Prediction *****\n  Num examples = 921\n  0%|   | 2/921 [00:02<16:50,  1.10s/it]"
    assert analyze(TRAIN, log=log).observed("total_steps") is None


def test_the_banners_first_line_alone_does_not_mean_trainer(analyze):
    log = "***** Running training *****\nBeginning of Epoch 1/16\n" + CAUGHT
    assert analyze("deepspeed main.py", log=log).run["framework"] is None


@pytest.mark.parametrize(
    ("line", "quoted"),
    [
        ("[INFO] [launch.py:328:sigkill_handler] Main process received SIGINT, exiting", "SIGINT"),
        ("step 15 " * 30 + "slurmstepd: error: *** JOB 1 ON a CANCELLED AT 2025-03-13T16:52:03 ***", "CANCELLED"),
    ],
)
def test_a_stop_from_outside_is_quoted(analyze, line, quoted):
    assert quoted in analyze(TRAIN, log=record(1) + line).finding("run-stopped")["message"]


def test_a_bar_drawn_again_under_an_error_of_several_lines_is_no_new_attempt(analyze):
    bar = "  0%|          | 0/7 [00:00<?, ?it/s]\n"
    error = "Traceback (most recent call last):\nRuntimeError: a variable was marked ready twice\nParameter 3 is one\n"
    report = analyze("torchrun train.py --per_device_train_batch_size 4", log=bar + error + bar)
    assert "marked ready twice" in report.finding("run-crashed")["message"]
