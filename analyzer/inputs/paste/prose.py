"""The rows, GPUs and settings that a question states in its sentences, in English or in Chinese."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from analyzer.inputs.embedded.model import Stated
from analyzer.shell.model import Word
from analyzer.source import HOLE, Source, Span
from analyzer.values import Origin, Value

_MAX_SENTENCE_CHARACTERS = 4000
_WORDS = {
    **dict.fromkeys(("one", "single", "一", "单"), 1),
    **dict.fromkeys(("two", "dual", "两", "二", "双"), 2),
    "three": 3,
    "four": 4,
    "six": 6,
    "seven": 7,
    "eight": 8,
    "三": 3,
    "四": 4,
    "六": 6,
    "七": 7,
    "八": 8,
}
_FACTORS = {"": 1, "k": 10**3, "千": 10**3, "w": 10**4, "万": 10**4, "m": 10**6, "million": 10**6}
# Patterns are compiled as ASCII, so that \w and \b stop at a Chinese character.
_START = r"(?<![\w.,=/*×-])(?<![=/*×>+] )"
_COUNT = rf"{_START}(?P<number>\d{{1,4}}|{'|'.join(_WORDS)})"
_LARGE = (
    r"(?P<number>\d{1,3}(?:,\d{3}){1,4}|\d{1,12}(?:\.\d{1,3})?) ?(?P<factor>million|[kmw](?![a-z\d])|[千万])?\+?多?"
)
_GPU_MODEL = (
    r"(?:(?:nvidia|tesla|rtx|gtx)[ -]?)*(?:[ahv]\d00|a[1-6]0(?:00)?|h20|[tl]4|l[24]0|[1-5]0[6-9]0|mi\d{3}x?|910b)"
)
_MEMORY = r"(?:[ -]?\(?\d\d ?gb?\)?)?"
_TIMES = r" ?[x×*] ?"
_ROW_NOUNS = "samples|examples|rows|records|instances|prompts|pairs|images|conversations|data ?points|entries"

_ROWS = (
    rf"{_START}{_LARGE} (?:(?:training|train|data|total|preference|labeled) )?(?:{_ROW_NOUNS})\b",
    rf"(?:dataset|training set|train set|training data)(?:'s)? (?:size|length)(?: is| of|:| ?=) (?:about )?{_LARGE}",
    rf"{_START}{_LARGE} ?(?:条|个(?:训练)?(?:样本|数据)|(?<=[kw万千])(?:的)?(?:数据|样本))",
    rf"(?:数据量|数据集大小|样本数量?)[是为有：: ]*{_LARGE}(?![/\d])",
)
_GPUS = (
    rf"{_COUNT}(?:{_TIMES}|[ -]| ?[张块个] ?){_MEMORY} ?{_GPU_MODEL}(?:s|ti)?(?![a-z\d])",
    rf"{_COUNT}(?:{_TIMES}|[ -]| ?[张块个] ?)?(?:\d\d ?gb? )?(?:nvidia )?(?:gpus?\b|(?:graphics )?cards?\b|显?卡)",
    r"(?:number of gpus|gpu count|(?:gpu|显?卡) ?数量?) ?(?:is|[=:：为是]) ?(?P<number>\d{1,4})\b",
    rf"\b{_GPU_MODEL}{_MEMORY}{_TIMES}(?P<number>\d{{1,3}})\b",
)
_TRAINING_GPUS = (
    r"\b(?:num_processes|nproc[_-]per[_-]node|num_gpus)`? ?[=: ] ?(?P<number>\d{1,4})\b",
    rf"{_COUNT} (?:gpus? |cards? )?for training,? and \w+ (?:gpus? |cards? )?for (?:vllm|inference|generation|rollout)",
)
_NODES = (rf"{_COUNT}[ -]?(?:nodes?\b|machines?\b|servers?\b|台|个节点|节点|机(?=.卡|\d|多))",)
_PER_NODE = r"per (?:node|machine)|each|每[台个]|nodes? (?:with|of|[x×*]) "
# A count of rows is the data's only after a word such as these.
_DATA_BEFORE = r"ha(?:ve|s)\b|data|train|\bon\b|with|contain|includ|\bof\b|total|us(?:e|ing)|有|数据|共|用|训练|我"
_FEWEST_ROWS = 50
# A count beside these words is not that of the training rows.
_OTHER_ROWS_BEFORE = r"valid|eval|test|every|each|per |batch|step|sees? $|验证|测试|每"
_OTHER_ROWS_AFTER = (
    r" ?(?:per|an? |each|/|between|at a time|in (?:a|each|one|the) (?:batch|step)"
    r"|(?:for|in the) (?:valid|eval|test)|验证|测试|更新)"
)

_BATCH, _EPOCHS = "per_device_train_batch_size", "num_train_epochs"
_SETTING_NAMES = (
    *(_BATCH, _EPOCHS, "gradient_accumulation_steps", "max_steps", "max_samples"),
    *("num_generations", "num_iterations", "generation_batch_size", "steps_per_generation"),
)
_IS = r"[`*\"']*(?: ?[=:：]| ?(?:is set to|set to|to|is|was|of|as|at|设置为|设置成|设为|设成|为|是))? ?[`*\"']*"
_VALUE = r"(?P<number>-?\d{1,3}(?:,\d{3})+\b|-?\d{1,12}(?:\.\d{1,3})?)(?![\w%]|\.\d| ?[*×/] ?\d)"
_NAMED_SETTING = (
    rf"(?<![\w.])(?P<name>{'|'.join(_SETTING_NAMES)}|(?:data|trainer|actor_rollout_ref)\.[\w.]+){_IS}{_VALUE}"
)
# A setting after these words is not yet the run's.
_PROPOSAL = r"need to|should|have to|try |suggest|是否|建议"
_DESCRIBED_SETTINGS = {
    _BATCH: (
        rf"per[ _-](?:device|gpu)[ _](?:train(?:ing)?[ _])?batch[ _]?size{_IS}{_VALUE}",
        rf"batch[ _]size per (?:device|gpu){_IS}{_VALUE}",
        rf"batch[ _]size{_IS}{_VALUE} per (?:device|gpu)",
    ),
    "gradient_accumulation_steps": (
        rf"(?:grad(?:ient)?[ _]accum(?:ulation)?(?:[ _]steps?)?|梯度累[积计加](?:步数)?){_IS}{_VALUE}",
    ),
    _EPOCHS: (
        rf"(?:\bfor |训练了? ?){_VALUE} ?(?:个 ?)?(?:epochs?\b|轮)",
        rf"\b(?:num_)?epochs? ?(?:=|to |设置为|设为|为) ?{_VALUE}",
    ),
}


class _Mention(NamedTuple):
    number: int | float
    span: Span
    # The clause up to it, its own words, and what follows.
    before: str
    words: str
    after: str


def read_prose(prose: Source) -> Stated:
    """A fact that the text gives two values of is left unknown."""
    nodes, gpus = list(_mentions(prose, _NODES)), _gpu_mentions(prose)
    rows = [one for one in _mentions(prose, _ROWS) if _counts_training_rows(one)]
    settings = {name: _distinct(mentions, "") for name, mentions in _settings(prose).items() if mentions}
    candidates = {"rows": _distinct(rows, "rows"), "gpus": _distinct(gpus, "GPUs"), "nodes": _distinct(nodes, "nodes")}
    single = {name: values[0] for name, values in candidates.items() if len(values) == 1}
    is_per_node = any(re.search(_PER_NODE, f"{one.before} {one.after}".lower()) for one in gpus)
    if any(one.number > 1 for one in nodes) and not (is_per_node and "nodes" in single):
        # "2 nodes and 8 GPUs" may mean 8 or 16.
        single.pop("gpus", None)
    return Stated(
        rows=single.get("rows"),
        gpus=single.get("gpus"),
        nodes=single.get("nodes") if "gpus" in single and is_per_node else None,
        settings=tuple(_argument(name, values) for name, values in settings.items()),
        conflicts={name: values for name, values in (candidates | settings).items() if len(values) > 1},
    )


def _gpu_mentions(prose: Source) -> list[_Mention]:
    """The GPUs that train outrank those that the machine has."""
    return list(_mentions(prose, _TRAINING_GPUS)) or list(_mentions(prose, _GPUS))


def _argument(name: str, values: tuple[Value, ...]) -> Word:
    flag = name if "." in name else f"--{name}"
    if len(values) > 1:
        return Word(f"{flag}={HOLE}", values[0].spans[0], needs=(name,))
    return Word(f"{flag}={values[0]}", values[0].spans[0], assumed=True)


def _settings(prose: Source) -> dict[str, list[_Mention]]:
    """A setting's own name outranks a description of it."""
    named: dict[str, list[_Mention]] = {}
    for match, mention in _matches(prose, _NAMED_SETTING):
        if not re.search(_PROPOSAL, mention.before.lower()):
            named.setdefault(match["name"].lower(), []).append(mention)
    if any("." in name for name in named):
        return {name: mentions for name, mentions in named.items() if "." in name}
    described = {name: list(_mentions(prose, patterns)) for name, patterns in _DESCRIBED_SETTINGS.items()}
    return described | named


