"""Finds a loader that gives every process all the rows. Any sign of the rank in its data rules that out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.events import Event
from analyzer.python.runtime.objects import Unknown, is_none
from analyzer.python.training.loop_nests import Nest
from analyzer.python.training.models.data import Loader, is_stream
from analyzer.python.training.origins import origins
from analyzer.python.training.record import SharedRows
from analyzer.python.training.updates import method_call
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

_SHARDS = re.compile(r"rank\w*(\(\))?\s*::|\.shard\(|split_\w*by_node|rank\w*\s*\*|\*\s*\w*rank|\[\w*rank\w*\]")
# Processes that split a sequence or a model between them are meant to read the same batches.
SPLITS_WORK = re.compile(r"(?i)(?:seq(?:uence)?|context|tensor)_?parallel|ulysses|ring_?att")
_OWN_SAMPLING = re.compile(r"(?i)rank|shard|random|world_size")
_RANDOM = re.compile(r"\.rand(n|int)?\(|\.random\.|\.random_\(|\.(normal|uniform)")
_MOST_PARTS = 500


def _may_rest_on_rank(dataset: object) -> bool:
    """The evaluation follows rank 0, so the rank is a 0 that is written nowhere."""
    sources = origins(dataset, _MOST_PARTS)
    for thing in sources:
        if isinstance(thing, Value) and (thing.data in (0, "0") or not thing.known):
            is_unwritten = thing.known and not thing.spans and not thing.operands and thing.data is not False
            if is_unwritten or "rank" in f"{thing.key} {thing.needs}".lower():
                return True
        if isinstance(thing, Unknown) and thing.is_imported and not thing.is_library:
            return True
    return len(sources) == _MOST_PARTS


def _is_the_same_for_all(m: Machine, nest: Nest, loader: Loader) -> bool:
    dataset = loader.dataset
    if isinstance(dataset, Instance):
        if _OWN_SAMPLING.search(dataset.cls.text):
            return False
    elif not isinstance(dataset, Unknown) or not dataset.is_library:
        return False
    paths = (loader.span.path, nest.loops[-1].span.path)
    texts = (module.scope.code.source.text for module in m.imports.loaded if module.path in paths)
    is_divided = any(_SHARDS.search(text) or SPLITS_WORK.search(text) for text in texts)
    return not (is_stream(dataset) or is_divided or _may_rest_on_rank(dataset))


def shared_rows(m: Machine, events: Sequence[Event], nest: Nest, loader: Loader | None) -> SharedRows | None:
    if loader is None or loader.is_prepared or not is_none(loader.sampler) or not is_none(loader.batch_sampler):
        return None
    if nest.loops[-1].iterable is not loader or not loader.shuffles.known or not _is_the_same_for_all(m, nest, loader):
        return None
    calls = filter(None, (method_call(event, "manual_seed", "seed_everything", "set_seed") for event in events))
    seeds = [called.call.value(0, "seed") for called in calls]
    has_one_seed = bool(seeds) and all(seed.known and not seed.operands and seed.spans for seed in seeds)
    # Rows that each process draws for itself are its own.
    makers = (one.name for one in origins(loader.dataset, _MOST_PARTS) if isinstance(one, Unknown))
    if not has_one_seed and any(map(_RANDOM.search, makers)):
        return None
    return SharedRows(loader.span, not loader.shuffles.data or has_one_seed)
