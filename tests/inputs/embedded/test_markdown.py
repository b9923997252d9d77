import json

import pytest

from tests.repository import RECIPE

LAUNCH = "torchrun --nproc_per_node {} train.py --output_dir out --per_device_train_batch_size {}"
BROKEN = "torchrun --nproc_per_node 2 grpo.py --per_device_train_batch_size 1 --num_generations 7 --output_dir out"


def fenced(code, language="bash"):
    return f"```{language}\n{code}\n```\n"


@pytest.fixture
def readme(analyze):
    return lambda text, *options, **files: analyze(None, "README.md", *options, files={"README.md": text, **files})


def batches(report):
    return [(run["line"], run["plan"]["samples_per_step"]["value"]) for run in report["runs"]]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "layout",
    [
        "```bash\n{}\n```",
        "~~~\n{}\n~~~",
        "\n    {}\n",
        "<pre>\n{}\n</pre>",
        "\n<pre>{}</pre> ",
        "<pre><code>cd .\n{}</code></pre>",
        "> ```sh\n> {}\n> ```",
        "1. ```console\n   $ {}\n   Loading the model\n   ```",
        "```\n(env)[pears]$ {}\n```",
        '    ```bash title="Run"\n    {}\n    ```',
    ],
)
def test_every_kind_of_code_block_keeps_its_lines_and_columns(readme, layout, newline):
    text = f"# Pears\n\n{layout.format(BROKEN)}\n"
    places = readme(text.replace("\n", newline)).finding("batch-not-divisible")["locations"]
    line = text.split("\n")[3]
    assert {place["line"] for place in places} == {4}
    assert "--num_generations 7" in {line[place["column"] - 1 : place["end_column"] - 1] for place in places}


def test_blocks_are_apart(readme):
    first = fenced("export CUDA_VISIBLE_DEVICES=0\n" + LAUNCH.format(1, 3))
    report = readme(f"# Train\n{first}{fenced(LAUNCH.format(8, 2))}")
    assert (batches(report), report.rules("error")) == ([(4, 3), (7, 16)], [])


def test_set_up_serves_its_own_section_and_a_lone_variable_serves_all(readme):
    text = (
        f"# Set-up\n{fenced('export BATCH=3')}{fenced('export CUDA_VISIBLE_DEVICES=0')}"
        f"# Train\n{fenced('GPUS=4')}{fenced(LAUNCH.format('$GPUS', '$BATCH'))}"
    )
    report = readme(text)
    assert (report.plan("samples_per_step"), report.rules("error")) == (12, [])


def test_a_variable_with_two_values_elsewhere_is_unknown(readme):
    text = f"# Small\n{fenced('BATCH=1')}# Large\n{fenced('BATCH=8')}# Train\n{fenced(LAUNCH.format(2, '$BATCH'))}"
    assert readme(text).plan("samples_per_step") is None


@pytest.mark.parametrize(
    "blank", ["<your batch>", "[BATCH]", "{batch}", "{batch size; 1 for toys}", "{2,4}", "BATCH_SIZE", "xx", "..."]
)
def test_a_placeholder_is_unknown_and_no_mistake(readme, blank):
    report = readme(fenced(LAUNCH.format(2, blank) + " --max_steps 10 --save_steps 5"))
    assert (report.plan("world_size", "micro_batch_size"), report.rules("error") + report.rules("warning")) == (
        [2, None],
        [],
    )


def test_dots_among_continued_lines_cut_nothing(readme):
    report = readme(fenced("torchrun --nproc_per_node 2 train.py \\\n  ...\n  --per_device_train_batch_size 4"))
    assert (report.plan("micro_batch_size"), report.rules("error")) == (4, [])


def test_a_quoted_error_is_no_crash(readme):
    error = fenced('Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nKeyError: 1', "")
    report = readme(f"# Train\n{fenced(LAUNCH.format(2, 2))}# Known issues\n{error}")
    assert (report.run["logs"], report.rules("error")) == ([], [])


def test_the_folder_of_a_fresh_clone_is_the_repository(readme):
    block = fenced("git clone https://example.org/pears\ncd pears/sft\naccelerate launch --config_file a.yaml train.py")
    assert readme(block, **{"sft/a.yaml": "distributed_type: MULTI_GPU\nnum_processes: 6\n"}).plan("world_size") == 6