def _counts_training_rows(mention: _Mention) -> bool:
    before, after = mention.before.lower(), mention.after.lower()
    if re.search(_OTHER_ROWS_BEFORE, before) or re.match(_OTHER_ROWS_AFTER, after):
        return False
    is_data = re.search(_DATA_BEFORE, before + mention.words.lower())
    return bool(is_data) and isinstance(mention.number, int) and mention.number >= _FEWEST_ROWS


def _mentions(prose: Source, patterns: tuple[str, ...]) -> Iterator[_Mention]:
    return (mention for pattern in patterns for _, mention in _matches(prose, pattern) if mention.number > 0)


def _matches(prose: Source, pattern: str) -> Iterator[tuple[re.Match[str], _Mention]]:
    compiled = re.compile(pattern, re.IGNORECASE | re.ASCII)
    for index, line in enumerate(prose.lines):
        for match in compiled.finditer(line, 0, _MAX_SENTENCE_CHARACTERS):
            start, end = match.span()
            span = prose.span(prose.offset(index, start), prose.offset(index, end))
            clause = re.split(r"[,.;，。；]|\band\b", line[max(0, start - 40) : start])[-1]
            yield match, _Mention(_number(match), span, clause, match[0], line[end : end + 30])


def _number(match: re.Match[str]) -> int | float:
    written = match["number"].lower()
    if written in _WORDS:
        return _WORDS[written]
    number = round(float(written.replace(",", "")) * _FACTORS[(match.groupdict().get("factor") or "").lower()], 3)
    return int(number) if number.is_integer() else number


def _distinct(mentions: list[_Mention], unit: str) -> tuple[Value, ...]:
    first = {one.number: one.span for one in sorted(mentions, key=lambda one: one.span, reverse=True)}
    values = (Value(number, Origin.ASSUMED, (span,), unit=unit) for number, span in first.items())
    return tuple(sorted(values, key=lambda value: value.spans))
