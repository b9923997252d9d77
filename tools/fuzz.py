"""Looks for input on which `analyze` raises or is slow. It needs atheris: `pip install atheris`.

python tools/fuzz.py shell|grammars|logs|python SECONDS FOLDER

An input is one byte that picks a case of fixtures/cases, then the text that takes the place of its script, of its last
Hydra overrides, of its log or of its entry script.
Each goes through the target's layer, and some through the whole analysis and two
reports. FOLDER keeps the corpus, and gets one case with its traceback for each place that raised.
"""

import ast
import io
import json
import os
import pkgutil
import random
import re
import shlex
import shutil
import sys
import time
import traceback
import zlib
from contextlib import suppress
from functools import cache
from importlib import import_module
from inspect import isclass, isfunction
from pathlib import Path

import atheris

from analyzer.config.model import Facts, Request
from analyzer.errors import InputError
from analyzer.files import DiskFiles, decode
from analyzer.frameworks.registry import REGISTRY, load
from analyzer.logs.scan import scan
from analyzer.pipeline.analysis import analyze
from analyzer.report import json as json_report
from analyzer.report import text as text_report
from analyzer.report.common import Options
from analyzer.settings.hydra.interpolation import parse_interpolation
from analyzer.settings.hydra.overrides import UnknownFunction, parse_override
from analyzer.settings.hydra.syntax import Unparsable
from analyzer.shell.model import Word
from analyzer.shell.script import evaluate
from analyzer.source import Source

LAYERS = {
    "shell": "analyzer.shell",
    "grammars": "analyzer.settings.hydra",
    "logs": "analyzer.logs",
    "python": "analyzer.python",
}
# One input in so many gets the whole analysis.
WHOLE_EVERY = 8
FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
MAX_INPUT_BYTES = 4000
SLOW_SECONDS = 5
NUMBERS = [b"0", b"1", b"-1", b"0.5", b"1e999", b"nan", b"inf", b"", b"9" * 18, b"9" * 400, b"None", "²".encode()]
OVERRIDES = [
    b"+a.b=[1,{c:'d e'},null]\n~trainer.logger\n++x=range(1,3)\ndata.train_batch_size=${a.b[0]}",
    b"+a=${oc.select:b,${oc.env:HOME,'x'}}\n+b=\\${c}_${.a}\ngroup@pkg=choice(a,b)\n--multirun",
]
EXPRESSIONS = [
    *["A", "A", "A", "None", "0", "-1", "0.5", "''", "'x'", "[]", "{}", "10**10**10", "float('inf')", "float('nan')"],
    *["A + B", "A * B", "A % B", "A // B", "A < B", "A in B", "A[B]", "A[B:]", "A(B)", "A(*B)", "A(**B)", "[A, B]"],
    *["{A: B}", "{A, B}", "A if unknown else B", "A or B", "[A for _ in B]", "lambda *a: A", "not A", "A == B"],
    *[f"{name}(A)" for name in "len int float str list dict set iter next vars range sorted eval type sum max".split()],  # noqa: SIM905
    *[f"{name}(A, B)" for name in "getattr isinstance zip enumerate round min map pow divmod range".split()],  # noqa: SIM905
    *[f"A.{name}(B)" for name in "append update get pop split join format extend index replace".split()],  # noqa: SIM905
]


def cases(target):
    """Each case's folder, with its paths, the one that is replaced and that one's text."""
    for path in sorted(Path("cases").glob("*/case.json")):
        names = [name for name in json.loads(path.read_bytes())["args"] if (path.parent / name).is_file()]
        name = next((name for name in names if name.endswith(".log" if target == "logs" else ".sh")), None)
        if target == "python":
            name = next(
                (one.name for one in path.parent.glob("*.py") if name and one.name in script_of(path, name)), None
            )
        if name and (target != "grammars" or b"verl." in (path.parent / name).read_bytes()):
            yield path.parent.resolve(), names, name, (path.parent / name).read_bytes()


def script_of(case, name):
    return (case.parent / name).read_text(errors="replace")


