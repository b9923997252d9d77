"""What HfArgumentParser and TrlParser refuse.

From transformers/hf_argparser.py (4.30 to 5.27) and trl/scripts/utils.py (0.14 to 1.20).
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from analyzer.errors import nearest_names
from analyzer.findings import Absence, Failure, Location, locate
from analyzer.frameworks.trainer.arguments import Arguments
from analyzer.frameworks.trainer.flag_table import FlagTable
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.errors import INVALID_VALUE, UNKNOWN_SETTING, failure, lacking_setting
from analyzer.planning.flag_values import parses
from analyzer.python.entry import EntryScript
from analyzer.releases import release
from analyzer.settings.flags import Arity, Flag, is_flag
from analyzer.shell.model import Word
from analyzer.values import Value

_TRUTHS = ("yes", "true", "t", "y", "1", "no", "false", "f", "n", "0")
DASHES_SINCE = "4.46"
# SchedulerType in trainer_utils.py, over all releases.
_SCHEDULERS = (
    "linear cosine cosine_with_restarts polynomial constant constant_with_warmup inverse_sqrt reduce_lr_on_plateau "
    "cosine_with_min_lr cosine_warmup_with_min_lr warmup_stable_decay greedy"
)
# Before this release, TrlParser ignores a recipe's unknown keys.
_STRICT_RECIPES_SINCE = "0.19"
SUCCESSORS = {
    "evaluation_strategy": "eval_strategy",
    "group_by_length": "train_sampling_strategy group_by_length",
    "warmup_ratio": "warmup_steps, which takes a ratio from 5.0",
    "no_cuda": "use_cpu",
    "per_gpu_train_batch_size": "per_device_train_batch_size",
    "per_gpu_eval_batch_size": "per_device_eval_batch_size",
    "max_seq_length": "max_length",
    "torch_dtype": "dtype",
    "use_liger_loss": "use_liger_kernel",
}
# A defect in one of these changes the run, so a near miss is worth a warning even where the script may define it.
_WATCHED = (
    "per_device_train_batch_size per_device_eval_batch_size gradient_accumulation_steps num_train_epochs "
    "learning_rate warmup_steps warmup_ratio lr_scheduler_type save_strategy save_total_limit logging_steps "
    "gradient_checkpointing resume_from_checkpoint num_generations num_iterations max_completion_length"
)


class Boundary(NamedTuple):
    """A release from which, or before which, the parser refuses something in this launch."""

    package: str
    release: str
    failure: Failure
    is_in_recipe: bool = False


class Parsing:
    def __init__(
        self, launch: Launch, arguments: Arguments, entry: EntryScript | None, table: FlagTable, is_closed: bool
    ) -> None:
        self._table = table
        self._own = entry.own_flags if entry else {}
        self._given = arguments.settings.given
        self._is_closed = is_closed or bool(arguments.keywords)
        self._is_recipe_strict = arguments.is_recipe_strict
        self._parser = entry.parser if entry else "TrlParser" if "dataset_train_split" in table.histories else ""
        self._has_entry = entry is not None and bool(entry.parser)
        # What no release accepts.
        self._refusals: list[Failure] = []
        self._recipe_slips: list[Failure] = []
        self._scheduler_options: Flag | None = None
        self._added: list[Boundary] = []
        self._removed: list[Boundary] = []
        misplaced = {found.finding.subject for found in launch.failures}
        for flag in arguments.flags:
            if flag.key not in self._own and flag.key not in misplaced and flag.word.known:
                self._read_flag(flag)
        for key, value in arguments.recipe.items():
            if key not in self._own and key != "env":
                self._read_history(key, key, value.but(key=key), is_in_recipe=True)
        for key, value in arguments.keywords.items():
            if key in table.histories:
                self._read_history(key, key, value, is_in_recipe=False)
        for word in launch.injected:
            if "local-rank" in word.text and "local_rank" not in self._own and arguments.flags:
                why = ", which this launcher adds from torch 2.0,"
                self.need("transformers", DASHES_SINCE, "--local-rank", word.value(key="local_rank"), aside=why)
        for word in arguments.positionals[:1]:
            self._read_stray(word, launch.arguments)
        self._removed.sort(key=lambda one: release(one.release))

    def need(
        self, package: str, since: str, name: str, value: Value, is_in_recipe: bool = False, aside: str = ""
    ) -> None:
        """Records a flag that older releases refuse. `aside` follows its name in the message."""
        why = f"needs {package} {since} or newer"
        found = lacking_setting(
            name + aside, value, why, _signs(name), absence=Absence.TOO_NEW, certain=self._is_closed
        )
        self._added.append(Boundary(package, since, found, is_in_recipe))
        self._added.sort(key=lambda one: release(one.release), reverse=True)

    def failures(self, era: Era) -> list[Failure]:
        """Each list is asked only up to its first refusal, since more eras would all fail alike."""
        found = [*self._refusals, *self._check_scheduler_options(era)]
        for defect in self._recipe_slips:
            is_strict = self._is_closed and "trl" in era.ranges and era.since("trl", _STRICT_RECIPES_SINCE)
            found.append(defect._replace(certain=is_strict))
        for boundaries, is_removal in ((self._added, False), (self._removed, True)):
            refusing: set[str] = set()
            for one in boundaries:
                may_pass = one.is_in_recipe and not self._is_recipe_strict
                if one.package not in era.ranges or (may_pass and "trl" not in era.ranges):
                    continue
                low, high = era.ranges[one.package]
                if one.package in refusing:
                    is_refused = high > release(one.release) if is_removal else high <= release(one.release)
                    is_sure = low >= release(one.release) or not is_removal
                else:
                    is_refused, is_sure = era.since(one.package, one.release) == is_removal, True
                if is_refused and (not may_pass or era.since("trl", _STRICT_RECIPES_SINCE)):
                    refusing.add(one.package)
                    found.append(one.failure if is_sure else one.failure._replace(certain=False))
        return found

    def _check_scheduler_options(self, era: Era) -> Iterator[Failure]:
        """A defect in the field's annotation, which TRL's configs mend from 0.25."""
        flag = self._scheduler_options
        if (
            flag
            and era.within("transformers", "4.57", "4.57.5")
            and ("trl" not in era.ranges or era.before("trl", "0.25"))
        ):
            message = f"transformers 4.57.0 to 4.57.4 cannot read {flag.spelling} from the command line"
            help = ["install transformers 4.57.5 or newer"]
            yield failure(INVALID_VALUE, message, [flag.value()], ["invalid dict value"], help=help)._replace(values=())

    def _read_stray(self, word: Word, words: Sequence[Word]) -> None:
        """A word before the first flag may be a positional argument of the script's own."""
        before = [one for one in takewhile(lambda one: one is not word, words) if is_flag(one)]
        if word.known and (self._is_closed or before):
            places = [*locate(word.value()), *(Location(one.span, "the flag before it") for one in before[-1:])]
            message, help = f"the argument `{word.text}` belongs to no flag", ["quote a value that holds blanks"]
            finding = UNKNOWN_SETTING.finding(message, places, help, subject=word.text)
            self._refusals.append(Failure(finding, _signs(word.text), certain=self._is_closed))

    def _read_flag(self, flag: Flag) -> None:
        key = flag.key
        if key == "config" and "=" in flag.word.text and self._parser == "TrlParser":
            why = "is read only where a blank, and not `=`, stands before its value"
            found = lacking_setting(
                "--config", flag.value(), why, _signs("--config"), absence=None, certain=self._is_closed
            )
            self._refusals.append(found)
        if key == "config" or (flag.known and key not in self._table.histories):
            return
        self._read_history(key, flag.spelling, flag.value(), is_in_recipe=False)
        if not flag.known:
            return
        if "-" in flag.spelling.lstrip("-"):
            self.need("transformers", DASHES_SINCE, flag.spelling, flag.value())
        is_stock = self._has_entry or self._table.histories[key][0].package == "transformers"
        # A script that brings schedules of its own declares the flag again.
        is_sure = self._is_closed if key == "lr_scheduler_type" and flag.words else is_stock
        self._refusals += (found._replace(certain=is_sure) for found in self._check_value(flag))
        if key == "lr_scheduler_kwargs":
            self._scheduler_options = flag
        for history in self._table.histories[key] if not flag.words else ():
            if (since := history.since("truth")) and self._table.kinds(key) - {"truth"}:
                why = f"needs a value from {history.package} {since}"
                found = lacking_setting(
                    flag.spelling,
                    flag.value(),
                    why,
                    _no_value(key),
                    absence=Absence.REMOVED,
                    certain=is_stock,
                    help=[f"write {flag.spelling} true"],
                )
                self._removed.append(Boundary(history.package, since, found))

    def _read_history(self, key: str, name: str, value: Value, is_in_recipe: bool) -> None:
        if key not in self._table.histories:
            self._read_unknown(key, name, value, is_in_recipe)
            return
        histories = self._table.histories[key]
        history = histories[0]
        if history.added and len(histories) == 1:
            self.need(history.package, history.added, name, value, is_in_recipe)
        # A flag that one class drops may live on in another.
        if history.removed and all(other.removed for other in histories):
            help = [f"{name} is now {SUCCESSORS[key]}"] if key in SUCCESSORS else []
            why = f"was removed in {history.package} {history.removed}"
            found = lacking_setting(
                name, value, why, _signs(name), absence=Absence.REMOVED, certain=self._is_closed, help=help
            )
            self._removed.append(Boundary(history.package, history.removed, found, is_in_recipe))

    def _read_unknown(self, key: str, name: str, value: Value, is_in_recipe: bool) -> None:
        watched = [one for one in _WATCHED.split() if one in self._table.histories and _may_be_slip(key, one)]
        meant = [one for one in nearest_names(key, watched, cutoff=0.88) if one not in self._given] if watched else []
        if not self._is_closed and not meant:
            return
        nearest = meant or nearest_names(key, {*self._table.histories, *self._own}, cutoff=0.7)
        help = [f"did you mean {'' if is_in_recipe else '--'}{one}?" for one in nearest[:1]]
        why = f"is not a setting of {'this program' if self._is_closed else 'the trainer'}"
        found = lacking_setting(name, value, why, _signs(name), absence=None, certain=self._is_closed, help=help)
        if not is_in_recipe:
            self._refusals.append(found)
        elif meant:
            self._recipe_slips.append(found)
        else:
            self._removed.append(Boundary("trl", _STRICT_RECIPES_SINCE, found._replace(absence=Absence.REMOVED)))

    def _check_value(self, flag: Flag) -> Iterator[Failure]:
        key, value, kinds = flag.key, flag.value(), self._table.kinds(flag.key)
        if not flag.words:
            if self._table.arities[key] is not Arity.OPTIONAL or kinds == {"truth"}:
                help = [f"write {flag.spelling} true"] if "truth" in kinds else ["is a variable empty?"]
                yield failure(
                    INVALID_VALUE, f"{flag.spelling} needs a value", [value], _no_value(key), help=help
                )._replace(values=())
            return
        text = value.data
        if not isinstance(text, str):
            return
        wanted = ""
        if kinds <= {"bool", "bool-on", "truth"}:
            wanted = "" if text.lower() in _TRUTHS else "true or false"
        elif kinds <= {"int", "float"} and not parses(float if "float" in kinds else int, text):
            wanted = "a number" if "float" in kinds else "a whole number"
        elif key == "lr_scheduler_type" and text not in (names := _SCHEDULERS.split()):
            wanted = f"a schedule's name, such as {(nearest_names(text, names) or ['cosine'])[0]}"
        if wanted and not re.search(r"[<{].*[>}]|^[A-Z_]{4,}$", text):
            help = (
                [f"write {int(float(text))}"] if re.fullmatch(r"\d{1,9}(\.0*|e\+?\d)", text) and "int" in kinds else []
            )
            signatures = [f"invalid {kind} value: {text!r}" for kind in ("int", "float")] + [
                f"Truthy value expected: got {text}",
                f"invalid choice: {text!r}",
            ]
            message = f"{flag.spelling} takes {wanted}, not `{text}`"
            yield failure(INVALID_VALUE, message, [value], signatures, help=help)._replace(values=())


def _may_be_slip(key: str, known: str) -> bool:
    """`mm_learning_rate` is a flag of its own, and `learning_rte` is not."""
    return abs(len(key) - len(known)) <= 2 and known not in key and len(set(key) ^ set(known)) <= 2


def _no_value(key: str) -> tuple[str, ...]:
    """argparse names the flag's spellings, of which the last is dashed from transformers 4.46."""
    names = {key, key.replace("_", "-")}
    return tuple(f"--{name}: expected {count} argument" for name in names for count in ("one", "at least one"))


def _signs(name: str) -> tuple[str, ...]:
    """The refusal lists the words as Python would print them."""
    return f"'{name}'", f"'{name}=", f"'--{name}'", f"ambiguous option: {name} could"
