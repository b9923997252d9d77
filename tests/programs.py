"""Evaluates programs for the tests, and makes random ones."""

import random
import textwrap

from analyzer.files import DiskFiles, Workspace
from analyzer.launch.model import Layout
from analyzer.python.evaluation import run
from analyzer.python.interpreter.machine import Invocation
from analyzer.python.runtime.events import Called
from analyzer.python.sources import parse
from analyzer.shell.model import Word
from analyzer.source import Source, Span
from analyzer.values import Value


def evaluated(text, *arguments, folder="/nonexistent", environment=None, processes=None):
    """The machine after `python train.py ARGUMENTS`, or torchrun with so many processes."""
    files, path = DiskFiles(), f"{folder}/train.py"
    words = [Word(word, Span("train.sh", line, 1, line, 9)) for line, word in enumerate(("train.py", *arguments), 1)]
    variables = {name: words[0]._replace(text=value) for name, value in (environment or {}).items()}
    gpus = Value.unknown()
    layout = Layout.single(gpus) if processes is None else Layout.of(Value(1), Value(processes), gpus)
    invocation = Invocation(words[0], tuple(words[1:]), variables, layout, Workspace(files, path))
    return run(invocation, parse(Source(path, textwrap.dedent(text)), files))


def calls(m, name):
    return [event for event in m.events if isinstance(event.what, Called) and event.what.callee.last_name == name]


def variable(m, name):
    return m.imports.main.look_up(m, name)


class Programs:
    """Programs over the numbers a to d, a list, a dict and an instance. `random.random() < 0.5` is not known to us."""

    PRELUDE = """\
import random
class Box:
    size = 1
    def __init__(self, size):
        self.size = size
    def grow(self, by=1):
        self.size += by
        return self.size
    @property
    def double(self):
        return self.size * 2
class Crate(Box):
    def grow(self, by=2):
        return super().grow(by) + 1
def count(n):
    for i in range(n):
        if i != 1:
            yield i
a, b, c, d = 1, 2, 3, 4
items, table, box = [1, 2], {"x": 1}, Crate(5)
"""
    RESULTS = ("a", "b", "c", "d", "items", "table", "size", "result")

    def __init__(self, seed, unknowns):
        self.random = random.Random(seed)
        self.unknowns = unknowns

    def text(self):
        body = self.block(2, "function")
        lines = ["def helper(p, q=3):", "    global a, b, c, d, box", *indented(body), "    return p + q"]
        self.has_helper = True
        lines += [*self.block(3, ""), "result = helper(a % 5)", "size = box.size"]
        return self.PRELUDE + "\n".join(lines) + "\n"

    has_helper = False

    def pick(self, *options):
        return self.random.choice(options)

    def number(self, depth=2):
        if depth == 0 or self.random.random() < 0.3:
            return self.pick("a", "b", "c", "d", "0", "1", "2", "7", "-3", "box.size", "len(items)", "box.double")
        x, y = self.number(depth - 1), self.number(depth - 1)
        return self.pick(
            *(f"({x} + {y})", f"({x} - {y})", f"({x} * {y} % 11)", f"({x} // 2)", f"({x} % 3)", f"max({x}, {y})"),
            *(f"({x} if {self.condition(depth - 1)} else {y})", f"({x} or {y})", f"({x} and {y})", f"abs({x})"),
            *(f"table.get({self.key()}, {x})", f"int(str({x}))", f"sum([v + {x} for v in items[:4] if v % 2])"),
            *(f"len(f'{{a:03d}}-%d' % {y})", f"(lambda v, w={y}: v - w)({x})", f"int({x} / 2)", f"box.grow({x} % 3)"),
            f"helper({x} % 4)" if self.has_helper else x,
        )

    def key(self):
        return self.pick("'x'", "'y'", "'z'")

    def condition(self, depth=1):
        if self.unknowns and self.random.random() < 0.35:
            return "random.random() < 0.5"
        x, y = self.number(depth), self.number(depth)
        simple = (f"{x} < {y}", f"{x} == {y}", f"{x} in items", f"{self.key()} in table", f"not {x}", f"0 <= {x} < {y}")
        if depth and self.random.random() < 0.3:
            return f"({self.condition(0)} {self.pick('and', 'or')} {self.condition(0)})"
        return self.pick(*simple)

    def block(self, depth, inside):
        return [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, inside)]

    def statement(self, depth, inside):
        name = self.pick("a", "b", "c", "d")
        if depth and self.random.random() < 0.55:
            return self.compound(depth - 1, inside, name)
        jumps = [*(["break", "continue"] if "loop" in inside else []), *(["raise KeyError"] if "try" in inside else [])]
        jumps += [f"return {self.number(1)}"] if "function" in inside else []
        if jumps and self.random.random() < 0.35:
            return [f"if {self.condition()}:", f"    {self.pick(*jumps)}"]
        value = self.number()
        return [
            self.pick(
                *(f"{name} = {value}", f"{name} += {value} % 9", f"{name} = {self.random.randint(0, 3)}"),
                *(f"items.append({value})", f"table[{self.key()}] = {value}", f"table.pop({self.key()}, 0)"),
                *(f"box.size = {value}", f"a, b = b, {value}", f"items[0] = {value}", f"box = Box({value})"),
                f"{name} = table[{self.key()}]" if "try" in inside else f"table.setdefault({self.key()}, {value})",
            )
        ]

    def compound(self, depth, inside, name):
        kind = self.pick("if", "if", "for", "while", "try")
        if kind == "if":
            then, otherwise = self.block(depth, inside), self.block(depth, inside)
            return [f"if {self.condition()}:", *indented(then), "else:", *indented(otherwise)]
        if kind == "try":
            lines = ["try:", *indented(self.block(depth, f"{inside} try")), "except KeyError:"]
            lines += indented(self.block(depth, inside))
            return [*lines, *self.pick([], [], ["finally:", f"    {name} += 1"], ["else:", f"    {name} = 9"])]
        body = indented(self.block(depth, f"{inside} loop"))
        ending = self.pick([], [], ["else:", f"    {name} = 8"])
        if kind == "while":
            return [f"n{depth} = 0", f"while n{depth} < 3:", f"    n{depth} += 1", *body, *ending]
        source = self.pick("range(3)", f"range({name} % 3)", "items[:2]", "count(3)", "(4, 5)")
        head = self.pick(f"for {name} in {source}:", f"for {name}, _ in enumerate({source}, 1):")
        return [head, *body, *ending]


def indented(lines):
    return [f"    {line}" for line in lines]