def test_an_earlier_sections_folder_holds_if_the_program_is_there(readme):
    text = f"# Install\n{fenced('cd examples/sft')}# Train\n{fenced('accelerate launch --config_file a.yaml train.py')}"
    files = {"examples/sft/a.yaml": "distributed_type: MULTI_GPU\nnum_processes: 6\n"}
    assert readme(text, **files).plan("world_size") is None
    assert readme(text, **files, **{"examples/sft/train.py": ""}).plan("world_size") == 6


def test_only_blocks_that_train_are_runs(readme):
    text = (
        f"# Training\n{fenced('python main.py model=small')}"
        f"# Evaluation\n{fenced('torchrun --nproc_per_node 2 main.py --eval')}"
        f"# More\n{fenced('torchrun --nproc_per_node 2 inference.py')}"
    )
    assert [run["line"] for run in readme(text)["runs"]] == [3]


def test_a_search_gives_warnings_at_most_and_naming_the_file_gives_the_error(write, command):
    folder = write({"docs/train.md": fenced(BROKEN), "docs/other.md": fenced("python demo.py")})
    for path, status, severity in ((".", 0, "warning"), ("docs/train.md", 1, "error")):
        result = command(path, "--format", "concise", folder=folder)
        assert result.status == status
        assert f"{severity}[batch-not-divisible]" in result.out


def test_a_recipe_that_only_a_readme_names_keeps_its_error(write, command):
    block = fenced("trl grpo --config grpo.yaml")
    folder = write({"README.md": block, "grpo.yaml": RECIPE.format(3) + "generation_batch_size: 4\n"})
    findings = json.loads(command(".", "--format", "json", "--with", "trl==0.20.0", folder=folder).out)["findings"]
    assert "error" in {one["severity"] for one in findings if one["locations"][0]["path"] == "grpo.yaml"}


def test_a_named_document_without_a_launch_is_told_so(write, command):
    result = command("README.md", folder=write({"README.md": "# Pears\n" + fenced("pip install pears")}))
    assert (result.status, "holds no training run" in result.err) == (2, True)


def test_a_recipe_for_the_projects_own_program_is_not_judged_as_a_frameworks(write, command):
    entry = (
        "import sys, yaml, torch\nfrom torch.utils.data import DataLoader\n"
        "config = yaml.safe_load(open(sys.argv[1]))\n"
        "model = torch.nn.Linear(1, 1)\noptimizer = torch.optim.SGD(model.parameters())\n"
        "for batch in DataLoader(torch.load('rows.pt'), batch_size=config['per_device_train_batch_size']):\n"
        "    model(batch).backward()\n    optimizer.step()\n    optimizer.zero_grad()\n"
    )
    recipe = RECIPE.format(3) + "generation_batch_size: 4\n"
    folder = write({"README.md": fenced("torchrun train.py grpo.yaml"), "grpo.yaml": recipe, "train.py": entry})
    assert json.loads(command(".", "--format", "json", "--with", "trl==0.20.0", folder=folder).out)["findings"] == []


@pytest.mark.parametrize(
    "code",
    [
        LAUNCH.format("number_of_gpus", 4),
        LAUNCH.format("yyy", 4),
        'LAYOUT="--nproc_per_node NUMBER_OF_GPUS --nnodes 1"; ' + LAUNCH.format("1 $LAYOUT", 4),
    ],
)
def test_words_in_place_of_a_count_are_a_placeholder(readme, code):
    report = readme(fenced(code))
    assert (report.rules("warning"), batches(report)) == ([], [(2, None)])


def test_a_choice_of_configs_is_one_argument(readme):
    entry = (
        "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--config')\nparser.parse_args()\n"
    )
    report = readme(fenced("torchrun train.py --config config_{small,large}.yaml"), **{"train.py": entry})
    assert (report.rules("warning"), len(report["runs"])) == ([], 1)


SCRIPT = LAUNCH.format("${GPUS:-2}", "${1:-3}")


@pytest.mark.parametrize(
    ("typed", "batch"), [("bash run.sh", 6), ("./run.sh 5", 10), ("GPUS=4 sh run.sh", 12), ("sbatch run.sh 1", 2)]
)
def test_a_script_that_a_document_runs_is_followed(readme, typed, batch):
    assert readme(f"# Train\n{fenced(typed)}", **{"run.sh": SCRIPT}).plan("samples_per_step") == batch


