import json
import subprocess
import sys

import pytest

from tests.repository import GRPO, TRAIN


@pytest.fixture
def report(write, command):
    def run(files, *argv, folder="."):
        result = command("--format", "json", *argv, folder=write(files) / folder)
        assert result.status in (0, 1), result.err
        return json.loads(result.out)

    return run


def steps(report):
    return [run["plan"]["total_steps"]["value"] for run in report["runs"]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("analyze.toml", "dataset-size = 800\n"),
        ("analyze.toml", "\ufeffformat = 1\r\ndataset-size = 800\r\n"),
        ("pyproject.toml", "[project]\nname = 'x'\n[tool.analyze]\ndataset-size = 800\n"),
        ("pyproject.toml", "[tool.analyze.files.'a/**']\ndataset-size = 800\n"),
    ],
)
def test_the_file_is_found_upward(report, name, text):
    files = {name: text, "a/pyproject.toml": "not even TOML", "a/b/train.sh": TRAIN}
    assert steps(report(files, "train.sh", folder="a/b")) == [100]


def test_the_search_ends_at_the_repositorys_root(report):
    files = {"analyze.toml": "dataset-size = 800", "inner/.git/HEAD": "", "inner/train.sh": TRAIN}
    assert steps(report(files, "inner/train.sh")) == [None]


def test_each_script_has_its_nearest_file_and_later_globs_win(report):
    config = "dataset-size = 80\n[files.'big/*.sh']\ndataset-size = 800\n[files.'two.sh']\ndataset-size = 8000\n"
    scripts = dict.fromkeys(("a.sh", "big/one.sh", "big/two.sh", "own/a.sh"), TRAIN)
    assert steps(report({"analyze.toml": config, "own/analyze.toml": "dataset-size = 8", **scripts}, ".")) == [
        10,
        100,
        1000,
        1,
    ]


def test_a_glob_may_name_the_recipe_that_a_script_uses(report):
    files = {
        "analyze.toml": "[files.'recipes/*']\ndataset-size = 800",
        "recipes/sft.yaml": "output_dir: out\nper_device_train_batch_size: 4\nnum_train_epochs: 1\n",
        "train.sh": "torchrun --nproc_per_node 2 sft.py --config recipes/sft.yaml",
    }
    assert steps(report(files, "train.sh")) == [100]


@pytest.mark.parametrize(
    ("directive", "options", "expected"),
    [
        ("", (), 10),
        ("# analyze: dataset-size=800", (), 100),
        ("# analyze: gpus=2", (), 10),
        ("# analyze: dataset-size=800", ("--dataset-size", 8000), 1000),
        ("", ("--isolated",), None),
        ("", ("--config", "other.toml"), 2),
    ],
)
def test_precedence(report, directive, options, expected):
    files = {
        "analyze.toml": "dataset-size = 80",
        "other.toml": "dataset-size = 16",
        "train.sh": f"{directive}\n{TRAIN}",
    }
    assert steps(report(files, "train.sh", *options)) == [expected]


def test_versions_and_variables_are_outranked_one_by_one(analyze):
    config = "with = ['trl==0.15.2', 'transformers==4.49.0']\n[env]\nGPUS = 2\nBATCH = '5'\n"
    script = "torchrun --nproc_per_node $GPUS grpo.py --per_device_train_batch_size $BATCH --num_generations 2"
    report = analyze(script, "--with", "trl==0.16.1", "--env", "GPUS=4", files={"analyze.toml": config})
    assert report.plan("world_size", "micro_batch_size") == [4, 5]
    assert "0.16" in report.run["versions"]["trl"]
    assert "4.49" in report.run["versions"]["transformers"]


def test_framework_gpus_and_clean_env(analyze):
    config = "framework = 'trl-dpo'\ngpus = 4\nclean-env = true\n"
    script = "torchrun --nproc_per_node gpu run.py --per_device_train_batch_size 2$UNSET"
    report = analyze(script, files={"analyze.toml": config})
    assert (report.run["framework"], *report.plan("world_size", "micro_batch_size")) == ("trl-dpo", 4, 2)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("dataset_size = 8", "Did you mean dataset-size"),
        ("[files.'*.sh']\ngpu = 8", '[files."*.sh"]: There is no key named gpu. Did you mean gpus'),
        ("ignore = ['batch-not-divisble']", "Did you mean batch-not-divisible"),
        ("framework = 'vrl'", "Did you mean verl"),
        ("format = 2", "reads format 1"),
        ("gpus = 0", "at least 1"),
        ("gpus = true", "at least 1"),
        ("with = ['trl']", "such as trl==0.15.2"),
        ("with = [1]", "a list of texts"),
        ("env = { X = 1.10 }", "in quotes"),
        ("files = { a = 1 }", "a table"),
        ("exclude = ['a\\']", "glob is not valid"),
        ("gpus = ", "not valid TOML"),
    ],
)
def test_a_fault_is_one_clear_error(write, command, text, says):
    result = command(".", folder=write({"analyze.toml": text, "a.sh": TRAIN, "b.sh": TRAIN}))
    (line,) = result.err.splitlines()
    assert result.status == 2
    assert line.startswith("analyze: analyze.toml")
    assert says in line


def test_an_ignore_holds_for_its_glob_alone(report):
    config = "with = 'trl==0.15.2'\n[files.'old/']\nignore = ['batch-not-divisible']\n"
    findings = report({"analyze.toml": config, "old/a.sh": f"{GRPO} 2", "b.sh": f"{GRPO} 2"}, ".")["findings"]
    assert [(one["rule"], one["locations"][0]["path"]) for one in findings] == [("batch-not-divisible", "b.sh")]


def test_an_idle_ignore_is_noted_once_all_that_it_covers_was_seen(report):
    config = "gpus = 8\n[files.'*.sh']\nignore = ['batch-not-divisible']\n"
    files = {"analyze.toml": config, "a.sh": TRAIN, "b.sh": TRAIN}
    assert report(files, "a.sh")["findings"] == []
    (note,) = report(files, "a.sh", "b.sh")["findings"]
    place = note["locations"][0]
    assert (note["rule"], place["path"], place["line"], place["column"]) == ("unused-ignore", "analyze.toml", 3, 12)


def test_a_plain_run_imports_nothing_for_settings_or_git(write):
    folder = write({"train.sh": TRAIN, "pyproject.toml": "[tool.ruff]\n"})
    code = "import sys; from analyzer.cli import run; run(['train.sh']); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True).stderr.split()
    assert "analyzer.config.lookup" in loaded
    assert not {"tomllib", "tomli", "pathspec", "requests", "analyzer.git"} & set(loaded)


def test_the_projects_framework_makes_no_run_of_a_script_that_was_only_found(report):
    config = "framework = 'trl-sft'\n[files.'train.sh']\nframework = 'trl-dpo'"
    files = {"analyze.toml": config, "lint.sh": "python lint.py", "train.sh": "python run.py"}
    assert [run["path"] for run in report(files, ".")["runs"]] == ["train.sh"]
    assert [run["framework"] for run in report(files, "lint.sh")["runs"]] == ["trl-sft"]
