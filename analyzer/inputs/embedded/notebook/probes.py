"""Runs the Python evaluator over a notebook, with models that watch its shell lines and the files that it writes."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import NamedTuple

from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.inputs.embedded.text import after, before, placed_at
from analyzer.launch.model import Layout
from analyzer.python.evaluation import run
from analyzer.python.interpreter.machine import Invocation, Machine
from analyzer.python.libraries.system import File
from analyzer.python.runtime.containers import from_document, to_document
from analyzer.python.runtime.objects import Call, Thing, scalar, text_of
from analyzer.python.sources import Unparsable, parse
from analyzer.python.terms import NONE, constant
from analyzer.settings.documents import read_yaml
from analyzer.shell.model import Word
from analyzer.source import HOLE, Excerpt, Source, Span
from analyzer.values import Value


class Moment(NamedTuple):
    """What Python holds when a shell line runs."""

    values: list[Value]
    # By base name.
    files: Mapping[str, Source]


class _Probed(NamedTuple):
    number: int
    values: list[Value]


class _Saved(NamedTuple):
    name: str
    # A text, or the data that is dumped.
    content: Value


class _WatchedFile(File):
    def do_write(self, m: Machine, call: Call) -> Thing:
        return _save(m, self, call.value(0))


def evaluate_probes(program: Source, probe: str, workspace: Workspace) -> dict[int, Moment]:
    """By the probe's first argument. A value that differs between the passes of a loop is unknown."""
    models = {
        probe: _probe,
        "open": lambda _, call: _WatchedFile(call.value(0, "file"), text_of(call.get(1, "mode", constant("r")))),
        **dict.fromkeys(("json.dump", "yaml.dump", "yaml.safe_dump"), _dump),
        "yaml.safe_load": lambda m, call: _load(m, call, program),
    }
    invocation = Invocation(Word("", program.line_span(0)), (), {}, Layout.unknown(), workspace)
    try:
        events = run(invocation, parse(program, workspace.files), models).events
    except Unparsable:
        return {}
    moments: dict[int, Moment] = {}
    files: dict[str, Source] = {}
    for event in events:
        what = event.what
        if isinstance(what, _Saved):
            content = Value.unknown() if event.conditions or event.loops else what.content
            files = files | {what.name: _text_of(content, event.span, program)}
        elif isinstance(what, _Probed):
            earlier = moments.get(what.number, Moment(what.values, files))
            pairs = zip(earlier.values, what.values, strict=True)
            values = [new if str(old) == str(new) else Value.unknown() for old, new in pairs]
            moments[what.number] = Moment(values, earlier.files)
    return moments


def _probe(m: Machine, call: Call) -> Thing:
    m.record(_Probed(call.value(0).data, [to_document(argument) for argument in call.args[1:]]))
    return NONE


def _dump(m: Machine, call: Call) -> Thing:
    file = call.get(1, "stream" if "stream" in call.keywords else "fp")
    return _save(m, file, to_document(call.get(0))) if isinstance(file, File) else m.unknown()


def _save(m: Machine, file: File, content: Value) -> Thing:
    if name := text_of(file.path):
        m.record(_Saved(os.path.basename(name), content))
    return NONE


def _load(m: Machine, call: Call, program: Source) -> Thing:
    text = scalar(call.get(0))
    if not isinstance(text.data, str):
        return m.unknown()
    try:
        return from_document(read_yaml(_text_of(text, m.here, program)))
    except InputError:
        return m.unknown()


def _text_of(content: Value, place: Span, program: Source) -> Source:
    """A file's text, with each line or setting at its place in the notebook. What is not known is a HOLE."""
    if isinstance(content.data, str):
        start = program.text.find(content.data)
        part = program.part(start, start + len(content.data)) if start >= 0 else placed_at(content.data, place)
        return Excerpt(program.path, [part])
    if not isinstance(content.data, dict) or not content.data:
        return Excerpt(program.path, [placed_at(HOLE, place)])
    entries = [
        placed_at(f"{json.dumps(key)}: {json.dumps(_data(value), ensure_ascii=False)}", (*value.spans, place)[0])
        for key, value in content.data.items()
    ]
    parts = [part for entry in entries for part in (before(",\n", entry), entry)][1:]
    return Excerpt(program.path, [before("{\n", entries[0]), *parts, after("\n}\n", entries[-1])])


def _data(value: Value) -> object:
    if isinstance(value.data, dict):
        return {key: _data(item) for key, item in value.data.items()}
    if isinstance(value.data, list):
        return [_data(item) for item in value.data]
    return value.data if value.known and isinstance(value.data, str | int | float | None) else HOLE
