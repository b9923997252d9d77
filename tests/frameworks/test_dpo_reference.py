import pytest

TRAIN = "CUDA_VISIBLE_DEVICES=0,1,2,3 python train.py model=pythia28 datasets=[hh] exp_name=x"
DPO = f"{TRAIN} loss=dpo loss.beta=0.1 trainer=FSDPTrainer batch_size=64"


def stats(*steps):
    line = "train stats after {0} examples: {{'counters/examples': {0}, 'counters/updates': {1}}}\n"
    return "".join(line.format(64 * step, step) for step in steps)


@pytest.mark.parametrize(
    ("limits", "total"),
    [("", 4), ("n_epochs=3", 12), ("n_examples=100", 2), ("n_examples=9000", 4), ("n_epochs=null n_examples=600", 9)],
)
def test_the_first_limit_ends_the_run(analyze, limits, total):
    assert analyze(f"{DPO} {limits}", "--dataset-size", 300).plan("total_steps") == total


def test_only_fsdp_uses_several_processes(analyze):
    assert analyze(TRAIN).plan("world_size", "micro_batch_size") == [1, 4]


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (f"{TRAIN} loss=dpo", "missing-setting"),
        (f"{TRAIN} loss.beta=0.1", "unknown-setting"),
        (DPO.replace("exp_name=x", ""), "missing-setting"),
        (DPO.replace("model=pythia28", ""), "missing-setting"),
        (DPO.replace("pythia28", "blank_model model.name_or_path=m"), "missing-setting"),
        (f"{DPO} n_epochs=null", "missing-setting"),
        (f"{DPO} eval_every=32", "settings-conflict"),
        (f"{DPO} gradient_accumulation_steps=32", "batch-not-divisible"),
    ],
)
def test_what_stops_a_launch(analyze, text, rule):
    assert analyze(text).rules("error") == [rule]


def test_a_copy_with_its_own_keys_gets_no_error(analyze):
    assert not analyze(f"{TRAIN} loss=dpo mode=train")["findings"]


def test_the_gpus_are_ruled_out(analyze):
    help = " ".join(analyze(DPO, "--dataset-size", 64, log=stats(1, 2, 3, 4)).finding("log-disagrees")["help"])
    assert "GPUs are not the cause" in help
    assert "at least 256 pairs" in help


def test_skipped_lines_are_steps(analyze):
    report = analyze(None, log=stats(1) + "skipping logging after 128 examples to avoid logging too frequently\n")
    assert (report.run["framework"], report.observed("last_step")) == ("dpo-reference", 2)
