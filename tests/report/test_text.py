import re
from pathlib import Path

import pytest

from analyzer import cli

ROOT = Path(__file__).parents[2]
CASES = ROOT / "fixtures" / "cases"
GRPO = (
    "torchrun --nproc_per_node {} grpo.py --per_device_train_batch_size 2 --gradient_accumulation_steps {} "
    "--num_generations 4"
)


@pytest.mark.parametrize(
    "page", ["README.md", *(str(path.relative_to(ROOT)) for path in sorted((ROOT / "docs").rglob("*.md")))]
)
def test_output_in_the_docs_is_real(command, page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for folder, arguments, shown in re.findall(r"```console\n\$ cd (\S+)\n\$ analyze (.*)\n((?s:.*?))```", text):
        printed = command(*arguments.split(), folder=ROOT / folder).out
        assert all(part.strip("\n") in printed for part in re.split(r"(?m)^\.\.\.$", shown)), printed


def test_users_text_stays_text(write, command, monkeypatch, capfd):
    script = "torchrun '[bold red]\x1b]0;x\x07\u202e.py' --per_device_train_batch_size 4 --max_steps '[/x]\x1b[2J'"
    monkeypatch.chdir(write({"a.sh": script}))
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert cli.run(["a.sh"]) == 1
    coloured = capfd.readouterr().out
    plain = re.sub(r"\x1b\[[\d;]*m", "", coloured)
    assert plain != coloured
    assert "[bold red]" in plain
    assert not re.search("[\x1b\x07\u202e]", plain)


def test_an_underline_stands_under_its_word_after_wide_characters(write, command):
    lines = command(
        "a.sh", folder=write({"a.sh": "torchrun 训练.py --per_device_train_batch_size 4 --max_steps 1e3"})
    ).out.splitlines()
    index = next(index for index, line in enumerate(lines) if "│ torchrun" in line)
    assert lines[index + 1].index("^") == lines[index].index("--max_steps") + 2


def test_a_step_is_drawn_as_ranks_by_passes(write, command):
    out = command("a.sh", "--with", "trl==0.15.2", folder=write({"a.sh": GRPO.format(4, 2)})).out
    assert [line.split()[2:] for line in out.splitlines() if line.lstrip().startswith("micro-batch ")] == [
        ["p1", "p1", "p2", "p2"],
        ["p3", "p3", "p4", "p4"],
    ]


def test_a_large_step_is_abridged_and_a_healthy_run_fits_a_screen(write, command):
    out = command("a.sh", "--dataset-size", 10**6, folder=write({"a.sh": GRPO.format(512, 64)})).out
    assert "…" in out
    assert len(out.splitlines()) <= 30


def test_many_scripts_give_findings_and_a_summary(write, command):
    folder = write({"a.sh": GRPO.format(4, 2), "b.sh": GRPO.format(4, 2)})
    out = command("a.sh", "b.sh", folder=folder).out
    assert "micro-batch" not in out
    assert out.startswith("2 runs in 2 files")
    assert "`dataset-size = 50000`" in " ".join(out.split())
    assert command("a.sh", "b.sh", "--show-plan", folder=folder).out.count("micro-batch 1") == 2


def test_many_scripts_lead_with_errors_and_give_a_repeated_warning_once(write, command):
    warm = "torchrun train.py --per_device_train_batch_size 4 --max_steps 100 --warmup_steps 1000"
    files = {f"{name}.sh": warm for name in "abc"} | {"z.sh": GRPO.format(3, 1)}
    out = command(".", folder=write(files)).out
    assert out.startswith("error[batch-not-divisible]")
    assert out.count("warning[warmup-outlasts-run]") == 1
    assert "the same in 2 more locations: b.sh:1 and c.sh:1" in out
    assert "note[" not in out


def test_the_answer_comes_first_and_a_cause_stands_above_the_sums(write, command):
    log = " 24%|##   | 24/100 [00:24<01:16, 1.00s/it]\nTraceback (most recent call last):\nKeyError: 'text'\n"
    out = command("a.sh", "a.log", folder=write({"a.sh": GRPO.format(4, 2), "a.log": log})).out
    assert out.index("The run died at step 24") < out.index("KeyError") < out.index("  = 4 ")


def test_a_label_stays_by_its_mark_on_a_long_line(write, command):
    script = f"torchrun --nproc_per_node 3 {'x' * 20}/grpo.py --num_generations 8 --per_device_train_batch_size 1"
    lines = command("a.sh", folder=write({"a.sh": "true; " + script})).out.splitlines()
    assert any(re.search(r"generations per prompt -{10,}", line) for line in lines)


@pytest.mark.parametrize("form", ["text", "concise"])
def test_a_log_cannot_give_a_ci_job_commands(write, command, form):
    log = "Traceback (most recent call last):\nValueError: ##[error]boom\n"
    out = command("a.log", "--format", form, folder=write({"a.log": log})).out
    assert "boom" in out
    assert "##[" not in out


def test_a_counted_size_names_its_file(write, command):
    files = {"a.sh": GRPO.format(4, 2) + " --dataset_name data.jsonl", "data.jsonl": '{"prompt": "a"}\n' * 64}
    assert re.search(r"rows in the data +64  counted in data.jsonl", command("a.sh", folder=write(files)).out)
