"""Uses what a question's sentences state where its code does not say, and shows the user what was taken."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from analyzer.config.model import Facts
from analyzer.findings import Example, Finding, Location, Rule, Severity, listed
from analyzer.inputs.embedded.model import Embedded, Form, Stated
from analyzer.pipeline.targets import Target

_QUESTION = "I have {} samples and 4 GPUs, and set per_device_train_batch_size=4. How many steps is that?\n"
_SCRIPT = "torchrun --nproc_per_node 4 train.py --per_device_train_batch_size 4\n"
TAKEN_FROM_TEXT = Rule(
    "taken-from-text",
    Severity.NOTE,
    "A number was taken from a sentence",
    "In a pasted question, the number of rows, the GPUs and the settings may be given in its sentences. They are used "
    "where the code and the log do not say. A sentence can be misread, so nothing that rests on one is an error. "
    "Where the text gives two values for one thing, neither is used.",
    fires=Example(_SCRIPT, "question.txt", files={"question.txt": _QUESTION.format("52,000")}),
    quiet=Example(_SCRIPT, "question.txt", files={"question.txt": f"I run this:\n\n{_SCRIPT}"}),
)
_OPTIONS = {"rows": "--dataset-size", "gpus": "--gpus", "nodes": "--gpus"}
_DOUBT = "the number of GPUs is taken from a sentence"


def with_stated(embedded: Embedded, read: Callable[[Embedded], Target | None], facts: Facts) -> Target | None:
    stated = _not_given(embedded.stated, facts)
    if embedded.form is not Form.ARGUMENTS:
        # Beside code, a sentence with a setting tends to be about another attempt.
        conflicts = {name: values for name, values in stated.conflicts.items() if name in _OPTIONS}
        stated = stated._replace(settings=(), conflicts=conflicts)
    without_gpus = stated._replace(gpus=None, nodes=None)
    target = read(embedded._replace(stated=without_gpus))
    if target is None:
        return None
    if _needs_gpus(target) and stated.gpus is not None:
        target = read(embedded._replace(gpus=stated.gpus, stated=stated, doubt=embedded.doubt or _DOUBT)) or target
    elif not _needs_gpus(target):
        conflicts = {name: values for name, values in stated.conflicts.items() if name not in ("gpus", "nodes")}
        stated = without_gpus._replace(conflicts=conflicts)
    unsure = () if stated.rows is None else stated.rows.spans
    return _noting(target._replace(unsure_places=unsure), list(_notes(stated)))


def _noting(target: Target, notes: list[Finding]) -> Target:
    """The notes go with the runs, so that a report gives its answer before them."""
    if not any(one.is_run for one in target.candidates):
        return target._replace(findings=[*target.findings, *notes])
    return target._replace(candidates=[one._replace(launch=one.launch.noting(*notes)) for one in target.candidates])


def _not_given(stated: Stated, facts: Facts) -> Stated:
    """The user's options outrank the text."""
    given = {"rows": facts.dataset_size, "gpus": facts.gpus, "nodes": facts.gpus}
    stated = stated._replace(
        conflicts={name: values for name, values in stated.conflicts.items() if not given.get(name)}
    )
    if facts.dataset_size:
        stated = stated._replace(rows=None)
    return stated._replace(gpus=None, nodes=None) if facts.gpus else stated


def _needs_gpus(target: Target) -> bool:
    """A plain `python` counts too, since Trainer then spreads each batch over all the GPUs that it sees."""
    runs = [one for one in target.candidates if one.is_run] or target.candidates
    layouts = [one.launch.layout for one in runs]
    return any(not one.world_size.known or not (one.distributed or one.visible_gpus.known) for one in layouts)


def _notes(stated: Stated) -> Iterator[Finding]:
    values = [value for value in (stated.rows, stated.nodes, stated.gpus) if value is not None]
    places = [Location(value.spans[0], value.with_unit()) for value in values]
    places += (Location(word.span, word.text.removeprefix("--")) for word in stated.settings if word.known)
    if places:
        yield TAKEN_FROM_TEXT.finding(
            f"taken from the text: {listed(place.label for place in places)}",
            places,
            ["if one is misread, correct it with --dataset-size, --gpus or --set"],
        )
    for name, candidates in stated.conflicts.items():
        subject = {"gpus": "GPUs"}.get(name, name)
        yield TAKEN_FROM_TEXT.finding(
            f"the text gives more than one value for {subject} ({listed(candidates)}), so none is used",
            [Location(value.spans[0], value.with_unit()) for value in candidates],
            [f"say which with {_OPTIONS.get(name) or f'--set {name}=N'}"],
            subject=name,
        )
