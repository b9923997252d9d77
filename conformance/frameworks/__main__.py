"""The suite's command."""

from __future__ import annotations

import subprocess
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from random import Random
from textwrap import indent

import click

from conformance.environments import ROOT
from conformance.frameworks import lightning_launches, llama_factory_launches, swift_launches, trl_launches
from conformance.frameworks.compare import disagreements
from conformance.frameworks.real import Runner

SUITES = llama_factory_launches.SUITES | swift_launches.SUITES | lightning_launches.SUITES | trl_launches.SUITES


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--count", default=25, type=click.IntRange(min=1), help="Launches for each suite.")
@click.option("--seed", default=1, help="Another seed draws other launches.")
@click.option("--reuse", is_flag=True, help="Compare with the real runs kept from last time, where there are any.")
def main(names: Sequence[str], count: int, seed: int, reuse: bool) -> None:
    """Compare `analyze` with real runs on the CPU: of the suites that are named, or else of all."""
    chosen = names or list(SUITES)
    try:
        failed = sum(_check_suite(name, count, seed, reuse) for name in chosen)
    except subprocess.CalledProcessError as error:
        raise click.ClickException(f"could not install a suite's packages: {error}") from None
    click.echo(f"{count * len(chosen) - failed} passed, {failed} failed")
    raise SystemExit(1 if failed else 0)


def _check_suite(name: str, count: int, seed: int, reuse: bool) -> int:
    suite, home, tally = SUITES[name], ROOT / "build" / "conformance" / name, Counter[str]()
    with closing(Runner(suite, home)) as runner:
        for index in range(count):
            launch, folder = suite.draw(Random(f"{name} {seed} {index}")), home / f"{seed}-{index}"
            outcome = runner.run(launch, folder, reuse)
            tally["refused" if not outcome.started else "resumed" if launch.earlier else "finished"] += 1
            if found := list(disagreements(launch, outcome, folder, suite.requirements)):
                tally["failed"] += 1
                click.echo(f"DISAGREEMENT in {folder.relative_to(ROOT)}\n" + indent("\n".join(found), "  "))
    click.echo(
        f"{name}: {tally['refused']} did not start, {tally['finished']} ran from start to end, "
        f"{tally['resumed']} resumed; disagreements: {tally['failed']}"
    )
    return tally["failed"]


if __name__ == "__main__":
    main(prog_name="python -m conformance.frameworks")
