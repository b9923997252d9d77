"""A run with some settings changed, judged beside the run as it was."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from analyzer.diagnosis.judge import judge
from analyzer.diagnosis.model import Run, WhatIf
from analyzer.diagnosis.wording import name_edits
from analyzer.engine.changes import USUAL_NODE, change
from analyzer.engine.keep_batch import keep_batch
from analyzer.engine.prediction import Prediction, completed_by_log
from analyzer.engine.suggest import Suggestion, enlarges_pass, keeps_batch
from analyzer.findings import Failure
from analyzer.launch.advice import layout_flags
from analyzer.launch.model import LAYOUT_KEYS
from analyzer.planning.plan import Plan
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


def changed_prediction(before: Run, edited: Run, unwritten: Mapping[str, Value]) -> Prediction:
    """`edited` is the run from the edited files, and `unwritten` are the changes that have no place in a file.

    A log is of the run as it was. So it gives only the rows, the releases and what the files leave unknown.
    """
    old = before.prediction
    inputs = edited.prediction.inputs
    clues = [*old.clues]
    if old.observed:
        clues += (Clue(package_name(name), span, Strength.LOG_VERSION) for name, span in old.releases().items())
        inputs = completed_by_log(inputs, old.observed)
        inputs = inputs._replace(logged_rows=before.implied.get("train_rows", inputs.logged_rows))
    forks = [old.leading.era.fork._replace(sure=True)] if old.leading.era.fork else []
    return Prediction(edited.prediction.framework, change(inputs, unwritten), None, clues, forks)


def with_logged_rows(run: Run) -> Run:
    """The run as it was, planned with the rows that its log implies."""
    return run._replace(prediction=changed_prediction(run, run, {})) if "train_rows" in run.implied else run


def what_if(
    before: Run, edited: Run, changes: Mapping[str, Value], unwritten: Mapping[str, Value], kept: Sequence[str]
) -> Run:
    """`kept` says what was changed to keep the effective batch size, where that was asked for."""
    after = edited
    if unwritten or before.observed:
        prediction = changed_prediction(before, edited, unwritten)
        touched = {*unwritten, *(LAYOUT_KEYS if unwritten.keys() & set(LAYOUT_KEYS) else ())}
        after = judge(prediction, [one for one in prediction.fixed_failures if not _keys(one) & touched], {})
    old = with_logged_rows(before)
    advice = [*kept]
    if changes.keys() & set(LAYOUT_KEYS):
        advice += _batch_advice(old.plan, after.prediction) if not kept else ()
        advice += _layout_advice(old, after.prediction, is_patched=bool(kept))
    return after._replace(logs=before.logs, what_if=WhatIf(changes, old, advice))


def _keys(failure: Failure) -> set[str]:
    return {failure.finding.subject, *(leaf.key for value in failure.values for leaf in value.leaves())}


def describe_kept(before: Plan, prediction: Prediction, kept: Suggestion | None) -> str:
    """What keeps the effective batch size, or comes nearest to it."""
    batch = f"effective batch size of {before['samples_per_step']}"
    gpus = prediction.leading.plan["world_size"].with_unit()
    if kept is None:
        return f"no batch near the {batch} starts on {gpus}"
    if not kept.edits:
        return (
            f"the {batch} is kept"
            if keeps_batch(before, kept.plan)
            else f"nothing that starts is nearer to the {batch}"
        )
    edits = name_edits(prediction, kept)
    caveat = ", which makes the forward pass larger" if enlarges_pass(before, kept.plan) else ""
    if keeps_batch(before, kept.plan):
        return f"to keep the {batch}: {edits}{caveat}"
    nearest = kept.plan["samples_per_step"]
    return f"the {batch} cannot be kept on {gpus}; the nearest that starts is {nearest}: {edits}{caveat}"


def _batch_advice(old: Plan, prediction: Prediction) -> Iterator[str]:
    new = prediction.leading.plan
    if old["total_steps"].known and old["total_steps"].number == new["total_steps"].number:
        cause = "the effective batch size is fixed" if keeps_batch(old, new) else "a step limit fixes them"
        yield f"the total steps do not change with the GPUs, since {cause}"
    needs_change = not keeps_batch(old, new) or prediction.leading.cannot_start
    if needs_change and old["samples_per_step"].known and new["samples_per_step"].known:
        kept = keep_batch(prediction, old)
        yield describe_kept(old, prediction, kept) + (
            " (--keep-batch makes these edits)" if kept and kept.edits else ""
        )


def _layout_advice(run: Run, prediction: Prediction, is_patched: bool) -> Iterator[str]:
    old = run.plan
    nodes, per_node = prediction.inputs.layout.nodes.integer, prediction.inputs.layout.gpus_per_node.integer
    if not nodes or not per_node or prediction.setup.layout_keys:
        return
    if nodes != run.prediction.inputs.layout.nodes.integer:
        flags = layout_flags(run.launch, nodes, per_node)
        yield f"for {counted(nodes, 'nodes')}: {flags}" + ("" if is_patched else " (--diff prints the whole patch)")
        if nodes > 1 and run.launch.job is None and run.launch.launcher != "deepspeed":
            yield "start the script on each node, with that node's NODE_RANK and the first node's MASTER_ADDR"
    if spare := old["reserved_gpus"].integer:
        kept = counted(spare, "GPUs")
        if per_node <= (run.prediction.inputs.layout.gpus_per_node.integer or 0) or per_node % USUAL_NODE:
            yield f"each node needs {per_node + spare} GPUs, to keep {kept} free for vLLM"
        else:
            yield (
                f"vLLM needs {kept} beside a node's {per_node} processes; on nodes of {per_node} GPUs, "
                f"--set nodes={nodes} --set gpus_per_node={per_node - spare} trains on {nodes * (per_node - spare)}"
            )
