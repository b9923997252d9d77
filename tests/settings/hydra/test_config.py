import pytest

from analyzer.errors import InputError
from analyzer.settings.hydra.arguments import only_reports
from analyzer.source import HOLE
from analyzer.values import Value

MAIN = {"main": "batch: 4\nlr: 1e-6\neval_batch: ${batch}\nname: ???\nspare: null\ndata: {files: [a], seed: 1}\n"}


def only_failure(config):
    (failure,) = config.failures
    return failure.finding


@pytest.mark.parametrize(
    ("word", "column", "advice"),
    [
        ("name=step=1000.ckpt", 10, "\"name='step=1000.ckpt'\""),
        ("data.files=~/x", 12, "data.files=$HOME/x"),
        (f"name={HOLE}/step=1", 12, "\"name='…/step=1'\""),
        ("batch=2 lr=3", 11, "several overrides"),
        ("batch=2data.seed=3", 17, "put a blank before it"),
        ("batch=2\r", 8, "Unix line ends"),
        ("name=a,b", 1, "name=[a,b]"),
        ("name=f(x)", 1, "\"name='f(x)'\""),
        ("name=[a/step=1,b]", 13, "\"name=['a/step=1','b']\""),
        ("--batch=2", 1, "batch=VALUE"),
        ("--config_name=main", 1, "--config-name"),
        ("bacth=2", 1, "`batch`"),
        ("seed=2", 1, "`data.seed`"),
        ("+batch=2", 1, "++batch"),
        ("~spare", 1, "remove"),
        ("name=${HOME}/x", 1, "double quotes"),
    ],
)
def test_a_refused_word_is_one_failure_at_its_column(read, word, column, advice):
    finding = only_failure(read(word, files=MAIN))
    assert finding.locations[0].span.column == column
    assert advice in finding.help[0]


@pytest.mark.parametrize("word", ["data.4seed=1", "data..seed=1", "data.=1", "dätä=1"])
def test_a_key_that_hydra_cannot_parse_is_one_failure(read, word):
    assert only_failure(read(word, files=MAIN)).locations[0].span.column <= word.index("=") + 1


def test_no_break_spaces_before_every_override_are_one_failure(read):
    assert only_failure(read("\xa0batch=2", "\xa0lr=3", "\xa0data.seed=4", files=MAIN)).locations[0].span.column == 1


def test_a_blank_before_the_equals_sign_is_an_error_in_verl(analyze):
    report = analyze("python3 -m verl.trainer.main_ppo trainer.total_epochs =3")
    assert "mistyped-flag" in report.rules("error")


def test_a_list_split_by_the_shell_is_one_failure(read):
    assert "bash splits a list" in only_failure(read("data.files=[a,", "b,", "c]", files=MAIN)).help[0]


def test_a_blank_after_the_equals_sign_is_named(read):
    assert "after `batch=`" in only_failure(read("batch=", "8", files=MAIN)).help[0]


def test_overrides_on_both_sides_of_a_flag_may_fail(read):
    assert not read("batch=1", "lr=2", "-cn", "main", files=MAIN).failures
    (failure,) = read("batch=1", "-cn", "main", "lr=2", files=MAIN).failures
    assert not failure.certain


def test_unknown_parts_set_their_key_and_nothing_else(read):
    config = read(f"batch={HOLE}", HOLE, f"{HOLE}.lr=3", f"data.files=[{HOLE}", files=MAIN)
    assert not config.failures
    assert not config.settings.get("eval_batch").known
    assert config.settings.number("lr").data == 1e-6


def test_a_change_reaches_the_settings_that_default_to_it(read):
    settings = read("batch=8", files=MAIN).settings
    assert settings.get("eval_batch").key == "batch"
    assert settings.changed({"batch": Value(2)}).with_defaults({}).get("eval_batch").data == 2
    assert settings.get("eval_batch").data == 8


