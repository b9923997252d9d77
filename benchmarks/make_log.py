"""Composes a large Trainer log, for benchmarks: `python -m benchmarks.make_log OUT MEGABYTES [MODE]`.

It holds two attempts, in each of which one rank runs out of memory. The line numbers of those errors are printed.
"""

import argparse
import random
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

MODES = {
    "sparse": "sampled text between the steps",
    "dense": "every rank prints metric records",
    "redraws": "nothing but redraws of the bar, with no newline",
}
TOTAL_STEPS = 2400
STEPS_AN_ATTEMPT = 1000
_EVALUATION_STEPS = 100
_EVALUATION_BATCHES = 64
_RANKS = 8
_ATTEMPTS = 2
_VOCABULARY = "first we add 7/8 to each side , so the loss of a step is an error ; then x = 41 ✓ 所以 <answer> done"
_ERROR = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.50 GiB."


def _redraw(done: int, total: int, pace: int) -> str:
    clocks = [f"{seconds // 60:02}:{seconds % 60:02}" for seconds in (done * pace, (total - done) * pace)]
    times = f"{clocks[0]}<{clocks[1]}, {pace:.2f}s/it" if done else "00:00<?, ?it/s"
    return f"\r{done / total:4.0%}|{'█' * (done * 10 // total):<10}| {done}/{total} [{times}]"


def _record(step: int, rng: random.Random) -> str:
    rate = 2e-5 * (TOTAL_STEPS - step) / TOTAL_STEPS
    metrics = {"loss": round(rng.uniform(0, 3), 4), "grad_norm": rng.uniform(0, 9), "learning_rate": rate}
    return f"{metrics | {'num_tokens': step * 8192.0, 'epoch': round(step / TOTAL_STEPS, 2)}}\n"


def _attempt(mode: str, bytes_a_step: int, rng: random.Random) -> Iterator[str]:
    samples = [" ".join(rng.choices(_VOCABULARY.split(), k=rng.randint(30, 110))) + "\n" for _ in range(500)]
    yield _redraw(0, TOTAL_STEPS, 3)
    for step in range(1, STEPS_AN_ATTEMPT + 1):
        redraw = _redraw(step, TOTAL_STEPS, 3)
        if mode == "redraws":
            yield redraw * (1 + bytes_a_step // len(redraw.encode()))
            continue
        yield redraw + _record(step, rng)
        if step % _EVALUATION_STEPS == 0:
            batches = range(_EVALUATION_BATCHES + 1)
            yield "".join(f"\n{_redraw(done, _EVALUATION_BATCHES, 1)}\x1b[A" for done in batches) + "\n"
        lines = [_record(step, rng) for _ in range(_RANKS)] if mode == "dense" else rng.sample(samples, _RANKS)
        filling = "".join(f"[rank{rank}]: {line}" for rank, line in enumerate(lines))
        yield filling * round(bytes_a_step / len(filling.encode()))


def _death(mode: str) -> str:
    if mode == "redraws":
        return _ERROR
    traceback = ("Traceback (most recent call last):", '  File "train.py", line 61, in <module>', _ERROR)
    return "".join(f"[rank5]: {text}\n" for text in traceback)


def write_log(out: BinaryIO, megabytes: float, mode: str) -> list[int]:
    """Returns the line number of each attempt's error."""
    rng = random.Random(0)
    bytes_a_step = int(megabytes * 1e6 / (_ATTEMPTS * STEPS_AN_ATTEMPT))
    line = 1
    error_lines = []
    for _ in range(_ATTEMPTS):
        for text in chain(_attempt(mode, bytes_a_step, rng), [_death(mode)]):
            if _ERROR in text:
                error_lines.append(line + text.count("\n", 0, text.index(_ERROR)))
            out.write(text.encode())
            line += text.count("\n")
    return error_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("megabytes", type=float)
    modes = "; ".join(f"{mode}: {meaning}" for mode, meaning in MODES.items())
    parser.add_argument("mode", nargs="?", choices=MODES, default="sparse", help=modes)
    options = parser.parse_args()
    with open(options.out, "wb") as out:
        print(*write_log(out, options.megabytes, options.mode))


if __name__ == "__main__":
    main()
