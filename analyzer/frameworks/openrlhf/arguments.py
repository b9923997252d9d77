"""Which releases accept a command's flags."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache

from analyzer.findings import Absence, Failure
from analyzer.frameworks.openrlhf import OPENRLHF
from analyzer.frameworks.openrlhf.names import TABLE
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.errors import lacking_setting
from analyzer.planning.flag_values import own_settings
from analyzer.python.program import Program
from analyzer.releases import FUTURE, Range, spell
from analyzer.settings.checker import wording
from analyzer.settings.checker.command import check_command, read_command
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.flags import Flag
from analyzer.settings.schema import Schema, Setting, lifetime
from analyzer.settings.tables import load_table


def programs() -> Collection[str]:
    return load_table(TABLE).groups


@cache
def _stock_schema(program: str) -> Schema:
    return load_table(TABLE).schema("OpenRLHF", program)


class Arguments:
    def __init__(self, launch: Launch, entry: Program | None, program: str) -> None:
        self.stock = stock = _stock_schema(program)
        own = own_settings(entry, stock)
        schema = stock.overridden(_as_in_copy(own, stock)) if own else stock
        self.read = read_command(launch.arguments, schema)
        tabled = [flag for flag in self.read.flags if flag.key in stock]
        self.is_dotted = 2 * sum("." in flag.key for flag in tabled) >= len(tabled)
        verdict = check_command(self.read, schema)
        self.foreign = _foreign_flags(self.read.flags, verdict, own, stock)
        if self.foreign and not (entry and entry.is_closed):
            verdict = verdict.where(lambda one: not one.is_foreign).uncertain()
        self.failures = verdict.failures()
        self._dated = verdict.where(lambda one: one.releases)
        self._program = launch.program.value()
        end = lifetime(stock.declarations).high
        self._retired = spell(end) if end != FUTURE and not entry else ""
        self._like = _releases_like(own, stock)

    def unknown(self, flag: Flag) -> Failure:
        """For a fork's flag that a log shows to be refused."""
        return wording.unknown(wording.Given(flag.key, flag.spelling, flag.value()), self.stock, (), is_typo=False)

    def absences(self, era: Era) -> list[Failure]:
        low, high = self._like
        era.requires(OPENRLHF, spell(low), "" if high == FUTURE else spell(high))
        if self._retired and era.since(OPENRLHF, self._retired):
            why, signatures = f"was removed in openrlhf {self._retired}", [f"No module named {self._program}"]
            name, certain = str(self._program), not self.foreign
            return [lacking_setting(name, self._program, why, signatures, absence=Absence.REMOVED, certain=certain)]
        return self._dated.failures(era)


def _foreign_flags(flags: Sequence[Flag], verdict: Verdict, own: Collection[Setting], stock: Schema) -> list[Flag]:
    """Forks keep the module's name, and add flags."""
    unlisted = {one.failure.finding.subject for one in verdict.refusals if one.is_foreign}
    unlisted |= {setting.name for setting in own if setting.name not in stock}
    return [flag for flag in flags if flag.key in unlisted]


def _releases_like(own: Collection[Setting], stock: Schema) -> Range:
    """The source at hand is what runs, and its flags say which releases it is like."""
    spans = [lifetime(stock.settings[setting.name]) for setting in own if setting.name in stock]
    return Range(max(one.low for one in spans), min(one.high for one in spans)) if spans else Range()


def _as_in_copy(own: Collection[Setting], stock: Schema) -> list[Setting]:
    """A copy with only stock flags keeps their types. A fork, which has added flags, may have changed them."""
    if any(setting.name not in stock for setting in own):
        return list(own)
    kinds = {setting.name: {one.kind for one in stock.settings[setting.name]} for setting in own}
    return [one._replace(kind=kinds[one.name].pop()) if len(kinds[one.name]) == 1 else one for one in own]
