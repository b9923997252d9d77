"""Launches that never get as far as the training program."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from analyzer.errors import nearest_names
from analyzer.findings import Example, Finding, Rule, Severity
from analyzer.shell.checks.outline import Outline, Slip, names_training
from analyzer.shell.text import Stretch

WRONG_COMMAND = Rule(
    "wrong-launch-command",
    Severity.WARNING,
    "The command does not start the training program",
    "The launcher's name is misspelt, written twice or lacks a part, the file is given to the wrong interpreter, or a"
    " word that is no program stands where the program belongs.",
    fires=Example("accelerate train.py --learning_rate 1e-5\n"),
    quiet=Example("accelerate launch train.py --learning_rate 1e-5\n"),
)
_LAUNCHERS = ("python", "python3", "torchrun", "accelerate", "deepspeed")
_LAUNCHER_MODULES = ("torch.distributed.launch", "torch.distributed.run")
_MAX_WORDS_BEFORE_PROGRAM = 50


def wrong_commands(outline: Outline, own_commands: Collection[str], is_excerpt: bool) -> Iterator[Finding]:
    """In a document, a line that starts with an odd word may be a sentence or a terminal's prompt."""
    for words in (node.words for node in outline.launch_nodes if node.words):
        slip = _wrong_start(words)
        if slip := slip or (None if is_excerpt else _misspelt(words, outline, own_commands)):
            yield slip.finding(WRONG_COMMAND)


def _wrong_start(words: list[Stretch]) -> Slip | None:
    """A launcher's name may also be an option's value, or an argument of the program, as in `--language python`."""
    texts = [word.text for word in words[:_MAX_WORDS_BEFORE_PROGRAM]]
    for index, text in enumerate(texts[:-1]):
        if text == "-m" and (slip := _wrong_module(words[index + 1])):
            return slip
        if text.endswith(".py") or text == "-m" or names_training(texts[: index + 1]):
            break
        is_value = index > 0 and re.fullmatch(r"--?\w[\w-]*", texts[index - 1])
        if not is_value and (slip := _wrong_pair(words[index], words[index + 1])):
            return slip
    return None


def _wrong_module(module: Stretch) -> Slip | None:
    name = module.text
    meant = ["torch.distributed.run"] if name == "torchrun" else nearest_names(name, _LAUNCHER_MODULES, cutoff=0.9)
    # Other libraries have a launcher of the same name, such as `paddle.distributed.launch`.
    if name in _LAUNCHER_MODULES or not name.startswith(("torch.", "torchrun")) or not meant:
        return None
    return Slip(module, f"Python finds no module named {name}", f"did you mean {meant[0]}?", meant[0])


def _wrong_pair(first: Stretch, second: Stretch) -> Slip | None:
    program, following = first.text, second.text
    if program == "nohup" and "=" in following and following.partition("=")[0].isidentifier():
        return Slip(second, f"nohup takes `{following}` for the program to run", "move it in front of nohup")
    if program in ("bash", "sh") and following.endswith(".py"):
        return Slip(first, f"{program} reads {following} as a shell script", "write python", "python")
    if program == "accelerate" and (following.endswith(".py") or following.startswith(("--config_file", "--num_"))):
        return Slip(first, "accelerate needs its subcommand `launch`", "write accelerate launch", "accelerate launch")
    if program not in ("python", "python3"):
        return None
    if following.endswith(".sh"):
        return Slip(first, f"Python reads the shell script {following} as Python code", "write bash", "bash")
    if following in _LAUNCHER_MODULES:
        return Slip(
            second, f"without `-m` Python looks for a file named {following}", "put -m before it", f"-m {following}"
        )
    if following in _LAUNCHERS:
        return Slip(first, f"Python looks for a file named {following}", f"delete the first word, {program}")
    if following.startswith("--") and not re.match(r"--(?:$|help|version|check-hash)", following):
        advice = "put a launcher or the program's file before the options"
        return Slip(second, f"Python has no option {following.partition('=')[0]}", advice)
    return None


def _misspelt(words: list[Stretch], outline: Outline, own_commands: Collection[str]) -> Slip | None:
    word, name = words[0], words[0].text
    if name == "$" and words[1:] and words[1].text in _LAUNCHERS:
        prompt = Stretch(word.code, word.start, words[1].start)
        return Slip(prompt, "bash takes the prompt's `$` for the command, and does not find it", "delete the `$`", "")
    if name in _LAUNCHERS or name in own_commands or not name.isalnum() or name.lower()[0] not in "ptad":
        return None
    if name.lower() not in _LAUNCHERS and any(launcher in name for launcher in _LAUNCHERS):
        return None
    is_defined = re.search(rf"\b{name} *\(\)|\b(?:function|alias) +{name}\b", outline.text)
    if is_defined or not (meant := nearest_names(name.lower(), _LAUNCHERS, cutoff=0.83)):
        return None
    return Slip(word, f"bash finds no command named {name}", f"did you mean {meant[0]}?", meant[0])
