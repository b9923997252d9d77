"""Programs that would never end, or would fill the memory."""

import subprocess
import sys

import pytest

HOSTILE = {
    "endless loop": "n = 0\nwhile True:\n    n += 1",
    "long loops": "n = 0\n" + "".join(" " * n + f"for i{n} in [1] * 999:\n" for n in range(15)) + " " * 15 + "n += 1",
    "nested loops": "n = 0\n" + "".join(" " * n + "while go():\n" for n in range(18)) + " " * 18 + "n += 1",
    "recursion": "def f(n):\n    return f(n + 1) + f(n + 2) + f(n + 3) + f(n + 4)\nf(0)",
    "import cycle": "from first import a\nprint(a)",
    "power": "x = 10**10**10\ny = 1 << 10**12\nz = round(1, -10**9)\nw = pow(9, 9**12)",
    "long text": "x = 'a' * 10**12\ns = 'ab'\nfor _ in [0] * 99:\n s += s\nf'{1:99999999999}'\n'%999999999999d' % 1",
    "long list": "x = [0] * 10**12\ny = [1]\nfor _ in [0] * 99:\n    y = y + y\nlist(range(10**12))",
    "list of itself": "import copy\nx = []\nx.append(x)\nprint(str(x), x == [x], copy.deepcopy(x))",
    "doubling tree": "x = [1]\nfor _ in [0] * 99:\n    x = [x, x]\nprint(str(x), x == x, {(x, x): 1})",
    "doubling sum": "x = rows()\nfor _ in [0] * 500:\n    x = x + x\nassert x",
    "many branches": "x = 0\n" + "if rows():\n    x += 1\n" * 5000,
    "doubling choice": "x = Net()\nfor _ in [0] * 99:\n x = x if go() else [x, x][go()]\nfor y in go():\n"
    " y.backward()\n x.step()\n next(x)\nassert x is None",
    "eval of itself": "s = 'eval(s)'\neval(s)\nexec(open('train.py').read())",
}
CAPPED = "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)); from analyzer import cli; "


@pytest.mark.parametrize("name", HOSTILE)
def test_an_answer_within_a_gigabyte(write, name):
    files = {"first.py": "from second import a", "second.py": "from first import a"}
    folder = write({"train.sh": "torchrun --nproc_per_node 2 train.py", "train.py": HOSTILE[name], **files})
    program = CAPPED + "sys.exit(cli.run(sys.argv[1:]))"
    done = subprocess.run([sys.executable, "-c", program, folder / "train.sh"], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