def seeds(target, text):
    if target == "grammars":
        return [b"\n".join(re.findall(rb"[+\w]+\.[\w.]+=\S+", text)[:8]), *OVERRIDES]
    return [text if len(text) < MAX_INPUT_BYTES else text[: MAX_INPUT_BYTES // 2] + text[-MAX_INPUT_BYTES // 2 + 1 :]]


def mutate(data, max_size, seed):
    """Changes a number, or the bytes of one line, so that most of the text still means something."""
    chance = random.Random(seed)
    is_number = chance.random() < 0.3
    if not is_number and data.startswith((b"import", b"from"), 1):
        return mutate_python(data, chance)[:max_size]
    places = list(re.compile(rb"\d+" if is_number else rb"[^\r\n]+[\r\n]?").finditer(data, 1))
    if not places or chance.random() < 0.2:
        return atheris.Mutate(data, max_size)
    place = chance.choice(places)
    new = chance.choice(NUMBERS) if is_number else atheris.Mutate(place[0], len(place[0]) + 40)
    return (data[: place.start()] + new + data[place.end() :])[:max_size]


def mutate_python(data, chance):
    """Puts another expression in the place of one, so that the text still parses."""
    try:
        tree = ast.parse(data[1:])
    except (SyntaxError, ValueError):
        return data[:1] + b"import os\nprint(1)\n"
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.expr) and node.lineno == node.end_lineno]
    if not nodes:
        return data
    old, lines = chance.choice(nodes), data[1:].split(b"\n")
    one, other = (ast.unparse(chance.choice(nodes)) for _ in range(2))
    new = chance.choice(EXPRESSIONS).replace("A", f"({one})").replace("B", f"({other})").encode()
    line = lines[old.lineno - 1]
    lines[old.lineno - 1] = line[: old.col_offset] + new + line[old.end_col_offset :]
    mutated = b"\n".join(lines)
    with suppress(SyntaxError, ValueError):
        ast.parse(mutated)
        return data[:1] + mutated
    return data


def with_overrides(script, text):
    words = b" ".join(shlex.quote(line).encode() for line in text.decode(errors="replace").split("\n"))
    return re.sub(rb"(?s)verl\.(?:.*?[^\\](?=\n| 2>| \|))", lambda command: command[0] + b" " + words, script, count=1)


def instrument(layer):
    """Only the layer's coverage guides the search: measuring the whole package leaves a few inputs a second."""
    for found in pkgutil.walk_packages(import_module(layer).__path__, f"{layer}."):
        members = list(vars(import_module(found.name)).values())
        members += [method for member in members if isclass(member) for method in vars(member).values()]
        for function in {member for member in members if isfunction(member) and member.__module__ == found.name}:
            atheris.instrument_func(function)


@cache
def log_patterns():
    return [pattern for one in REGISTRY for pattern in load(one).log_patterns]


def read_layer(target, data):
    if target == "python":
        # What an entry script does depends on its launch, so each input gets the whole analysis.
        return
    if target == "shell":
        evaluate(decode("train.sh", data), DiskFiles(confined_to=os.curdir))
    elif target == "logs":
        scan("train.log", io.BytesIO(data), log_patterns())
    else:
        source = Source("train.sh", data.decode(errors="replace"))
        for index, line in enumerate(source.lines):
            parse_interpolation(line)
            with suppress(Unparsable, UnknownFunction):
                parse_override(Word(line, source.line_span(index)))


def fault_of(target, data, names):
    """A name for what went wrong, and its description."""
    start = time.process_time()
    try:
        with suppress(InputError):
            read_layer(target, data)
        if target == "python" or zlib.crc32(data) % WHOLE_EVERY == 0:
            analysis = analyze(Request(names, Facts(), None, True), DiskFiles(confined_to=os.curdir))
            json.dumps(json.loads(json_report.render(analysis, Options())), allow_nan=False)
            text_report.render(analysis, Options(show_settings=True))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}", traceback.format_exc()
    seconds = time.process_time() - start
    return (f"slow-{seconds:.0f}", "") if seconds > SLOW_SECONDS else None


def main(target, seconds, folder):
    folder = Path(folder).resolve() / target
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    shutil.copytree(FIXTURES / "cases", folder / "cases", dirs_exist_ok=True)
    os.chdir(folder)
    os.environ["ANALYZE_TRACEBACK"] = "1"
    chosen = list(cases(target))
    starts = [bytes([index]) + seed for index, case in enumerate(chosen) for seed in seeds(target, case[-1])]
    if target == "shell":
        starts += [b"\0" + path.read_bytes() for path in sorted((FIXTURES / "argv").glob("*.sh"))]
    for index, start in enumerate(starts):
        (folder / "corpus" / f"seed-{index}").write_bytes(start)

    def try_input(data):
        case, names, name, original = chosen[data[0] % len(chosen) if data else 0]
        text = with_overrides(original, data[1:]) if target == "grammars" else data[1:]
        os.chdir(case)
        Path(name).write_bytes(text)
        if (fault := fault_of(target, data[1:], names)) and not (find := folder / fault[0]).exists():
            shutil.copytree(case, find)
            (find / "traceback.txt").write_text(fault[1])

    options = [f"-max_total_time={seconds}", f"-max_len={MAX_INPUT_BYTES}", "-timeout=120", "-print_final_stats=1"]
    options += [f"-artifact_prefix={folder}/", str(folder / "corpus")]
    instrument(LAYERS[target])
    atheris.Setup([sys.argv[0], *options], try_input, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in LAYERS:
        sys.exit(__doc__)
    main(*sys.argv[1:])