def test_a_search_follows_only_what_adds_to_a_script_and_reports_its_fault_once(analyze):
    page = f"# Train\n{fenced('python prepare.py')}{fenced('bash run.sh')}{fenced('bash run.sh --seed 1')}"
    report = analyze(None, ".", files={"README.md": page, "run.sh": BROKEN + ' "$@"'})
    assert (len(report["runs"]), report.finding("batch-not-divisible")["severity"]) == (2, "error")


def test_inline_code_counts_only_on_a_line_of_its_own(readme):
    text = f"# Train\nRun `{LAUNCH.format(1, 1)}` or\n\n```{LAUNCH.format(2, 3)}```\n\n`{LAUNCH.format(2, 4)}`\n"
    assert batches(readme(text)) == [(4, 6), (6, 8)]


def test_a_comment_that_stands_for_more_arguments(readme):
    text = fenced("torchrun --nproc_per_node 2 train.py \\\n  # ... (the other arguments)\n  --lr 1")
    assert readme(f"# Train\n{text}").rules("error") == []


PARSER = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--lr')\np.parse_args()\n"


def test_a_program_is_looked_for_below_the_document(readme):
    assert readme(f"# Train\n{fenced('bash run.sh')}", **{"scripts/run.sh": SCRIPT}).plan("samples_per_step") == 6


@pytest.mark.parametrize(("prose", "errors"), [("", []), ("First `cd src`.\n", ["unknown-setting"])])
def test_a_guessed_program_that_refuses_the_command_is_another(readme, prose, errors):
    report = readme(f"# Train\n{prose}{fenced('python train.py --config a')}", **{"src/train.py": PARSER})
    assert report.rules("error") == errors


def test_so_is_one_in_a_folder_between_the_document_and_the_root(analyze):
    files = {"a/b/README.md": f"# Train\n{fenced('python train.py --config a')}", "a/train.py": PARSER}
    assert analyze(None, "a/b/README.md", files=files).rules("error") == []


def test_a_program_of_awks_is_no_placeholder(readme):
    counting = "export CUDA_VISIBLE_DEVICES=0,1,2\nN=$(echo $CUDA_VISIBLE_DEVICES | awk -F , '{print NF}')\n"
    assert readme(fenced(counting + LAUNCH.format("$N", 2))).plan("samples_per_step") == 6


def test_a_variable_that_is_left_blank_is_to_be_filled_in(readme):
    report = readme(fenced('export BATCH=""  # yours\n' + LAUNCH.format(2, "$BATCH")))
    assert (report.plan("samples_per_step"), report.rules("error")) == (None, [])


def test_a_cd_goes_on_from_the_one_before(readme):
    files = {"data/rows.txt": "", "jobs/run.sh": SCRIPT}
    assert readme(fenced("cd data\ncd ../jobs\nbash run.sh"), **files).plan("samples_per_step") == 6


def test_a_block_without_a_language_that_runs_a_script(readme):
    assert readme(fenced("./jobs/run.sh", ""), **{"jobs/run.sh": SCRIPT}).plan("samples_per_step") == 6


def test_a_block_that_is_only_coloured_as_a_diff(readme):
    text = fenced(LAUNCH.format(2, 3), "diff") + fenced(f"-{LAUNCH.format(2, 3)}\n+{LAUNCH.format(2, 4)}", "diff")
    assert batches(readme(text)) == [(2, 6)]


@pytest.mark.parametrize(
    ("between", "batch"),
    [
        ("Then train.\n", 6),
        ("Enter `pears/examples/b`.\n", 20),
        ("More text.\n" * 200, 6),
        ("Enter `pears/examples/b`.\n" + "More text.\n" * 200, None),
    ],
    ids=["near", "another folder is named", "far", "another folder was named long ago"],
)
def test_a_cd_holds_until_the_text_moves_on(readme, between, batch):
    files = {"examples/a/run.sh": LAUNCH.format(2, 3), "examples/b/run.sh": LAUNCH.format(4, 5)}
    text = f"# First\n{fenced('cd examples/a')}# Train\n{between}{fenced('bash run.sh')}{fenced(LAUNCH.format(1, 1))}"
    assert [size for _, size in batches(readme(text, **files)) if size != 1] == ([batch] if batch else [])
