import pytest

from analyzer.logs.model import LogPattern
from analyzer.logs.reader import search

TOTAL = LogPattern("total", "Total steps =", r"^ *Total steps = (?P<total>[\d,]+)(?P<unit> steps)?$")
RECORD = LogPattern("record", "'loss'", r"^\{'loss': (?P<loss>[\d.]+).*'epoch': (?P<epoch>[\d.]+)")


@pytest.fixture(params=["search", "automaton"])
def either_finder(request, monkeypatch):
    if request.param == "automaton":
        monkeypatch.setattr(search, "SMALL_BYTES", 0)


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "\ufeff",
        "[rank0]: ",
        "[default0]:",
        "[trainer0|0]:",
        "[default1]:[rank9]: ",
        " 3: ",
        "[1,0]<stdout>:",
        "gpu-node-01: ",
        "10.0.0.4: ",
        "worker1: ",
        "(TaskRunner pid=41) ",
        "\x1b[36m(WorkerDict pid=2, ip=10.0.0.4)\x1b[0m ",
        "[36m(pid=3)[0m ",
        "^[[36m(pid=3)^[[0m ",
        "[pod/job-0/trainer] 2025-03-01T10:00:00.123456789Z ",
        "2025-03-01T10:00:00.1+01:00 stdout F ",
        "trainer-1  | ",
        "[2025-03-01 10:00:00,123] ",
        "Mar 01 10:00:00 ",
        "[10:00:00] ",
        "> ",
        ">> ",
        "> [rank0]: ",
    ],
)
@pytest.mark.parametrize("ending", ["", "\n", "\r\n", " [repeated 7x across cluster]\n", "\x1b[0m  \n"])
def test_prefixes_and_endings(read, prefix, ending):
    hit = read(f"{prefix}Total steps = 1,200{ending}", TOTAL).last("total")
    assert (hit.text, hit.groups, hit.number("total").data) == ("Total steps = 1,200", {"total": "1,200"}, 1200)
    assert hit.span.text[hit.span.column - 1 : hit.span.end_column - 1] == hit.text


@pytest.mark.parametrize(
    "text",
    [
        "**Total steps = 1,200**",
        "**Total steps** = 1,200",
        "`Total steps = 1,200`",
        "Total steps = `1,200`",
        "```Total steps = 1,200```",
        "My log\n\n```text\nTotal steps = 1,200\n```\n",
        "\x1b[1mTotal\x1b[0m steps = \x1b[36m1,200\x1b[0m",
    ],
)
def test_pastes(read, text):
    assert read(text, TOTAL).last("total").groups == {"total": "1,200"}


@pytest.mark.parametrize("rest", ["Total steps =\n1,200", "Total\nsteps = 1,200"])
def test_wrapped_line(read, rest):
    pattern = LogPattern("total", "Total steps =", r"Total steps = (?P<total>[\d,]+)")
    assert read(f"{'[INFO|trainer.py:2411] >>':60}{rest}\n", pattern).last("total").groups == {"total": "1,200"}


def test_wrapped_record(read):
    log = read("{'loss': 0.5, 'grad_norm':\n1.0, 'learning_rate': 1e-05,\n'epoch': 0.25}\n", RECORD)
    assert log.last("record").groups == {"loss": "0.5", "epoch": "0.25"}


@pytest.mark.parametrize("line", ["bf16: true", "fp16: false", "beta1: 0.9", "***** Running training *****", "f(**kw)"])
def test_what_is_no_prefix_or_decoration(read, line):
    assert read(line, LogPattern("any", line[1:4])).last("any").text == line


def test_needle_in_a_prefix(read):
    log = read("(main_task pid=7) hello\n", LogPattern("old", "main_task pid=", r"main_task pid=(?P<pid>\d+)"))
    assert log.last("old").groups == {"pid": "7"}


def test_lines_count_at_newlines_and_columns_from_the_last_return(read, either_finder):
    span = read("a\r\nb\rc\n\rfirst\r答案 é x=5 y\r\n", LogPattern("x", "x=", r"x=\d")).last("x").span
    assert (span.line, span.column, span.end_column, span.text) == (3, 6, 9, "答案 é x=5 y")


@pytest.mark.parametrize("prefix", ["", "[rank0]: "])
def test_text_glued_to_a_bar(read, draw, prefix):
    log = read(draw([0, 1], 9) + prefix + "{'loss': 0.5, 'epoch': 0.1}\n", RECORD)
    assert log.last("record").text == "{'loss': 0.5, 'epoch': 0.1}"


def test_needles_that_overlap_or_are_equal(read, either_finder):
    found = ["filter dataset len", "dataset len", "dataset len", "len: 7", "filter"]
    log = read("filter dataset len: 7\n", *(LogPattern(str(index), needle) for index, needle in enumerate(found)))
    assert [log.last(str(index)).span.column for index in range(5)] == [1, 8, 8, 16, 1]


def test_first_and_last_hits_and_count(read, either_finder):
    pattern = LogPattern("even", "step ", r"step (?P<step>\d*[02468]) ", counted=True)
    log = read("".join(f"step {step} and step x\n" for step in range(1, 1001)), pattern)
    assert [hit.span.line for hit in log.all("even")] == [*range(2, 81, 2), *range(922, 1001, 2)]
    assert log.counts == {"even": 1000}


def test_following_lines_keep_indentation_and_skip_blanks_and_other_workers(read):
    text = "(A pid=1) config:\r\n(A pid=1)   n: 5\r\n(B pid=2) loading\r\n(A pid=1) \r\n(A pid=1) end\r\nmore\r\n"
    following = read(text, LogPattern("dump", "config:", following=3)).last("dump").following
    assert [(line.text, line.span.line) for line in following] == [("  n: 5", 2), ("end", 5), ("more", 6)]


def test_few_long_dumps_are_kept(read):
    log = read("config:\n  a: 1\n" * 50, LogPattern("dump", "config:", following=1000))
    assert [hit.span.line for hit in log.all("dump")] == [1, 3, 5, 95, 97, 99]


def test_very_long_line(read):
    hit = read("a\n" + "x" * 3_000_000 + " n=5 " + "y" * 3_000_000, LogPattern("n", "n=", r"n=(?P<n>\d)")).last("n")
    assert (hit.groups, hit.span.line) == ({"n": "5"}, 2)
    assert len(hit.span.text) < 100_000


@pytest.mark.parametrize(("regex", "column"), [(r"steps \K\d", 7), (r"(?:stops){e<=1} \d", 1)])
def test_syntax_of_the_regex_package(read, regex, column):
    assert read("steps 5\n", LogPattern("steps", "steps", regex)).last("steps").span.column == column


def test_pattern_that_backtracks_for_ever_is_given_up(read):
    log = read(f"go {'a' * 5000}!\ngo aa\n", LogPattern("slow", "go ", r"go (?:a|aa)+$"))
    assert [hit.span.line for hit in log.all("slow")] == [2]
