"""The checks that look at a script as a whole, once it has been evaluated."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from analyzer.findings import Finding, Severity
from analyzer.shell.checks.failed_assignments import failed_assignments
from analyzer.shell.checks.launch_commands import wrong_commands
from analyzer.shell.checks.outline import Outline
from analyzer.shell.checks.quotes import lost_quotes
from analyzer.shell.checks.script_arguments import ignored_settings, wrong_arguments
from analyzer.shell.checks.unexpanded_variables import misspelt_expansions, unexpanded_variables
from analyzer.shell.checks.unset_variables import defaults_without_hyphen, unset_variables
from analyzer.shell.runtime.machine import Shell

MAX_OF_A_KIND = 20


def check_script(shell: Shell, outline: Outline) -> list[Finding]:
    """Only what changes or stops a training launch is reported. Other mistakes are a shell linter's business."""
    if shell.refused_files:
        return []
    # After a lost quote, the rest is not read as it was meant.
    if quotes := list(lost_quotes(outline, shell.own_commands)):
        return quotes
    tests = []
    if any(one.guarded and one.head.startswith("[") for one in outline.statements):
        from analyzer.shell.checks.brackets import malformed_tests

        tests = list(malformed_tests(outline))
    assignments = list(islice(failed_assignments(outline, shell.is_excerpt), MAX_OF_A_KIND))
    if not outline.launch_nodes:
        return [*tests, *assignments]
    bad_sums = [
        finding
        for finding in list(shell.bad_sums.values())[:MAX_OF_A_KIND]
        if outline.reaches_launch(finding.locations[0].span)
    ]
    findings = [*tests, *bad_sums]
    if "$(" in outline.code.text:
        from analyzer.shell.checks.substitutions import searches_that_end_the_script, sums_run_as_commands

        findings += [*sums_run_as_commands(outline), *searches_that_end_the_script(outline)]
    findings += [
        *unexpanded_variables(outline),
        *islice(wrong_commands(outline, shell.own_commands, shell.is_excerpt), MAX_OF_A_KIND),
    ]
    findings += _unreached_defects(shell, outline)
    # What an excerpt or an unread part leaves out may set or use any variable.
    if not shell.is_excerpt and not shell.unread:
        findings += [*unset_variables(shell, outline), *defaults_without_hyphen(shell, outline)]
        findings += islice(misspelt_expansions(outline), MAX_OF_A_KIND)
        findings += [*wrong_arguments(outline), *_first_line(outline)]
        findings += [] if shell.missing_settings else ignored_settings(outline, [code.text for code in shell.sourced])
    # A variable that is left unset has a finding of its own, which also shows the assignment.
    named = {finding.subject for finding in findings}
    return [*findings, *(finding for finding in assignments if finding.subject not in named)]


def _first_line(outline: Outline) -> Iterator[Finding]:
    if not outline.code.text.startswith(("#!/bin/bash", "#!/usr/bin/env bash")):
        from analyzer.shell.checks.interpreter_line import wrong_interpreter

        yield from wrong_interpreter(outline)


def _unreached_defects(shell: Shell, outline: Outline) -> Iterator[Finding]:
    """The layout of the launches in branches that were not taken. These are warnings, since nobody may take them."""
    launches = {at.start for at in outline.launch_statements}
    for node, is_conditional, is_in_function, _ in outline.statements:
        may_run = (is_conditional or is_in_function) and node.at.start in launches
        if may_run and node.at not in shell.reached and (node.lost or "\\" in node.at.text):
            from analyzer.shell.checks.lost_arguments import defects_of

            yield from (defect.finding._replace(severity=Severity.WARNING) for defect in defects_of(shell, node))
