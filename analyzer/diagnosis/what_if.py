"""A run again with `--set`, and advice on the new layout."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from analyzer.diagnosis.judge import judge
from analyzer.diagnosis.model import Run, WhatIf
from analyzer.diagnosis.wording import name_edits, name_effects
from analyzer.engine.changes import LAYOUT_KEYS, USUAL_NODE, change
from analyzer.engine.prediction import Prediction
from analyzer.engine.suggest import keeps_batch, rebalanced
from analyzer.findings import Failure
from analyzer.launch.advice import layout_flags
from analyzer.releases import Clue, Strength, package_name
from analyzer.values import Value, counted


def accepted_keys(prediction: Prediction) -> set[str]:
    settings = prediction.leading.plan.settings
    return {
        *LAYOUT_KEYS,
        *prediction.setup.setting_names,
        *settings.given,
        *settings.defaulted,
        *settings.defaults,
    }


def what_if(run: Run, changes: Mapping[str, Value]) -> Run:
    """The log is of the run as it was, so it gives only the rows and the releases."""
    before = run.prediction
    framework, inputs, clues = before.framework, before.inputs, list(before.clues)
    if "train_rows" in run.implied:
        inputs = inputs._replace(logged_rows=run.implied["train_rows"])
    if before.observed:
        clues += (Clue(package_name(name), span, Strength.LOG_VERSION) for name, span in before.releases().items())
    forks = [before.leading.era.fork._replace(sure=True)] if before.leading.era.fork else []
    prediction = Prediction(framework, change(inputs, changes), None, clues, forks)
    touched = {*changes, *(LAYOUT_KEYS if changes.keys() & set(LAYOUT_KEYS) else ())}
    fixed = [failure for failure in before.fixed_failures if not _keys(failure) & touched]
    old = (
        run._replace(prediction=Prediction(framework, inputs, None, clues, forks))
        if "train_rows" in run.implied
        else run
    )
    return judge(prediction, fixed, {})._replace(
        logs=run.logs, what_if=WhatIf(changes, old, [*_advice(old, prediction, changes)])
    )


def _keys(failure: Failure) -> set[str]:
    return {failure.finding.subject, *(leaf.key for value in failure.values for leaf in value.leaves())}


def _advice(run: Run, prediction: Prediction, changes: Mapping[str, Value]) -> Iterator[str]:
    old, new = run.plan, prediction.leading.plan
    if new["micro_batch_size"].known and new["micro_batch_size"].number == old["micro_batch_size"].number:
        yield f"the batch per device stays {new['micro_batch_size']}"
    if not changes.keys() & set(LAYOUT_KEYS):
        return
    if old["total_steps"].known and old["total_steps"].number == new["total_steps"].number:
        fixed = "the effective batch size is fixed" if keeps_batch(old, new) else "a step limit fixes them"
        yield f"the steps do not change with the GPUs, since {fixed}"
    if not keeps_batch(old, new) and old["samples_per_step"].known and new["samples_per_step"].known:
        batch = counted(old["samples_per_step"], old.label("samples_per_step"))
        if found := rebalanced(prediction, old):
            yield f"to keep {batch}, set {name_edits(prediction, found)}: {name_effects(old, found.plan)}"
        else:
            yield f"no batch size or gradient accumulation that starts keeps {batch} on {new['world_size'].with_unit()}"
    nodes, per_node = prediction.inputs.layout.nodes.integer, prediction.inputs.layout.gpus_per_node.integer
    if not nodes or not per_node or prediction.setup.layout_keys:
        return
    if nodes != run.prediction.inputs.layout.nodes.integer:
        yield f"for {counted(nodes, 'nodes')}: {layout_flags(run.launch, nodes, per_node)}"
    if spare := old["reserved_gpus"].integer:
        kept = counted(spare, "GPUs")
        if per_node <= (run.prediction.inputs.layout.gpus_per_node.integer or 0) or per_node % USUAL_NODE:
            yield f"each node needs {per_node + spare} GPUs, to keep {kept} free for vLLM"
        else:
            yield (
                f"vLLM needs {kept} beside a node's {per_node} processes; on nodes of {per_node} GPUs, "
                f"--set nodes={nodes} --set gpus_per_node={per_node - spare} trains on {nodes * (per_node - spare)}"
            )
