import json
import re
import textwrap
from pathlib import Path

import pytest

from analyzer.logs.model import Death, LogPattern, Stage

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
CHILD_FAILED = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU {} has 1 GiB free."
INDIVISIBLE = (
    "ValueError: The global train batch size (3 x 1) must be evenly divisible by the number of generations per prompt"
    " (8). Given the current train batch size, the valid values for the number of generations are: [3]."
)


def traceback(error, prefix=""):
    lines = ["Traceback (most recent call last):", '  File "a.py", line 3, in main', "    run()", "    ^^^^^", error]
    return "".join(f"{prefix}{line}\n" for line in lines)


def messages(log):
    return [crash.message for crash in log.crashes]


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("ValueError: bad", Death.EXCEPTION),
        ("AssertionError", Death.EXCEPTION),
        ("train.py: error: unrecognized arguments: --x", Death.EXCEPTION),
        ("swift sft: error: argument --lr: invalid float value: 'x'", Death.EXCEPTION),
        ("Could not override 'a.b'.", Death.EXCEPTION),
        ("mismatched input '=' expecting <EOF>", Death.EXCEPTION),
        ("LexerNoViableAltException: a=b c", Death.EXCEPTION),
        ("In 'config': Could not find 'model/blank'", Death.EXCEPTION),
        ("x.sh: line 8: --flag: command not found", Death.SHELL),
        ("train-gpu8.sh: line 8: --out=a/b: No such file or directory", Death.SHELL),
        ("x.sh: 8: --flag: not found", Death.SHELL),
        ("bash: --flag: command not found", Death.SHELL),
        (OOM.format(0), Death.OUT_OF_MEMORY),
        ("RuntimeError: CUDA error: out of memory", Death.OUT_OF_MEMORY),
        ("CUDA out of memory. Tried to allocate 20.00 MiB", Death.OUT_OF_MEMORY),
        ("{'loss': nan, 'epoch': 0.1}", Death.NAN_LOSS),
        ("{'loss': 'nan', 'epoch': '0.1'}", Death.NAN_LOSS),
        ('"loss": NaN,', Death.NAN_LOSS),
        ("Step 4 | loss:nan lr:0.1", Death.NAN_LOSS),
        ("AssertionError: Rank 0: found NaN in local forward loss calculation.", Death.NAN_LOSS),
        ("slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO TIME LIMIT ***", Death.TIME_LIMIT),
        ("slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2025-01-01T10:00:00 ***", Death.KILLED),
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=1.0.", Death.KILLED),
        ("srun: error: n1: task 0: Out Of Memory", Death.KILLED),
        ("Killed", Death.KILLED),
        ("x.sh: line 9: 4242 Killed                  python train.py", Death.KILLED),
        ("Segmentation fault (core dumped)", Death.KILLED),
        ("x.sh: 第 1 行： 12345 已杀死               torchrun", Death.KILLED),
        ("x.sh: Zeile 9: 4242 Getötet                python train.py", Death.KILLED),
        ("x.sh : ligne 9 : 4242 Processus arrêté      python train.py", Death.KILLED),
        ("x.sh: строка 9: 4242 Убито              python train.py", Death.KILLED),
        ("已杀死", Death.KILLED),
        ("Command exited with return code 137", Death.KILLED),
        ("trainer-1 exited with code 137", Death.KILLED),
        ("Job 'raysubmit_1' failed", Death.AFTERMATH),
        ("段错误 (核心已转储)", Death.KILLED),
        ("E0101 api.py:869] failed (exitcode: -9) local_rank: 0 (pid: 1)", Death.KILLED),
        ("[ERROR] [launch.py:1:sigkill_handler] ['python'] exits with return code = -9", Death.KILLED),
        ("subprocess.CalledProcessError: Command 'x' died with <Signals.SIGKILL: 9>.", Death.KILLED),
        ("ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.", Death.KILLED),
        ("KeyboardInterrupt", Death.KILLED),
        (CHILD_FAILED.strip(), Death.AFTERMATH),
        ("subprocess.CalledProcessError: Command 'x' returned non-zero exit status 1.", Death.AFTERMATH),
        ("[E ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught collective operation timeout: W", Death.AFTERMATH),
        ("RuntimeError: [pair.cc:534] Connection closed by peer [10.0.0.1]:5", Death.AFTERMATH),
        ("srun: error: n1: task 0: Exited with exit code 1", Death.AFTERMATH),
    ],
)
@pytest.mark.parametrize("prefix", ["", "[rank2]: ", "\r 1%| | 1/90 [00:01<01:29,  1.00s/it]"])
def test_lone_line(read, prefix, line, kind):
    (crash,) = read(f"loading\n{prefix}{line}\n").crashes
    assert (crash.kind, crash.message, crash.span.line) == (kind, line, 2)


