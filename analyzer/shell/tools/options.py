"""The options of a builtin or a text command, as getopt reads them."""

from __future__ import annotations

from analyzer.shell.text import Field


def split_options(fields: list[Field], valued: str = "", anywhere: bool = False) -> tuple[dict[str, str], list[Field]]:
    """The options after the command's name, by letter or long name, and the operands. `valued` letters take a value."""
    options: dict[str, str] = {}
    operands: list[Field] = []
    rest = iter(fields[1:])
    for field in rest:
        text = field.text
        if text == "--":
            break
        if len(text) < 2 or text[0] != "-":
            operands.append(field)
            if not anywhere:
                break
        elif text[1] == "-":
            name, _, value = text[2:].partition("=")
            options[name] = value
        else:
            for index, letter in enumerate(text[1:], 2):
                options[letter] = ""
                if letter in valued:
                    options[letter] = text[index:] or next((value.text for value in rest), "")
                    break
    return options, [*operands, *rest]
