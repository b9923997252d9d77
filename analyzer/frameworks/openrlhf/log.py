"""OpenRLHF's bars and step records, from openrlhf/trainer/, 0.4.6 to 0.11.2. No line gives the total."""

from __future__ import annotations

import re

from analyzer.frameworks.openrlhf import OPENRLHF
from analyzer.frameworks.openrlhf.names import Flags
from analyzer.frameworks.openrlhf.steps import BAR_COUNTS_PROMPTS
from analyzer.logs.model import Bar, Log, LogPattern, Stage
from analyzer.planning.log_notes import LogNotes
from analyzer.releases import Clue, Strength
from analyzer.values import Origin, Value

STEP = LogPattern("openrlhf.step", "Global step", r"Global step (?P<last_step>\d+): \{", Stage.STEP)
DUMP = LogPattern("openrlhf.dump", "Namespace(", r"Namespace\(.*\bmicro_train_batch_size=")
_DUMPED = (
    r"[( ]((?:micro_)?train_batch_size|rollout_batch_size|n_samples_per_prompt|num_episodes|max_epochs"
    r"|actor_num_nodes|actor_num_gpus_per_node)=(\d{1,9})[,)]"
)
EPOCH_BAR = r"Train step of epoch (\d{1,9})"
EPISODE_BAR = r"Episode \[(\d{1,9})/(\d{1,9})\]"
_PASS_BAR = r"Train epoch \[\d+/(\d{1,9})\]"


def bars(log: Log, label: str) -> list[Bar]:
    """Nested ones too: each of these is drawn under another."""
    return [bar for bar in log.bars if re.fullmatch(label, bar.label)]


def _numbers(bar: Bar, label: str) -> list[int]:
    return [int(number) for match in re.finditer(label, bar.label) for number in match.groups()]


def read_dump(notes: LogNotes) -> None:
    """The driver's parsed flags, under their names before 0.10.2."""
    if hit := notes.log.last(DUMP.name):
        for key, number in re.findall(_DUMPED, hit.text):
            notes.settings[key] = Value(int(number), Origin.OBSERVED, (hit.span,))


def read_epoch_bar(bar: Bar, notes: LogNotes, flags: Flags) -> None:
    """It counts one rank's micro batches in one epoch. `flags` hold a plan made with the log's process count."""
    passes = flags.plan["grad_accumulation_steps"].integer
    if bar.total is None:
        return
    notes.put("bar_length", bar.value(bar.total))
    # A resumed run's bars leave out what was done before.
    if "load_checkpoint" in flags and _numbers(bars(notes.log, EPOCH_BAR)[0], EPOCH_BAR) != [0]:
        return
    for outer in bars(notes.log, "Train epoch")[-1:]:
        if outer.total:
            notes.settings[flags.spelling.key("max_epochs")] = outer.value(outer.total)
    if passes:
        notes.put("steps_per_epoch", bar.value(bar.total // passes))
        notes.put("last_step", bar.value((_numbers(bar, EPOCH_BAR)[0] * bar.total + bar.last) // passes))
        notes.seconds_per_step = bar.seconds_per_unit and bar.seconds_per_unit * passes


def read_episode_bar(bar: Bar, notes: LogNotes, flags: Flags) -> None:
    episode, episodes = _numbers(bar, EPISODE_BAR)
    notes.settings[flags.spelling.key("num_episodes")] = bar.value(episodes)
    for inner in bars(notes.log, _PASS_BAR)[-1:]:
        notes.settings[flags.spelling.key("max_epochs")] = inner.value(_numbers(inner, _PASS_BAR)[0])
    if bar.total is None:
        return
    notes.put("bar_length", bar.value(bar.total))
    prompts = flags.plan["prompts_per_step"].integer
    counts_prompts = _counts_prompts(bar, episode, prompts, notes["last_step"].integer, flags)
    if counts_prompts is None:
        return
    releases = f"{OPENRLHF}{'>=' if counts_prompts else '<'}{BAR_COUNTS_PROMPTS}"
    notes.clues.append(Clue.parse(releases, Strength.LOG_WORDING, bar.span))
    units = prompts if counts_prompts else 1
    notes.put("train_rows" if counts_prompts else "steps_per_epoch", bar.value(bar.total))
    if units and "dynamic_filtering" not in flags:
        notes.seconds_per_step = bar.seconds_per_unit and bar.seconds_per_unit * units
        if not notes["last_step"].known:
            notes.put("last_step", bar.value((episode - 1) * (bar.total // units) + bar.last // units))


def _counts_prompts(bar: Bar, episode: int, prompts: int | None, step: int | None, flags: Flags) -> bool | None:
    """Whether the bar counts prompts and not rollouts, where its progress shows that."""
    if flags.spelling.is_dotted and prompts:
        return True
    if prompts == 1 or bar.last == 0:
        return None
    if step is not None and abs((episode - 1) * (bar.total or 0) + bar.last - step) <= 1:
        return False
    if prompts and bar.last < min(prompts, bar.total or 0):
        return False
    is_ahead = step is not None and episode == 1 and bar.last > 2 * step + 1 and "dynamic_filtering" not in flags
    return True if is_ahead else None