@pytest.mark.parametrize(
    "text",
    [
        "the code fails with ValueError: bad, see Traceback (most recent call last): above",
        "Raises:\n    ValueError: if x is negative",
        "│ ValueError: in a table of completions │",
        "Error: the answer should be 5",
        "Killed by a dragon, the knight fell",
        "Morto il re, viva il re",
        "2025-03-01 10:11:12,123 - ERROR - ValueError: no answer in this sample",
        traceback("TypeError: cannot compile", "W0301 10:11:12.123 7 torch/_dynamo/convert_frame.py:1125] "),
        traceback("TypeError: no plugin", "WARNING 03-01 10:11:12 [registry.py:40] "),
        'Exception ignored in: <function Pool.__del__>\nTraceback (most recent call last):\n  File "a.py", line 3',
        "a.py:3: UserWarning: CUDA out of memory may occur",
        "WARNING: caught RuntimeError: x, retrying",
        "collect2: error: ld returned 1 exit status",
        "{'loss': 0.5, 'grad_norm': nan, 'eval_loss': nan}",
        "so the loss: nan is what we fear",
        "  exitcode  : -15 (pid: 24765)  (SIGTERM)",
        "Could not find 'nvcc', using the CPU",
        "Exception ignored in: <function Pool.__del__>\n" + traceback("OSError: handle is closed"),
        "--- Logging error ---\n" + traceback("ValueError: I/O operation on closed file."),
    ],
)
def test_what_is_no_crash(read, text):
    assert not read(f"loading\n{text}\n").crashes


def test_interleaved_ranks(read):
    texts = [traceback(OOM.format(3), "[rank3]: "), traceback("KeyError: 'x'", "[rank0]: ").replace("run()", "load()")]
    texts.append(traceback(OOM.format(1), "[rank1]: "))
    log = read("".join(map("".join, zip(*(text.splitlines(True) for text in texts), strict=True))))
    assert [(crash.kind, crash.rank, crash.span.line, crash.frames[-1]) for crash in log.crashes] == [
        (Death.OUT_OF_MEMORY, 3, 13, "run()"),
        (Death.EXCEPTION, 0, 14, "load()"),
    ]


@pytest.mark.parametrize(
    "form",
    [
        lambda text: text,
        lambda text: text.partition("\n")[2],
        lambda text: re.sub(r"(?m)^ +", "", text),
        lambda text: textwrap.indent(text, "    "),
        lambda text: textwrap.indent(text, "    [rank0]: "),
        lambda text: "It fails:\n\n" + textwrap.indent(text, "    "),
        lambda text: "```\n" + textwrap.indent(text, "> ").replace("\n", "\r\n") + "```\n",
    ],
)
def test_pasted_traceback(read, form):
    (crash,) = read(form(traceback("omegaconf.errors.MissingMandatoryValue: no model"))).crashes
    assert crash.message == "omegaconf.errors.MissingMandatoryValue: no model"
    assert crash.frames == ('File "a.py", line 3, in main', "run()")


@pytest.mark.parametrize("width", range(60, 180, 7))
@pytest.mark.parametrize("prefix", ["", "[rank1]: "])
def test_wrapped_message(read, width, prefix):
    assert messages(read(textwrap.fill(prefix + INDIVISIBLE, width) + "\n\nWhy?\n")) == [INDIVISIBLE]


