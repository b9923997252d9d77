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
    assert not analyze(f"{TRAIN} loss=dpo mode=train trainer=FSDPTrainer")["findings"]


def test_the_gpus_are_ruled_out(analyze):
    help = " ".join(analyze(DPO, "--dataset-size", 64, log=stats(1, 2, 3, 4)).finding("log-disagrees")["help"])
    assert "GPUs are not the cause" in help
    assert "at least 256 pairs" in help


def test_skipped_lines_are_steps(analyze):
    report = analyze(None, log=stats(1) + "skipping logging after 128 examples to avoid logging too frequently\n")
    assert (report.run["framework"], report.observed("last_step")) == ("dpo-reference", 2)


def test_more_passes_than_pairs_fail_on_any_gpus(analyze):
    text = f"{DPO.partition(' ')[2]} gradient_accumulation_steps=128"
    assert analyze(text).rules("error") == ["batch-not-divisible"]


@pytest.mark.parametrize(
    ("python", "options", "rules"),
    [
        ("python3.12", (), ["invalid-value"]),
        ("python", ("--with", "python==3.11.4"), ["invalid-value"]),
        ("python3.10", (), []),
        ("python", (), []),
    ],
)
def test_newer_pythons_refuse_the_seed(analyze, python, options, rules):
    report = analyze(DPO.replace("python", python), *options)
    assert report.rules() == report.rules("error") == rules


@pytest.mark.parametrize("end", ["Finished generating 4 epochs on train split", "FINISHED 256 EXAMPLES on train split"])
def test_the_closing_line_gives_the_limit(analyze, end):
    assert analyze(f"{DPO} n_epochs=1 n_examples=null", log=stats(1, 2, 3, 4) + end).run["verdict"] == "mismatch"


@pytest.mark.parametrize(
    ("text", "words"),
    [(f"{DPO} +n_epoch=3", "never reads"), (DPO.replace("[hh]", "[hh,hh]"), "2 times"), (TRAIN, "one process")],
)
def test_what_passes_silently(analyze, text, words):
    (found,) = analyze(text)["findings"]
    assert words in found["message"]


def test_its_config_is_enough_to_recognise_it(analyze):
    config = "exp_name: null\nbatch_size: 8\nn_epochs: 1\nn_examples: null\nn_eval_model_samples: 16\n"
    report = analyze("python train.py exp_name=x", "--dataset-size", 80, files={"config/config.yaml": config})
    assert (report.run["framework"], report.plan("total_steps")) == ("dpo-reference", 10)


def test_a_copy_that_mended_the_seed_runs_on_any_python(analyze):
    files = {"preference_datasets.py": "with TemporarilySeededRandom(int(next(permutation_seeds))):\n    pass\n"}
    assert not analyze(DPO.replace("python", "python3.12"), files=files)["findings"]


@pytest.mark.parametrize(("epochs", "rules"), [(1, ["surprising-count"]), (4, [])])
def test_a_log_alone_is_held_to_its_own_epochs(analyze, epochs, rules):
    log = f"{stats(1, 2, 3, 4)}Finished generating {epochs} epochs on train split\n"
    assert analyze(None, "--dataset-size", 64, log=log).rules() == rules
