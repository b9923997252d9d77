"""Generated parsers and command lines, against the real argparse."""

import contextlib
import io
import random

from analyzer.python.configuration.commands import Parsed
from analyzer.python.runtime.containers import to_python
from tests.programs import evaluated, variable

DECLARATIONS = {
    "'--batch_size', '-b', type=int, default=4": ["--batch_size 8", "-b 2", "-b16", "--batch_size=3", "--batch 5"],
    "'--lr', '--learning-rate', type=float, default='1e-3'": ["--lr 3e-4", "--learning-rate=2", "--lr -1", "--lr x"],
    "'--name', required=True": ["--name a", "--name=b=c", "--name", "--nam 7"],
    "'--mode', choices=['a', 'b'], default='a'": ["--mode b", "--mode c"],
    "'--fp16', action='store_true'": ["--fp16", "--fp16", "--fp16=1"],
    "'--no-eval', dest='evaluate', action='store_false'": ["--no-eval", "--no_eval"],
    "'--betas', type=float, nargs=2, default=[0.9, 0.99]": ["--betas 0.1 0.2", "--betas 0.1 0.3", "--betas 1"],
    "'--files', nargs='+'": ["--files a", "--files a b c", "--files"],
    "'--tag', action='append'": ["--tag x", "--tag y --tag z"],
    "'--resume', nargs='?', const='last'": ["--resume", "--resume here"],
    "'--verbose', '-v', action='count', default=0": ["-v", "-v --verbose"],
    "'--shuffle', type=bool, default=True": ["--shuffle False", "--shuffle="],
    "'--amp', action=argparse.BooleanOptionalAction": ["--amp", "--no-amp"],
    "'--steps', type=lambda text: int(float(text)), default=1": ["--steps 1e3", "--steps 20"],
    "'--max_len', type=int": ["--max_len 7", "--max_len 2e2", "--max 1"],
    "'--max_epochs', type=int, default=1": ["--max_epochs 3", "--max_e 2", "--max_epoch 4"],
}


def generated(seed):
    chance = random.Random(seed)
    chosen = chance.sample(sorted(DECLARATIONS), 5)
    lines = ["import argparse", "parser = argparse.ArgumentParser()"]
    lines += [f"parser.add_argument({declaration})" for declaration in chosen]
    parts = [chance.choice(DECLARATIONS[one]) for one in chosen if chance.random() < 0.7]
    parts += [chance.choice(["--other 1", "word"])] if chance.random() < 0.1 else []
    chance.shuffle(parts)
    if chance.random() < 0.3:
        lines.append("parser.add_argument('config')")
        parts.insert(0, "a.yaml")
    if chance.random() < 0.2:
        lines.append("parser.set_defaults(batch_size=32, extra='x')")
    return "\n".join(lines), " ".join(parts).split()


def real(text, words):
    scope = {}
    exec(text, scope)
    with contextlib.suppress(SystemExit), contextlib.redirect_stderr(io.StringIO()):
        return vars(scope["parser"].parse_args(words))
    return None


def test_the_same_values_and_the_same_refusals():
    refusals = 0
    for seed in range(400):
        text, words = generated(seed)
        m = evaluated(f"{text}\nvalues = vars(parser.parse_args())", *words)
        (parsed,) = (event.what for event in m.events if isinstance(event.what, Parsed))
        is_refused = any(failure.certain for failure in parsed.verdict.failures())
        refusals += 1 if is_refused else 0
        assert (None if is_refused else to_python(variable(m, "values"))) == real(text, words), (text, words)
    assert 100 < refusals < 300
