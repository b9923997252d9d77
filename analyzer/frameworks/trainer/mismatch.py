"""What Trainer can do to make a log disagree with its script, beyond a changed setting."""

from __future__ import annotations

import math
from collections.abc import Iterator

from analyzer.planning.framework import Reading
from analyzer.planning.observed import Comparison


def mismatch_leads(reading: Reading, headline: Comparison) -> Iterator[str]:
    plan, observed = reading.plan, reading.observed
    if observed is None:
        return
    epoch, step = observed.records[-1].epoch if observed.records else None, observed["last_step"]
    planned = (step / plan["steps_per_epoch"]).number
    if epoch and planned and headline.name == "steps_per_epoch" and not headline.logged.known:
        expected = f"the script would be at epoch {float(planned):.2f}"
        yield f"near step {step} the log is at epoch {epoch.number:g}, where {expected}"
    if (copies := plan["device_copies"].number or 1) > 1:
        yield f"the plan assumes DataParallel on {copies} GPUs; with device_map, the GPUs do not multiply the batch"
    # A logged process count or batch that differs is the explanation already.
    is_explained = any(one.name in ("world_size", "samples_per_step") and not one.agrees for one in reading.comparisons)
    if (groups := plan["data_parallel_size"].number or 1) > 1 and not is_explained:
        factor = (observed["total_steps"] / plan["total_steps"]).number or 0
        if math.isclose(factor, groups, rel_tol=0.02):
            yield "this happens when the data loader is not sharded, or when each process trains alone"
