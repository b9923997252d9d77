"""A loop's log is read by the code that writes it."""

import pytest

LOOP = """
from tqdm import tqdm
loader = DataLoader(data, args.batch)
step = 0
for epoch in range(args.epochs):
    for i, batch in enumerate({batches}):
        model(batch).backward()
        if (i + 1) % args.accum == 0:
            optimizer.step()
            step += 1
        {line}
    for j, batch in enumerate({validation}):
        {other}
"""
ITER = 'print(f"Epoch [{epoch + 1}/{args.epochs}] Iter [{i + 1}/{len(loader)}]")'


def source(line="pass", batches="loader", validation="DataLoader(data, 100)", other="pass"):
    return LOOP.format(line=line, batches=batches, validation=validation, other=other)


def bar(label, done, total):
    return f"{label}100%|██████████| {done}/{total} [00:10<00:00,  2.00it/s]\n"


def test_a_line_that_counts_batches_is_not_taken_for_updates(loop):
    report = loop(source(ITER), "--accum 4", log="Epoch [2/3] Iter [50/125]\n")
    assert (report.run["verdict"], report.observed("last_step")) == ("consistent", 31 + 12)


def test_another_batch_size_is_found(loop):
    report = loop(source(ITER), "--batch 16", log="Epoch [2/3] Iter [50/125]\n")
    assert report.run["verdict"] == "mismatch"
    assert "to 8" in " ".join(report.finding("log-disagrees")["help"])


def test_the_rows_are_implied(loop):
    report = loop(source(ITER), rows=None, log="Epoch [2/3] Iter [50/125]\n")
    assert "993 to 1000 rows" in report.finding("log-implies")["message"]


def test_the_epochs_alone_do_not_vouch_for_the_batch(loop):
    line = 'print(f"epoch {epoch + 1}/{args.epochs} done")'
    verdicts = [loop(source(line), log=f"epoch 1/{total} done\n").run["verdict"] for total in (3, 5)]
    assert verdicts == ["unchecked", "mismatch"]


def test_a_line_that_evaluation_prints_too_is_left_alone(loop):
    other = 'print(f"Val Epoch [{epoch + 1}/{args.epochs}] Iter [{j + 1}/10]")'
    log = "Epoch [1/3] Iter [125/125]\nVal Epoch [1/3] Iter [10/10]\n"
    assert loop(source(ITER, other=other), log=log).run["verdict"] != "mismatch"


@pytest.mark.parametrize(("total", "verdict"), [(125, "consistent"), (63, "mismatch")])
def test_a_bar_is_told_by_its_label(loop, total, verdict):
    body = source(batches='tqdm(loader, desc=f"train {epoch}")', validation='tqdm(DataLoader(data, 100), desc="val")')
    assert loop(body, log=bar("train 0: ", total, total) + bar("val: ", 10, 10)).run["verdict"] == verdict


def test_two_bars_without_labels_cannot_disagree(loop):
    body = source(batches="tqdm(loader)", validation="tqdm(DataLoader(data, 100))")
    assert loop(body, log=bar("", 125, 125) + bar("", 10, 10)).run["verdict"] == "consistent"
    assert loop(body, log=bar("", 10, 10)).run["verdict"] == "unchecked"


def test_a_total_that_the_script_gets_wrong_is_not_the_runs_length(loop):
    body = source('print(f"step {step}/{args.epochs * len(loader)}")')
    report = loop(body, "--accum 5", log="step 75/375\n")
    assert (report.run["verdict"], report.plan("total_steps"), report.run["outcome"]) == ("consistent", 75, "finished")


def test_the_line_after_the_loop_ends_the_run(loop):
    body = source() + 'print(f"Training took {model.seconds} s")\n'
    assert [loop(body, log=log).run["outcome"] for log in ("Training took 5 s\n", "hello\n")] == [
        "finished",
        "incomplete",
    ]


def test_a_template_that_is_put_together_from_the_epoch_and_a_width(loop):
    template = "'Epoch: [{}]'.format(epoch) + ' [{0:' + str(len(str(len(loader)))) + 'd}/{1}]'"
    report = loop(source(f"print(({template}).format(i, len(loader)))"), log="Epoch: [1] [ 10/125]\n")
    assert (report.run["verdict"], report.observed("last_step")) == ("consistent", 125 + 11)
