"""The suite's command."""

from __future__ import annotations

import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from textwrap import indent

import click

from conformance.compare import disagreements
from conformance.environments import ROOT, label, prepare
from conformance.real import Runner
from conformance.trials import Trial, draw

# The sets that docs/conformance.md reports.
RELEASES = (
    ("transformers==4.49.0", "trl==0.15.2", "accelerate==1.4.0"),
    ("transformers==4.51.3", "trl==0.17.0", "accelerate==1.6.0"),
    ("transformers==4.53.3", "trl==0.19.1", "accelerate==1.8.1"),
    ("transformers==4.57.1", "trl==0.24.0", "accelerate==1.11.0"),
    ("transformers==5.27.1", "trl==1.21.0", "accelerate==1.16.0"),
)


def _check_pins(_context: click.Context, _option: click.Parameter, pins: Sequence[str]) -> Sequence[str]:
    if wrong := [pin for pin in pins if not re.fullmatch(r"\w[\w.-]*==\d[\w.+]*", pin)]:
        raise click.BadParameter(f"{wrong[0]} is not NAME==VERSION")
    if pins and not {"transformers", "trl"} <= {pin.partition("==")[0] for pin in pins}:
        raise click.BadParameter("give the versions of both transformers and trl")
    return pins


@click.command(context_settings={"show_default": True})
@click.option("--with", "pins", multiple=True, metavar="NAME==VERSION", callback=_check_pins, help="A release to run.")
@click.option("--torch", default="2.13.0", metavar="VERSION", help="The torch that all releases share.")
@click.option("--count", default=50, type=click.IntRange(min=1), help="Launches for each set of releases.")
@click.option("--seed", default=1, help="Another seed draws other launches.")
@click.option("--reuse", is_flag=True, help="Compare with the real runs kept from last time, where there are any.")
def main(pins: Sequence[str], torch: str, count: int, seed: int, reuse: bool) -> None:
    """Compare `analyze` with real runs on the CPU. With no --with, on every set of releases that the docs report."""
    failed, sets = 0, [pins] if pins else RELEASES
    for each in sets:
        try:
            python = prepare(each, torch)
        except subprocess.CalledProcessError:
            raise click.ClickException(f"could not install {' '.join(each)}") from None
        failed += _check_releases(each, python, count, seed, reuse)
    click.echo(f"{count * len(sets) - failed} passed, {failed} failed")
    raise SystemExit(bool(failed))


def _check_releases(pins: Sequence[str], python: Path, count: int, seed: int, reuse: bool) -> int:
    home, tally = ROOT / "build" / "conformance" / label(pins), Counter[str]()
    with closing(Runner(python, home)) as runner:
        for index in range(count):
            trial, folder = draw(f"{label(pins)} {seed}", index), home / f"{seed}-{index}"
            outcome = runner.run(trial, folder, reuse)
            tally["refused" if not outcome.started else "finished" if trial.finishes else "stopped"] += 1
            if found := list(disagreements(trial, outcome, folder, pins)):
                tally["failed"] += 1
                _report(trial, folder, found)
    click.echo(
        f"{' '.join(pins)}: {tally['refused']} did not start, {tally['stopped']} were stopped after a step, "
        f"{tally['finished']} ran to the end; disagreements: {tally['failed']}"
    )
    return tally["failed"]


def _report(trial: Trial, folder: Path, found: Sequence[str]) -> None:
    last_words = (folder / "train.log").read_text(errors="replace").strip().splitlines()[-1:]
    recipe = indent(f"recipe.yaml:\n{trial.recipe}", "# ") if trial.recipe else ""
    lines = [*found, *(f"the log ends: {line[:300]}" for line in last_words), recipe + trial.script]
    click.echo(f"DISAGREEMENT in {folder.relative_to(ROOT)}\n" + indent("\n".join(lines), "  "))


if __name__ == "__main__":
    main(prog_name="python -m conformance")
