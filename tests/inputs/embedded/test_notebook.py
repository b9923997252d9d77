"""All notebooks here are composed, after public ones."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.files import DiskFiles, Workspace
from analyzer.inputs.embedded.notebook.launches import extract
from analyzer.source import Source

CONFIG = """\
from transformers import Trainer, TrainingArguments
args = TrainingArguments(output_dir="out", per_device_train_batch_size=batch, max_steps=40)
trainer = Trainer(model=model, args=args, train_dataset=rows)"""
LAUNCH = "!torchrun --nproc_per_node {} train.py --output_dir out --per_device_train_batch_size {}"


def cell(code, *outputs):
    return {"cell_type": "code", "source": code.splitlines(keepends=True), "outputs": list(outputs)}


def printed(text):
    return {"output_type": "stream", "name": "stdout", "text": text.splitlines(keepends=True)}


def shown(**data):
    names = {"html": "text/html", "plain": "text/plain", "widget": "application/vnd.jupyter.widget-view+json"}
    return {"output_type": "display_data", "data": {names[name]: value for name, value in data.items()}}


def html_bar(text):
    return shown(html=["<div>\n", "  <progress value='1' max='40'></progress>\n", f"  [{text}]\n", "</div>"])


def raised(line):
    return {"output_type": "error", "ename": line.split(":")[0], "traceback": ["-----", "Cell In[3], line 1", line]}


def saved(*cells, indent=1, **metadata):
    cells = [cell(one) if isinstance(one, str) else one for one in cells]
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4}, indent=indent)


@pytest.fixture
def notebook(analyze):
    def analyze_cells(*cells, options=("--gpus", "1"), **saving):
        return analyze(None, "a.ipynb", *options, files={"a.ipynb": saved(*cells, **saving)})

    return analyze_cells


def test_cells_are_one_program_whatever_magics_they_hold(notebook):
    report = notebook(
        "%%capture\n!pip install x \\\n  y\nif True:\n    %load_ext z\nbatch = 3",
        "not python (",
        CONFIG,
        "trainer.train()",
    )
    assert report.plan("samples_per_step", "total_steps") == [3, 40]


@pytest.mark.parametrize("indent", [1, None])
def test_a_place_has_the_saved_line_and_the_cells_own(notebook, indent):
    cells = [
        {"cell_type": "markdown", "source": ["# Pears"]},
        "%env CUDA_VISIBLE_DEVICES=0",
        "x = 1\n" + LAUNCH.format(2, 1),
    ]
    places = notebook(*cells, indent=indent, options=()).finding("more-processes-than-gpus")["locations"]
    lines = saved(*cells, indent=indent).split("\n")
    assert [(place["cell"], place["cell_line"]) for place in places] == [(3, 2), (2, 1)]
    assert ("torchrun" in lines[places[0]["line"] - 1], "%env" in lines[places[1]["line"] - 1]) == (True, True)


@pytest.mark.parametrize(
    ("code", "written", "batch"),
    [
        ("batch = 5", "{batch}", 5),
        ("batch = 5", "$batch", 5),
        ("total = 64\ndef share(n):\n    return total // n", "{share(8)}", 8),
        ("size = 5\nbatch = f'{size}0'", "{batch}", 50),
        ("import os\nos.environ['BATCH'] = '6'", "$BATCH", 6),
        ("%env BATCH 7", "${{BATCH}}", 7),
        ("batch = 5\nbatch = guess()", "{batch}", None),
        ("batch = 5\nif guess():\n    batch = 6", "{batch}", None),
        ("!export BATCH=5", "$BATCH", None),
    ],
)
def test_a_shell_line_gets_the_notebooks_values(notebook, code, written, batch):
    assert notebook(code, LAUNCH.format(1, written)).plan("micro_batch_size") == batch


def test_a_bash_cell_is_left_to_the_shell(notebook):
    assert notebook("N = 9", f"%%bash\nN=4\n{LAUNCH.format(1, '${N}')[1:]}").plan("micro_batch_size") == 4


SETTINGS = {"stage": "sft", "do_train": True, "model_name_or_path": "m", "per_device_train_batch_size": 3}
YAML = "".join(f"{key}: {value}\n" for key, value in SETTINGS.items())


@pytest.mark.parametrize(
    ("code", "name"),
    [
        (f"%%writefile a.yaml\n{YAML}", "a.yaml"),
        (f"import json\nargs = {SETTINGS}\njson.dump(args, open('a.json', 'w'))\n%cd /content/x", "a.json"),
        (
            f"import yaml\nc = yaml.safe_load('''{YAML}''')\nwith open('a.yaml', 'w') as f:\n    yaml.dump(c, f)",
            "/content/a.yaml",
        ),
        (f"with open('a.yaml', mode='w') as f:\n    f.write('''{YAML}''')", "a.yaml"),
    ],
)
def test_a_config_that_the_notebook_saves_is_read(notebook, code, name):
    assert notebook(code, f"!llamafactory-cli train {name}").plan("micro_batch_size") == 3


def test_each_run_has_its_own_outputs(notebook):
    bar = "100%|##########| {0}/{0} [00:10<00:00,  1.00it/s]\n"
    first, second = (cell(f"{LAUNCH.format(1, 2)} --max_steps {n}", printed(bar.format(n))) for n in (10, 30))
    sampling = cell("pipe(prompt)", printed(bar.format(25)), raised("KeyboardInterrupt: "))
    runs = notebook(first, second, sampling)["runs"]
    assert [(run["observed"]["last_step"]["value"], run["verdict"]) for run in runs] == [
        (10, "consistent"),
        (30, "consistent"),
    ]


def test_the_furthest_html_bar_counts_and_train_output_is_the_end(notebook):
    result = shown(
        plain=["TrainOutput(global_step=40, training_loss=1.0, metrics={'train_runtime': 9.0, 'epoch': 1.0})"]
    )
    bars = (
        html_bar("40/40 00:09, Epoch 1/1"),
        html_bar(" 9/40 00:02 < 00:07, 4.1 it/s, Epoch 0.2/1"),
        html_bar("5/5 00:01"),
    )
    report = notebook("batch = 2", CONFIG, cell("trainer.train()", *bars, result))
    assert (report.observed("last_step"), report.run["outcome"], report.run["verdict"]) == (
        40,
        "finished",
        "consistent",
    )


def test_a_widget_that_was_saved_at_zero_is_not_where_the_run_got(notebook):
    widget = shown(plain=["  0%|          | 0/40 [00:00<?, ?it/s]"], widget={})
    report = notebook("batch = 2", CONFIG, cell("trainer.train()", widget))
    assert report.observed("last_step") is None


def test_an_error_output_is_the_crash_on_its_own_line(notebook):
    cells = (
        "batch = 2",
        CONFIG,
        cell("trainer.train()", html_bar(" 3/40 00:02 < 00:07, 4.1 it/s, Epoch 0.2/1"), raised("KeyError: 'text'")),
    )
    report = notebook(*cells)
    place = report.finding("run-crashed")["locations"][0]
    assert (report.observed("last_step"), place["cell"]) == (3, 3)
    assert "KeyError: 'text'" in saved(*cells).split("\n")[place["line"] - 1]


def test_colab_has_one_gpu(notebook):
    cells = "batch = 2", CONFIG, "trainer.train()"
    assert notebook(*cells, options=(), accelerator="GPU", colab={}).plan("samples_per_step") == 2


def test_a_search_reads_no_outputs_and_gives_no_error(write, command):
    crashed = cell("!CUDA_VISIBLE_DEVICES=0 " + LAUNCH.format(2, 1)[1:], raised("KeyError: 'text'"))
    result = command(".", "--format", "concise", folder=write({"a.ipynb": saved(crashed), "b.ipynb": saved("x = 1")}))
    assert (result.status, "warning[more-processes-than-gpus]" in result.out, "KeyError" in result.out) == (
        0,
        True,
        False,
    )


def test_pictures_do_not_count_against_the_limit_for_a_script(notebook):
    picture = {"output_type": "display_data", "data": {"image/png": "A" * 5_000_000}}
    assert notebook(cell("plot()", picture), LAUNCH.format(1, 4)).plan("micro_batch_size") == 4


@pytest.mark.parametrize(
    ("text", "words"),
    [('{"cells": [', "not valid JSON"), ('{"worksheets": []}', "format 4"), (saved("x = 1"), "no training run")],
)
def test_what_cannot_be_used_is_told_so(write, command, text, words):
    result = command("a.ipynb", folder=write({"a.ipynb": text}))
    assert (result.status, words in result.err) == (2, True)


LINES = [
    LAUNCH.format("{n}", "$n"),
    "%%bash",
    "%%time",
    "%cd x",
    "  ",
    "n = dict(a=1)",
    "n['b'] = 2",
    "\\",
    "\r",
    "é\ud800",
]
LINES += ["trainer.train()", "with open('a.json', 'w') as f:", "  json.dump(n, f)", "x = !ls", "%", "!", "%env A=", "("]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.lists(st.sampled_from(LINES), max_size=5).map("\n".join), max_size=4))
def test_any_cells_give_places_inside_the_file(cells):
    source = Source("a.ipynb", saved(*cells))
    launches = list(extract(source, Workspace(DiskFiles(), "a.ipynb"), is_searched=False))
    for text in (text for launch in launches for text in (launch.source, *launch.written.values())):
        spans = [text.line_span(index) for index in range(len(text.lines)) if text.text]
        assert all(1 <= span.line <= len(source.lines) and 1 <= span.cell <= len(cells) for span in spans)