def test_a_repeated_key_keeps_the_value_that_lost(read):
    settings = read("batch=8", "data={seed:2}", "batch=16", files=MAIN).settings
    assert {key: [value.data for value in lost] for key, lost in settings.overridden.items()} == {"batch": [8]}
    assert settings.get("data.seed").data == 2


def test_a_sweep_plans_its_first_run(read):
    config = read("-m", "batch=8,16", "data.seed=range(3)", files=MAIN)
    assert not config.failures
    assert "6 runs" in config.findings[0].message
    assert config.settings.get("batch").data == 8


def test_without_files_the_defaults_stand_and_any_key_goes(read):
    config = read("model=big", "model.size=3", "own=1", defaults={"a": "${own}", "b": "???"}, groups=["model"])
    assert not config.failures
    assert (config.choices["model"].data, config.settings.get("a").data) == ("big", 1)
    assert config.settings.is_mandatory("b")


def test_another_config_that_is_not_at_hand_leaves_the_defaults_unknown(read):
    assert read("-cn", "mine", defaults={"a": 1}).settings.get("a").needs == ("mine.yaml",)


def test_a_group_that_is_not_at_hand_is_assumed_complete(read):
    files = {"main": "defaults: [{model: small}]\nbatch: 1\n"}
    assert not read("model=big", "model.size=3", files=files).failures
    assert "`size`" in only_failure(read("size=3", files=files)).message


def test_the_search_path_adds_folders(read, tmp_path):
    files = {"main": "hydra: {searchpath: ['pkg://conf.more']}\ndefaults: [base, _self_]\n", "more/base": "a: 1\n"}
    assert read("a=2", files=files).absent == []


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"main": "a: ${b}\nb: x${a}\n"}, "without end"),
        ({"main": "defaults: [b]\n", "b": "defaults: [main]\n"}, "main → b → main"),
        ({"main": "defaults: [{g: '???'}]\n", "g/one": "a: 1\n"}, "g=NAME"),
        ({"main": "a: [1\n"}, "not valid YAML"),
    ],
)
def test_a_broken_config_is_one_failure(read, files, says):
    assert says in only_failure(read(files=files)).message


def test_interpolations_that_double_or_run_on_end_as_unknown(read):
    doubling = "".join(f"k{index}: ${{k{index + 1}}}${{k{index + 1}}}\n" for index in range(40)) + "k40: x\n"
    chain = "".join(f"k{index}: ${{k{index + 1}}}\n" for index in range(2000)) + "k2000: x\n"
    assert not read(files={"main": doubling}).settings.get("k0").known
    assert not read(files={"main": chain}).settings.get("k0").known


@pytest.mark.parametrize("word", ["a=" + "[" * 5000 + "]" * 5000, "a" + ".a" * 5000 + "=1"], ids=["list", "key"])
def test_deep_nesting_names_the_limit(read, word):
    with pytest.raises(InputError, match="limit of 64 levels"):
        read(word)


def test_flags_that_only_print(words):
    assert only_reports(words("--cfg", "job"))
    assert not only_reports(words("--config-name", "job"))


def test_a_plus_hides_a_misspelt_key(read):
    config = read("+data.seeed=2", "+data.shuffle=true", "+eval_batch_2=1", files=MAIN)
    (finding,) = config.findings
    assert config.failures == []
    assert finding.help == ("did you mean data.seed?",)
    assert [edit.text for fix in finding.fixes for edit in fix.edits] == ["++data.seed"]


def test_an_empty_node_takes_a_new_key_only_with_a_plus(read):
    files = {"main": "extras: {}\n"}
    assert "`extras.top_k`" in only_failure(read("extras={top_k:20}", files=files)).message
    assert read("+extras={top_k:20}", files=files).failures == []


def test_a_key_written_twice_stops_omegaconf(read):
    finding = only_failure(read(files={"main": "batch: 4\nlr: 1\nbatch: 8\n"}))
    assert (finding.locations[0].span.line, "duplicate key batch" in finding.message) == (3, True)
