"""`sbatch`: the job's script runs in a shell of its own, with the variables that Slurm gives it."""

from __future__ import annotations

import re
from itertools import pairwise

from analyzer.shell.interpreter.calls import run_child
from analyzer.shell.interpreter.wrappers import Peeled
from analyzer.shell.model import Wrapper
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import PRESUMED, Status, Variable, exported
from analyzer.shell.syntax.nodes import Simple
from analyzer.shell.text import Code, Field, Text, cut, string, tested
from analyzer.source import HOLE


def submit_job(shell: Shell, node: Simple, sbatch: Field, peeled: Peeled) -> Status | None:
    """None if the job's script is not at hand."""
    options, command = peeled.options, peeled.command
    if command:
        code = shell.read(command[0].text.rstrip("\r"))
    else:
        text = _option(options, "--wrap") or shell.state.input
        code = Code(text) if text else None
    # A script that submits itself does so only from outside a job, and is evaluated as the job already.
    if code is None or not code.text.strip(HOLE + "\n") or (code.is_file and code.source.path == shell.context.script):
        return None
    # A variable that is never set, such as `$EXTRA_OPTIONS`, is taken to add no option.
    words = tuple(option.word() for option in options if tested(option.pieces) or not option.vague)
    wrapper = Wrapper("sbatch", sbatch.word().span, words, runs_shell=True, job_script=code.source)
    outer, output = dict(shell.state.variables), shell.state.output
    _export(shell, _option(options, "--export"))
    for name in [name for name in shell.state.variables if name.startswith("SLURM")]:
        del shell.state.variables[name]
    shell.state.variables |= {name: exported(word, code.source) for name, word in shell.job_variables(wrapper).items()}
    shell.state.output = None
    try:
        with shell.within(wrappers=(*shell.context.wrappers, wrapper), background=False):
            run_child(shell, node, code, code.source.path, command[1:], is_file=bool(command))
    finally:
        shell.state.variables, shell.state.output = outer, output
    shell.print((node.at.site.unknown("the job's id"),))
    return PRESUMED


def _option(options: list[Field], name: str) -> Text | None:
    """The value of a long option, written with `=` or as the next word."""
    attached = [option.after(len(name) + 1) for option in options if option.text.startswith(f"{name}=")]
    apart = [value.pieces for option, value in pairwise(options) if option.text == name]
    return next(reversed([*attached, *apart]), None)


def _export(shell: Shell, listing: Text | None) -> None:
    """Applies `--export=[ALL,]NAME[=VALUE],...`. Without `ALL`, the job inherits only the variables listed."""
    if listing is None:
        return
    entries = list(re.finditer(r"([^,=]+)(?:=((?:'[^']*'|\"[^\"]*\"|[^,])*))?", string(listing)))
    names = {entry[1] for entry in entries}
    variables = shell.state.variables
    if not any(name.upper() == "ALL" or HOLE in name for name in names):
        for name in [name for name in variables if name.isidentifier() and name not in names]:
            del variables[name]
    for entry in entries:
        if entry[2] is not None and entry[1].isidentifier():
            variables[entry[1]] = Variable({0: cut(listing, *entry.span(2))}, None, "x")
