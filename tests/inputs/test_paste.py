import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyzer.inputs.paste.split import split_paste
from analyzer.source import Source

SCRIPT = """\
export N=4
torchrun --nproc_per_node $N train.py \\
    --per_device_train_batch_size 2 \\
    --output_dir 'out dir'"""
LOG = """\
***** Running training *****
  Num examples = 800
  1%|          | 2/200 [00:04<06:36,  2.00s/it]
Saving model checkpoint"""
RECIPE = """\
model_name_or_path: org/model

### train
per_device_train_batch_size: 1
report_to:
- none"""


def parts(text):
    """Each part's lines that are not blank, without their indentation."""
    return {name: stripped(part.text) for name, part in code_parts(Source("report.md", text)).items()}


def code_parts(source):
    paste = split_paste(source)
    return {name: part for name in ("script", "arguments", "recipe", "log") if (part := getattr(paste, name))}


def stripped(text):
    return [line.lstrip() for line in text.split("\n") if line.strip()]


def prefixed(prefix):
    return lambda block: "\n".join(prefix + line for line in block.split("\n"))


LAYOUTS = {
    "bare": lambda block: block,
    "fence": "```\n{}\n```".format,
    "wrong language": "```python\n{}\n```".format,
    "bash": "```bash\n{}\n```".format,
    "tildes": "~~~\n{}\n~~~".format,
    "fence on the last line": "```\n{}```".format,
    "details": "<details><summary>It's here</summary>\n\n```text\n{}\n```\n</details>".format,
    "pre": "<pre>\n{}\n</pre>".format,
    "indented": prefixed("    "),
    "quoted": prefixed("> "),
    "quoted fence": lambda block: prefixed("> ")(f"```\n{block}\n```"),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_report_is_split_and_keeps_its_places(layout, newline):
    script, recipe, log = map(LAYOUTS[layout], (SCRIPT, RECIPE, LOG))
    text = (
        f"### What's wrong\n\nI've 800 rows. Here's my script:\n\n{script}\n\nThe config is this:\n\n{recipe}\n\n"
        f"It doesn't print what I'd expect:\n\n{log}\n\nShouldn't it say Total optimization steps = 100?\n"
    ).replace("\n", newline)
    assert parts(text) == {"script": stripped(SCRIPT), "recipe": stripped(RECIPE), "log": stripped(LOG)}
    for part in code_parts(Source("report.md", text)).values():
        assert part.path == "report.md"
        for line, original in zip(part.lines, text.split("\n"), strict=True):
            assert original[len(line) - len(line.lstrip()) :].startswith(line.lstrip())


@pytest.mark.parametrize(("name", "text"), [("script", SCRIPT), ("log", LOG), ("recipe", RECIPE)])
def test_a_text_of_one_kind_is_unchanged(name, text):
    assert {field: part.text for field, part in code_parts(Source("a", text)).items()} == {name: text}


@pytest.mark.parametrize("prompt", ["$ ", "(env) me@box:~/src$ ", "root@box:/src# ", "[me@login1 src]$ ", "!"])
def test_a_terminal_session(prompt):
    text = f"```console\n{prompt}python train.py \\\n>   --bf16\nLoading the model\n{LOG}\n```"
    assert parts(text) == {"script": ["python train.py \\", "--bf16"], "log": ["Loading the model", *stripped(LOG)]}


@pytest.mark.parametrize("defect", ["    # --bf16 \\", "", "    --bf16 \\ ", "    --bf16"])
@pytest.mark.parametrize("layout", ["bare", "fence"])
def test_a_command_keeps_its_slips(defect, layout):
    script = f"python train.py \\\n    --a 1 \\\n{defect}\n    --b 2 \\\n    --c 3"
    paste = split_paste(Source("a", f"It's this:\n{LAYOUTS[layout](script)}\nWhy's that?"))
    assert (paste.script.text.strip("\n"), paste.arguments) == (script, None)


def test_blank_lines_after_every_line_are_no_slip():
    text = "python train.py \\\n\n--a 1 \\\n\n--b 2 \\\n\n--c 3"
    assert split_paste(Source("a", text)).script.text == text.replace("\n\n", "\n\\\n")


@pytest.mark.parametrize(
    "fragment",
    [
        "data.train_batch_size=1024 actor_rollout_ref.rollout.n=5",
        "data.train_batch_size=1024 \\\n  +trainer.x=[a,b] \\\n  trainer.nnodes=1 \\",
        "--num_generations 7\n--per_device_train_batch_size=1\n--bf16",
        "batch_size=64\ngradient_accumulation_steps=2",
    ],
)
@pytest.mark.parametrize("layout", ["bare", "fence", "bash"])
def test_bare_arguments(fragment, layout):
    text = f"Here's what I set:\n{LAYOUTS[layout](fragment)}\nWhat's the batch?"
    assert parts(text) == {"arguments": stripped(fragment)}


@pytest.mark.parametrize(
    "text",
    [
        "python isn't the problem, and torchrun is fine.",
        "python train.py --bf16 doesn't work",
        "export is what I'd do",
        "--num_generations is 7 in the script",
        "if it's slow, wait",
        "note: this is not the same as that",
        "```python\nfrom peft import LoraConfig\nargs = LoraConfig(\n    lora_alpha=4,\n    seed=1\n)\n```",
        "```yaml\ncompute_environment: LOCAL_MACHINE\ndistributed_type: MULTI_GPU\nnum_processes: 8\n```",
        "",
    ],
)
def test_what_is_none_of_the_parts(text):
    assert parts(text) == {}


def test_prose_inside_a_fence_or_after_a_last_backslash():
    assert parts("```bash\npython a.py --b 1 \\\nand then it doesn't start\n```") == {
        "script": ["python a.py --b 1 \\"]
    }


@pytest.mark.parametrize("text", ["I ran `{}` and it's slow.", "`{}`", "```{}```", "Command: {}", "命令：{}"])
def test_a_command_within_a_line(text):
    line = text.format("python a.py --b 1")
    assert split_paste(Source("a", line)).script.text == " " * line.index("python") + "python a.py --b 1"


@pytest.mark.parametrize("layout", ["bare", "fence"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("script", "N=4\nNPROC_PER_NODE=$N \\\nswift rlhf \\\n  --rlhf_type grpo"), ("arguments", "data.seed=1\n--bf16")],
)
def test_what_follows_a_log_after_a_blank_line(name, text, layout):
    assert parts(LAYOUTS[layout](f"{LOG}\n\n{text}")) == {name: stripped(text), "log": stripped(LOG)}


def test_many_substitutions_on_a_line_do_not_hang():
    assert parts("A=$()" * 200) == {"script": ["A=$()" * 200]}


def test_a_mention_is_not_a_second_run():
    assert parts(f"When I run `python train.py` it hangs:\n```\n{SCRIPT}\n```") == {"script": stripped(SCRIPT)}


def test_statements_over_several_lines():
    script = 'ARGS="\n  --a 1\n  it is this\n"\nMORE=(\n  --b 2\n)\ncat > a.yaml <<EOF\nseed: 1\nEOF\npython a.py $ARGS'
    assert parts(f"It's this:\n\n{script}\n\nThanks") == {"script": stripped(script)}


@pytest.mark.parametrize("setting", ['PROMPT="You are the tutor.\nIt is your job."', "N=`count \\\n  --all`"])
def test_an_assignment_that_looks_like_prose_or_markup(setting):
    assert parts(f"{setting}\n{SCRIPT}") == {"script": stripped(f"{setting}\n{SCRIPT}")}


def test_an_indented_job_keeps_its_directives_first_and_at_the_margin():
    job = prefixed("    ")("#!/bin/bash\n#SBATCH --nodes=2\nsrun python a.py --b 1")
    script = split_paste(Source("a", f"```\nsbatch job.sh\n```\nwith this:\n\n{job}")).script
    assert script.text.strip("\n") == "#!/bin/bash\n#SBATCH --nodes=2\n    srun python a.py --b 1"


def test_backticks_around_a_log():
    first, last = "train stats after 64 examples: {}", "2it [02:31, 75.90s/it]train stats after 128 examples: {}"
    assert parts(f"`{first}\n\n{last}`") == {"log": [first, last]}


def test_a_traceback_and_a_settings_dump_stay_in_the_log():
    log = (
        "Seq2SeqTrainingArguments(\nmax_steps=-1,\nseed=1\n)\nTraceback (most recent call last):\n"
        '  File "a.py", line 3, in <module>\n    x=main()\n    ~~~~\nValueError: it is not divisible'
    )
    assert parts(f"```\n{log}\n```") == {"log": stripped(log)}


LINES = [*f"{SCRIPT}\n{LOG}\n{RECIPE}".split("\n"), "```", "> ", "It's", "A='", "A=(", "cat <<E", "E", "`", "\\", ""]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(LINES) | st.text("`>$# \\'\"-=:a\r")))
def test_any_text_keeps_its_lines_and_gives_none_to_two_parts(lines):
    found = [part.lines for part in code_parts(Source("a", "\n".join(lines))).values()]
    assert all(len(part) == max(len(lines), 1) for part in found)
    assert all(sum(bool(line.strip()) for line in row) <= 1 for row in zip(*found, strict=True))


def test_the_lines_past_the_limit_are_the_log(monkeypatch):
    monkeypatch.setattr("analyzer.inputs.paste.split.MAX_SORTED_LINES", 2)
    paste = split_paste(Source("report.txt", "torchrun --nproc_per_node 2 train.py\n\nwait\nKeyError: 'text'"))
    assert paste.script.lines == ["torchrun --nproc_per_node 2 train.py", "", "", ""]
    assert paste.log.lines == ["", "", "wait", "KeyError: 'text'"]


@pytest.mark.parametrize("prefix", ["", "0: ", "[pod/train-0/main] ", "1740823872.123456 "])
@pytest.mark.parametrize(
    "line", ["Total training steps: 435", "KeyError: 'text'", "mismatched input '=' expecting <EOF>"]
)
def test_a_log_line_is_known_behind_a_prefix(prefix, line):
    assert split_paste(Source("output.txt", prefix + line)).log.text == prefix + line
