"""Every rule, with the module that defines it. A module is imported only when one of its rules is asked for."""

from __future__ import annotations

from importlib import import_module

from analyzer.errors import InputError, did_you_mean
from analyzer.findings import Rule

MODULES = {
    "accumulation-is-cleared": "frameworks.own_loop.warnings",
    "bad-arithmetic": "shell.expansion.fatal_errors",
    "bad-launcher-config": "launch.configs",
    "bad-launcher-option": "launch.options",
    "bad-sbatch-directive": "launch.checks.directives",
    "bash-syntax-error": "shell.checks.syntax_errors",
    "batch-counts-completions": "planning.warnings",
    "batch-not-divisible": "planning.errors",
    "broken-hydra-config": "settings.hydra.faults",
    "checkpoint-unusable": "diagnosis.resume",
    "command-cut-short": "shell.checks.lost_arguments",
    "deepspeed-batch-identity": "frameworks.deepspeed.framework",
    "deepspeed-config-disagrees": "frameworks.trainer.with_deepspeed",
    "every-node-has-the-same-rank": "launch.cluster",
    "failure-overruled": "diagnosis.startup",
    "false-read-as-true": "python.rules",
    "failed-assignment": "shell.checks.failed_assignments",
    "file-assumed": "launch.checks.assumed_files",
    "file-not-in-repository": "launch.checks.paths",
    "flag-not-used": "python.rules",
    "gpu-list-ignored": "launch.devices",
    "group-of-one": "frameworks.verl.rules",
    "invalid-value": "settings.rules",
    "launcher-flag-after-script": "launch.options",
    "launcher-option-ignored": "launch.options",
    "launches-not-read": "inputs.embedded.extract",
    "launches-share-a-port": "launch.peers",
    "limit-reached": "shell.limits",
    "log-disagrees": "diagnosis.mismatch",
    "log-implies": "diagnosis.sizes",
    "lost-quote": "shell.checks.quotes",
    "malformed-config": "planning.configs",
    "malformed-json": "launch.checks.json_values",
    "malformed-override": "settings.hydra.faults",
    "malformed-test": "shell.checks.brackets",
    "missing-setting": "settings.rules",
    "mistyped-flag": "launch.checks.flag_typos",
    "more-processes-than-gpus": "launch.devices",
    "name-not-in-code": "diagnosis.project.names",
    "named-file-removed": "diagnosis.change_rules",
    "nan-loss": "diagnosis.death",
    "no-checkpoint": "planning.warnings",
    "no-distributed-sampler": "frameworks.own_loop.warnings",
    "no-launch-found": "pipeline.reading",
    "node-count-mismatch": "launch.cluster",
    "num-processes-is-a-total": "launch.accelerate_checks",
    "optimizer-never-steps": "frameworks.own_loop.warnings",
    "out-of-memory": "diagnosis.death",
    "override-refused": "settings.hydra.faults",
    "own-check-fails": "python.rules",
    "pasted-character": "shell.checks.stray_arguments",
    "rank-never-started": "frameworks.openchatkit.ranks",
    "record-unreadable": "diagnosis.unread",
    "required-variable-not-set": "shell.expansion.fatal_errors",
    "resume-differs": "diagnosis.resume",
    "resumed-past-end": "diagnosis.death",
    "rows-are-packed": "planning.warnings",
    "rows-capped": "planning.warnings",
    "rows-differ": "diagnosis.sizes",
    "run-crashed": "diagnosis.death",
    "run-ends-short": "planning.warnings",
    "run-stopped": "diagnosis.death",
    "sbatch-directive-ignored": "launch.slurm",
    "schedule-ends-early": "frameworks.own_loop.schedules",
    "script-argument-ignored": "shell.checks.script_arguments",
    "script-stops-early": "shell.expansion.fatal_errors",
    "setting-has-no-effect": "settings.rules",
    "setting-repeated": "diagnosis.shadowed",
    "settings-conflict": "settings.rules",
    "several-launchers-on-a-node": "launch.cluster",
    "sourced-file-not-found": "shell.limits",
    "stray-argument": "shell.checks.stray_arguments",
    "stray-directive": "pipeline.ignores",
    "surprising-count": "planning.warnings",
    "sweep-of-runs": "settings.hydra.faults",
    "taken-from-text": "pipeline.question_facts",
    "tasks-train-alone": "frameworks.trainer.under_srun",
    "time-limit-too-short": "diagnosis.pace",
    "token-budget-too-small": "frameworks.verl.rules",
    "too-few-rows": "planning.errors",
    "uneven-updates": "frameworks.verl.rules",
    "unknown-setting": "settings.rules",
    "unreadable-data": "data.rows",
    "unreadable-syntax": "shell.limits",
    "unresolved-value": "settings.hydra.faults",
    "unused-ignore": "pipeline.ignores",
    "variable-never-passed": "shell.checks.script_arguments",
    "variable-never-set": "shell.checks.unset_variables",
    "variable-not-expanded": "shell.checks.unexpanded_variables",
    "warmup-outlasts-run": "planning.warnings",
    "windows-line-ends": "shell.checks.lost_arguments",
    "wrong-interpreter-line": "shell.checks.interpreter_line",
    "wrong-launch-command": "shell.checks.launch_commands",
    "wrong-script-argument": "shell.checks.script_arguments",
}


def all_rules() -> dict[str, Rule]:
    """By name, in alphabetical order."""
    return {name: find_rule(name) for name in sorted(MODULES)}


def find_rule(name: str) -> Rule:
    """Raises InputError, with the nearest names, if there is none."""
    wanted = name.lower()
    if wanted not in MODULES:
        raise InputError(f"There is no rule named {name}.{did_you_mean(wanted, MODULES)}")
    members = vars(import_module(f"analyzer.{MODULES[wanted]}")).values()
    return next(member for member in members if isinstance(member, Rule) and member.name == wanted)