def test_wrapped_lines_of_another_rank_stay_out(read):
    text = '[rank0]: ValueError: the batch is wrong:\n[rank1]:   File\n"a.py", line 3\n[rank0]: - 3 against 4\n'
    assert messages(read(text)) == ["ValueError: the batch is wrong: - 3 against 4"]


def test_message_ends_where_other_output_begins(read):
    assert messages(read(traceback("ValueError: bad") + "Cleaning up the workers\n")) == ["ValueError: bad"]


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ("KeyError: 'x'", "ValueError: no x", ["ValueError: no x"]),
        (OOM.format(0), "RuntimeError: no model", [OOM.format(0), "RuntimeError: no model"]),
        ("KeyError: 'x'", CHILD_FAILED, ["KeyError: 'x'", CHILD_FAILED.strip()]),
    ],
)
def test_chained(read, first, second, kept):
    link = "\nDuring handling of the above exception, another exception occurred:\n\n"
    assert messages(read(traceback(first) + link + traceback(second))) == kept


def test_ray_wrapper_gives_the_inner_error(read):
    wrapper = "ray.exceptions.RayTaskError(AssertionError): \x1b[36mray::Runner.run()\x1b[39m (pid=1, ip=10.0.0.1)"
    (crash,) = read(traceback(wrapper) + '  File "b.py", line 9, in run\n    assert n\nAssertionError: no n\n').crashes
    assert (crash.message, crash.span.line, crash.frames[-1]) == ("AssertionError: no n", 8, "assert n")


def test_boxed_traceback(read):
    text = """\
╭───────── Traceback (most recent call last) ─────────╮
│ /src/train.py:12 in main                            │
│                                                     │
│   11 │   try:                                       │
│ ❱ 12 │   │   run()                                  │
╰─────────────────────────────────────────────────────╯
ValueError: bad
"""
    (crash,) = read(text).crashes
    assert (crash.message, crash.frames) == ("ValueError: bad", ('File "/src/train.py", line 12, in main', "run()"))


@pytest.mark.parametrize("between", ["starting\n", traceback(CHILD_FAILED), "\r  0%| | 0/9 [00:00<?, ?it/s]\n"])
def test_same_error_in_a_later_attempt(read, between):
    attempt = traceback("ValueError: bad", "[rank0]: ") + traceback("ValueError: bad", "[rank1]: ")
    log = read(attempt + between + attempt, LogPattern("start", "starting", stage=Stage.START))
    assert messages(log).count("ValueError: bad") == 2


def test_nan_loss_counts_once(read):
    log = read("{'loss': 1.0}\n" + "{'loss': nan}\n" * 3000, LogPattern("step", "'loss'", stage=Stage.STEP))
    assert [crash.span.line for crash in log.crashes] == [2]


def test_error_amid_text_that_quotes_errors(read):
    chatter = 'it prints Traceback (most recent call last): File "x" and ValueError: x\n' * 20_000
    log = read(chatter + traceback("KeyError: 'x'") + chatter)
    assert [(crash.message, crash.span.line) for crash in log.crashes] == [("KeyError: 'x'", 20_005)]


def test_flood_of_errors_keeps_the_first_and_the_last(read):
    found = messages(read("".join(traceback(f"KeyError: {index}") for index in range(8000))))
    assert (found[0], found[-1], len(found)) == ("KeyError: 0", "KeyError: 7999", 100)


@pytest.mark.parametrize("case", sorted(CASES.glob("real-*/case.json")), ids=lambda case: case.parent.name)
def test_real_runs_die_of_one_exception_or_none(read, case):
    fails = json.loads(case.read_text())["expect"].get("verdict") == "fails"
    for path in case.parent.glob("*.log"):
        kinds = [crash.kind for crash in read(path.read_bytes()).crashes]
        assert [kind for kind in kinds if kind not in (Death.AFTERMATH, Death.SHELL)] == [Death.EXCEPTION] * fails


def test_an_error_line_set_off_by_its_indent(read):
    assert messages(read(f"It fails with:\n\n    {INDIVISIBLE}\n\nWhy?\n")) == [INDIVISIBLE]


