"""What a template leaves for its user to fill in."""

from __future__ import annotations

import re

from analyzer.shell.model import Command, Word

PLACEHOLDER = (
    r"<[A-Za-z][\w ./-]{0,60}>|(?<![$\w])\{\{? ?[A-Za-z_]\w{0,60} ?\}\}?|\.\.\.|\?\?\?"
    r"|\[\d+(?:/\d+)+\]|(?<=[ =])\{[a-z]\w*,(?= \w[\w, ]*\})"
    r"|(?i:(?<![\w$/{-])(?:your(?:[_-][\w-]+|(?= [a-z]))|to_?be_?filled|fill_?(?:me|in)\w*|(?:change|replace)_?me"
    r"|todo|tbd|x{3,})(?![\w/]))"
)
# A text with blanks that tells the user what to write, such as "path to the model".
_INSTRUCTION = (
    r"(?i)(?=.* )(?!.*--\w).*(?:\byour|\bpath (?:to|of)\b|\b(?:or|model|data\w*|the) (?:name|path)\b"
    r"|[a-z] (?:path|dir|directory|folder|root|name|file)$)"
)
_LEFT_EMPTY = r"""\s*(?:export +)?\w+=(?:""|'')?\s*(?:#.*)?"""


def may_be_placeholder(text: str) -> bool:
    """A looser test, for a check that is to stay silent: `OUTPUT_DIR`, `/path/to/model`, `my_config.yaml`."""
    loose = (
        r"[<{].*[>}]|^[<{][A-Za-z]+$|^[A-Z]+(?:_[A-Z]+)+$|(?i:path[/_-]?to|your|xxx|(?<![a-z])my[_-]|placeholder|todo)"
    )
    return bool(re.search(f"{PLACEHOLDER}|{loose}", text))


def variables_to_fill(command: Command) -> dict[str, Word]:
    """Those that the script sets or defaults to nothing, to an instruction or to a path that ends in xxxx."""
    return {
        name: word
        for name, word in (*command.unexported.items(), *command.environment.items())
        if re.match(_INSTRUCTION, word.text)
        or re.search("/x{4,}$", word.text)
        or (not word.text and (word.assumed or re.fullmatch(_LEFT_EMPTY, word.span.text)))
    }
