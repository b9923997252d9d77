"""The keys of a DeepSpeed config.

Its top level is read key by key, so a misspelt key there is ignored. Some sections are pydantic models, which refuse
a key that they lack unless its value is "auto" (`DeepSpeedConfigModel` in runtime/config_utils.py).
"""

from __future__ import annotations

from functools import cache

from analyzer.findings import Failure
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.validation import refusals
from analyzer.releases import FIRST, spell
from analyzer.settings.checker.keys import check_keys
from analyzer.settings.checker.verdict import Refusal, Verdict
from analyzer.settings.documents import entries, flatten
from analyzer.settings.schema import Schema, lifetime
from analyzer.settings.store import Settings
from analyzer.settings.tables import load_table
from analyzer.values import Value

_TABLE = "frameworks/deepspeed/schema.json"
_SIGNATURES = ("Extra inputs are not permitted", "extra fields not permitted")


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
