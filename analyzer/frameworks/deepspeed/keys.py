"""The keys of a DeepSpeed config.

Its top level is read key by key, so a misspelt key there is ignored. Some sections are pydantic models, which refuse
a key that they lack unless its value is "auto" (`DeepSpeedConfigModel` in runtime/config_utils.py).
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from analyzer.findings import Failure
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.errors import lacking_setting
from analyzer.planning.validation import refusals
from analyzer.releases import FIRST, spell
from analyzer.settings.checker.keys import check_keys
from analyzer.settings.checker.verdict import Refusal, Verdict
from analyzer.settings.documents import entries, flatten
from analyzer.settings.hydra import trees
from analyzer.settings.schema import Schema, lifetime
from analyzer.settings.store import Settings
from analyzer.settings.tables import load_table
from analyzer.values import Value

_TABLE = "frameworks/deepspeed/schema.json"
_SIGNATURES = ("Extra inputs are not permitted", "extra fields not permitted")

# `_reject_removed_config_keys` in runtime/config.py refuses these whatever their value, from this release on.
_REFUSED_SINCE = {
    **dict.fromkeys(("nebula", "compression_training", "quantize_training", "sparse_attention"), "0.19.7"),
    "zero_optimization.mics_shard_size": "0.19.7",
    "zero_optimization.mics_hierarchical_params_gather": "0.19.7",
    **dict.fromkeys(("amp", "sparse_gradients", "eigenvalue", "elasticity", "graph_harvesting"), "0.19.8"),
    **dict.fromkeys(("curriculum_learning", "progressive_layer_drop", "zero_optimization.zeropp_loco_param"), "0.19.8"),
}


@cache
def _schema(group: str) -> Schema:
    """No era tells DeepSpeed's releases apart, so a key of any release passes, with the type that it has last."""
    schema = load_table(_TABLE).schema("DeepSpeed", group)
    return schema.but(declarations=tuple(each[-1]._replace(added="", removed="") for each in schema.settings.values()))


def check_deepspeed_keys(document: Value, launch: Launch) -> Verdict:
    given = entries(document)
    verdict = check_keys(given, _schema("top").but(ignores_unknown=True))
    sections = (_check_section(name, given[name], launch) for name in given if name in _schema("sections").sections)
    conflicts = refusals("deepspeed", "deepspeed", Settings(flatten(document)), Era({}))
    return verdict.joined(*sections, Verdict.of(map(Refusal, conflicts)))


def removed_keys(document: Value, launch: Launch) -> Iterator[Refusal]:
    """Those that the installed release refuses, or that the newest does where the project pins none."""
    for key, since in _REFUSED_SINCE.items():
        value = trees.select(document, key)
        if value is not None and (is_gone := launch.has_since("deepspeed", since)) is not False:
            why = f"was removed in deepspeed {since}, which refuses a config that has it, even switched off"
            help = ["remove it" if is_gone else f"remove it, or pin deepspeed<{since}"]
            signatures = ("has been removed",)
            yield Refusal(
                lacking_setting(
                    key, value.but(key=key), why, signatures, absence=None, certain=bool(is_gone), help=help
                )
            )


def _check_section(name: str, section: Value, launch: Launch) -> Verdict:
    schema = _schema("sections")
    lenient = schema.but(ignores_unknown=True)
    values = {f"{name}.{key}": value for key, value in entries(section).items()}
    first = lifetime(
        [one for one in load_table(_TABLE).declarations("sections") if one.name.startswith(f"{name}.")]
    ).low
    is_strict = first == FIRST or launch.has_since("deepspeed", spell(first))
    if is_strict is False:
        return check_keys(values, lenient, check_values=False)
    automatic = {key: value for key, value in values.items() if value.data == "auto"}
    fixed = {key: value for key, value in values.items() if key not in automatic}
    verdict = check_keys(fixed, schema).allowing_forks().changed(_with_pydantic_signatures)
    if is_strict is None:
        help = [f"DeepSpeed checks this section from {spell(first)}"]
        verdict = verdict.uncertain().changed(lambda one: one._replace(finding=one.finding.extended(help=help)))
    return verdict.joined(check_keys(automatic, lenient, check_values=False))


def _with_pydantic_signatures(found: Failure) -> Failure:
    """pydantic prints the key on a line of its own, and the reason on the next."""
    name = found.finding.subject.partition(".")[2]
    return found._replace(signatures=tuple(f"{name} {reason}" for reason in (*_SIGNATURES, "Input should be")))
