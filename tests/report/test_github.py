import pytest

from analyzer.report.github import command as workflow_command
from tests.repository import GRPO


@pytest.fixture(autouse=True)
def _no_workspace(monkeypatch):
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)


def test_the_worst_come_first_with_their_places(write, command):
    folder = write({"a.sh": f"{GRPO} 3", "b,c.sh": f"\n{GRPO} 2"})
    lines = command(".", "--with", "trl==0.15.2", "--format", "github", folder=folder).out.splitlines()
    # Under `--nproc_per_node 3`.
    assert lines[0].startswith("::error file=b%2Cc.sh,line=2,endLine=2,col=10,endColumn=28,title=batch-not-divisible::")
    assert lines[-1].startswith("::notice file=a.sh,")


def test_paths_start_at_the_checkout(write, command, monkeypatch):
    folder = write({"x/a.sh": f"{GRPO} 3"})
    monkeypatch.setenv("GITHUB_WORKSPACE", str(folder))
    assert " file=x/a.sh," in command("a.sh", "--format", "github", folder=folder / "x").out


def test_no_text_can_start_another_command():
    line = workflow_command("error", ["100%0A\r::stop-commands::x ##[group]", "help"], file="a:b,c\n")
    assert line == "::error file=a%3Ab%2Cc␊::100%250A␍::stop-commands::x ## [group]%0Ahelp\n"
