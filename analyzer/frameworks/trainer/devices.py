"""What a Trainer's entry script does to the GPUs that a batch is dealt to."""

from __future__ import annotations

import re

from analyzer.python.program import Program
from analyzer.settings.store import Settings, as_number
from analyzer.values import Origin, Value

_OWN_SPLIT = r"(seq|sequence|context|tensor|model|ulysses|ring)_parallel(_size|_degree)?|(sp|cp|ulysses)_(size|degree)"


def own_split(settings: Settings) -> str:
    """A setting of the script's own by which several GPUs share a sequence or a model."""
    given = settings.given.items()
    return next((key for key, one in given if re.fullmatch(_OWN_SPLIT, key) and (as_number(one).number or 0) > 1), "")


def per_device(size: Value, entry: Program | None) -> Value:
    """A trainer's own loader may take another batch size than the setting."""
    own = entry.overwritten.get("loader_batch_size") if entry else None
    if own is None or own.data == size.data or any(leaf.key == size.key for leaf in own.leaves()):
        return size
    return Value.unknown("the batch size of the trainer's own loader", spans=own.spans, unit=size.unit)


def copies_of_model(settings: Settings, entry: Program | None, visible: Value) -> Value:
    """The GPUs over which DataParallel spreads one plain process's batch."""
    own = entry.overwritten.get("_n_gpu") if entry else None
    is_spread = None if entry and "parallelize" in entry.names else _spreads_model(settings, entry)
    if is_spread or (own is not None and own.data in (0, 1)):
        return Value(1, Origin.DEFAULT)
    if is_spread is None:
        return Value.unknown("whether device_map spreads the model", spans=visible.spans)
    return visible.but(key="visible_gpus") if own is None else own


def _spreads_model(settings: Settings, entry: Program | None) -> bool | None:
    """Whether `device_map` puts the model on several GPUs, so that Trainer makes no copies of it. None if not known."""
    calls = [call for call in entry.calls if "device_map" in call.keywords] if entry else []
    is_hidden = entry and "device_map" in entry.names and any(call.is_open for call in entry.calls)
    if not calls or is_hidden:
        return None if "device_map" in settings or (entry and "device_map" in entry.names) else False
    verdicts = {_is_spreading(call.keywords["device_map"]) for call in calls}
    return verdicts.pop() if len(verdicts) == 1 else None


def _is_spreading(device_map: Value) -> bool | None:
    if not device_map.known:
        return None
    if device_map.data in ("auto", "balanced", "balanced_low_0"):
        return True
    # What Trainer makes of a model that is pinned to one device depends on the release and on its quantization.
    return False if device_map.data is None else None