@pytest.mark.parametrize(
    "stamp",
    [
        "2025-03-01 10:11:12,123 - ",
        "2025-03-01 10:11:12 | ",
        "[Sat Mar  1 10:11:12 UTC 2025] ",
        "Sat Mar  1 10:11:12 AM CET 2025: ",
        "Mar 01 10:11:12 box train.sh[4242]: ",
        "1740823872.123456 ",
        "12.5s\t34\t",
        "2025-03-01 10:11:12,123 - INFO - ",
        "2025-03-01 10:11:12,123 - train.stderr - ERROR - ",
        "2025-03-01 10:11:12.123 | INFO     | __main__:write:40 - ",
        "[2025-03-01T10:11:12.123+0000] {subprocess.py:93} INFO - ",
        "[2025-03-01, 10:11:12 UTC] {pod_manager.py:418} INFO - [base] ",
        "ERROR 03-01 10:11:12 [core.py:390] ",
        "ERROR:root:",
        "any wrapper 7 says> ",
    ],
)
def test_time_stamps(read, stamp):
    assert messages(read(traceback("KeyError: 'text'", stamp))) == ["KeyError: 'text'"]


def test_a_prefix_may_change_its_numbers_from_line_to_line(read):
    lines = traceback("KeyError: 'text'").splitlines(True)
    (crash,) = read("".join(f"<t={index * 7}> {line}" for index, line in enumerate(lines))).crashes
    assert (crash.message, crash.span.line, crash.span.column) == ("KeyError: 'text'", 5, len("<t=28> ") + 1)


@pytest.mark.parametrize("key", ["log", "message", "textPayload"])
def test_json_lines_keep_their_line_numbers(read, draw, key):
    printed = [draw([0, 1, 2], 9), "two\nlines\n", *traceback("KeyError: 'é'").splitlines(True)]
    log = read("".join(json.dumps({key: text, "stream": "stderr"}) + "\n" for text in printed))
    assert [(crash.message, crash.span.line) for crash in log.crashes] == [("KeyError: 'é'", 7)]
    assert [(bar.last, bar.total) for bar in log.bars] == [(2, 9)]


def test_a_log_that_ends_inside_a_traceback(read):
    cut = 'Traceback (most recent call last):\n  File "a.py", line 3, in main\n    run()\n  File "b.p'
    (crash,) = read(f"loading\n{cut}").crashes
    assert ("ends inside a traceback" in crash.message, crash.span.line) == (True, 5)
    assert messages(read(traceback("KeyError: 'x'") + cut)) == ["KeyError: 'x'"]


def test_a_data_loaders_wrapper_gives_the_workers_error(read):
    outer = traceback("KeyError: Caught KeyError in DataLoader worker process 0.")
    assert messages(read(f"{outer}Original {traceback('KeyError: 7')}")) == ["KeyError: 7"]


@pytest.mark.parametrize(
    "line",
    [
        "[ERROR] [launch.py:1:sigkill_handler] ['python', 'a.py', '--eval_strategy', 'no'] exits with return code = 1",
        "subprocess.CalledProcessError: Command '['python', '--eval_strategy', 'no']' returned non-zero exit status 1.",
        "x.sh: line 9: 4242 Killed                  python train.py --eval_strategy no",
    ],
)
def test_a_repeated_command_is_no_part_of_the_error(read, line):
    (message,) = messages(read(line))
    assert "eval_strategy" not in message
    assert message.startswith(line[:24])


@pytest.mark.parametrize(
    ("norms", "line"),
    [
        (["1.0", "nan", "nan", "nan"], 2),
        (["1.0", "nan", "1.0", "nan", "nan", "nan"], 4),
        (["1.0"] * 500 + ["nan"] * 500, 501),
        (["nan"] * 20, 1),
        (["nan"] * 8, None),
        (["1.0", "nan", "nan"], None),
        (["1.0", "nan", "nan", "nan", "2.0"], None),
    ],
)
def test_a_gradient_that_stays_nan(read, norms, line):
    log = read("".join(f"{{'loss': 0.0, 'grad_norm': {norm}, 'epoch': {index}}}\n" for index, norm in enumerate(norms)))
    assert (log.nan_gradient.span.line if log.nan_gradient else None) == line
