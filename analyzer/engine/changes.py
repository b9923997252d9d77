"""A run's inputs with some settings changed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from analyzer.launch.model import LAYOUT_KEYS, Layout
from analyzer.planning.plan import Inputs
from analyzer.values import Origin, Value

VISIBLE_GPUS = "visible_gpus"
# The GPUs of a node, where nothing says.
USUAL_NODE = 8


def change(inputs: Inputs, changes: Mapping[str, Value]) -> Inputs:
    settings = {key: value for key, value in changes.items() if key not in (*LAYOUT_KEYS, VISIBLE_GPUS)}
    layout = inputs.layout
    if VISIBLE_GPUS in changes:
        layout = layout._replace(visible_gpus=changes[VISIBLE_GPUS])
    if any(key in changes for key in LAYOUT_KEYS):
        keys = inputs.setup.layout_keys
        nodes, per_node = nodes_and_gpus(inputs)
        spread = spread_over_nodes(nodes, per_node, changes)
        if keys:
            settings |= {keys[name]: value for name, value in spread.items()}
        else:
            layout = Layout.of(spread.get("nodes", nodes), spread.get("gpus_per_node", per_node), layout.visible_gpus)
    changed = inputs.settings.changed(settings) if settings else inputs.settings
    return inputs._replace(setup=replace(inputs.setup, settings=changed, layout=layout))


def nodes_and_gpus(inputs: Inputs) -> tuple[Value, Value]:
    """The nodes, and the GPUs that train on each, whether a launcher or the framework's own settings decide them."""
    if keys := inputs.setup.layout_keys:
        return inputs.settings.number(keys["nodes"]), inputs.settings.number(keys["gpus_per_node"])
    return inputs.layout.nodes, inputs.layout.gpus_per_node


def spread_over_nodes(nodes: Value, per_node: Value, changes: Mapping[str, Value]) -> dict[str, Value]:
    """The new `nodes` and `gpus_per_node`. A new world size fills nodes like the present ones where it can."""
    spread = {key: changes[key] for key in ("nodes", "gpus_per_node") if key in changes}
    if "world_size" not in changes or not (world := changes["world_size"].integer):
        return spread
    if "nodes" in spread:
        count = spread["nodes"].integer or 1
    else:
        on_each = spread.get("gpus_per_node", per_node).integer
        fills_nodes = "gpus_per_node" in spread or world > USUAL_NODE or (nodes.integer or 1) > 1
        sizes = (on_each, USUAL_NODE) if "gpus_per_node" in spread or (on_each or 0) >= 4 else (USUAL_NODE,)
        count = next((world // size for size in sizes if fills_nodes and size and world % size == 0), 1)
    count = count if world % count == 0 else 1
    return {"nodes": Value(count, Origin.GIVEN), "gpus_per_node": Value(world // count, Origin.GIVEN)}


def variables(*values: Value) -> dict[str, Value]:
    """The whole-number settings that some values were worked out from, by key."""
    leaves = (leaf for value in values for leaf in value.leaves())
    return {
        leaf.key: leaf for leaf in leaves if leaf.key and leaf.integer is not None and leaf.origin is not Origin.COUNTED
    }
