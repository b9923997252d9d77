"""The launches in a document such as a README. Each code block is a script of its own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from analyzer.files import Workspace
from analyzer.inputs.embedded.folders import folder_of_program
from analyzer.inputs.embedded.model import Embedded
from analyzer.inputs.embedded.placeholders import with_placeholders_unknown
from analyzer.inputs.embedded.prefilter import configures_script, has_launch, mentions_training, runs_script
from analyzer.inputs.embedded.text import as_lines, before, line_part, with_folders_at_hand
from analyzer.inputs.paste import line_patterns
from analyzer.inputs.paste.classify import SHELL_LANGUAGES, LineKind, SectionSorter
from analyzer.inputs.paste.markdown import Section
from analyzer.source import Part, Source

_NO_SHELLS = ("yaml", "yml", "json", "dockerfile", "makefile", "toml", "powershell", "bat", "cmd", "log")
_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?([A-Za-z_]\w*)=(?:\"[^\"]*\"|'[^']*'|[^\s\"'\\(`])*\s*(?:#.*)?$")
# Commands that the sorter of pasted text does not know.
_OWN_COMMAND = r"\s*(?:\w+=\S+ +)*(?:[\w.]+/[\w./-]+\.(?:sh|py)|composer|colossalai|fleetrun|\w+[- ]train)(?:\s|$)"
_OPENING_TAG = r"<pre\b[^<>\n]*>(?:<code\b[^<>\n]*>)?"
_CLOSING_TAG = r"(?:</code>)?</pre>"
_PRE_TAG = rf"(?m)^(?:{_OPENING_TAG}[ \t]*|{_CLOSING_TAG}.*)$"
_MAX_NESTED_BLOCKS = 3
_INLINE_CODE = r"[ \t]*`{1,3}([^` ]+ [^`]+)`{1,3}\s*"


class _Block(NamedTuple):
    lines: list[Part]
    language: str
    # How many headings come before it.
    section: int
    heading: str


class _SetUp(NamedTuple):
    """A line of an earlier block that sets a variable, or with no variable, changes the folder."""

    line: Part
    variable: str
    section: int
    # Whether its block runs a program, and so was written for that program.
    is_taken: bool


def extract(source: Source, workspace: Workspace, is_searched: bool) -> Iterator[Embedded]:
    """A search leaves out blocks with no sign of training, and those that only run a script which it finds anyway."""
    set_ups: list[_SetUp] = []
    for block in _blocks([*_lines(source)]):
        lines = _commands(block)
        text = _text_of(lines)
        launches = has_launch(text)
        if launches or runs_script(text):
            own = [*_belonging(set_ups, text, block.section), *lines]
            is_news = launches or configures_script(_text_of(own))
            if not is_searched or (is_news and mentions_training(f"{block.heading} {text}")):
                yield _embedded(source, own, block.heading, workspace)
        set_ups += _set_ups(lines, block.section, launches or bool(re.search(r"(?m)^\s*(?:ba)?sh ", text)))


def _text_of(lines: Sequence[Part]) -> str:
    return "\n".join(line.text for line in lines)


def _embedded(source: Source, lines: list[Part], title: str, workspace: Workspace) -> Embedded:
    end = lines[-1].end
    folder = folder_of_program(_text_of(lines), source.text[:end], source.text[end:], workspace)
    moving = [before(f"cd {folder.path}", lines[0])] if folder else []
    script = with_folders_at_hand(with_placeholders_unknown(as_lines(source.path, [*moving, *lines])), workspace)
    return Embedded(script, title=title, folder=folder)


def _lines(source: Source) -> Iterator[Part]:
    """A <pre> tag that shares a line with its command gets a line of its own, where it can stand for a fence."""
    is_open = False
    for index in range(len(source.lines)):
        line = line_part(source, index)
        start, end = 0, len(line.text)
        if opening := re.match(_OPENING_TAG, line.text):
            is_open, start = True, opening.end()
        if closing := is_open and re.search(_CLOSING_TAG, line.text[start:]):
            is_open, end = False, start + closing.start()
        if not (opening or closing):
            yield line
            continue
        bounds = pairwise((0, start, end, len(line.text)))
        parts = (source.part(line.start + first, line.start + last) for first, last in bounds)
        yield from (part for part in parts if part.text.strip())


def _blocks(lines: Sequence[Part], depth: int = 0) -> Iterator[_Block]:
    from markdown_it import MarkdownIt

    # Without HTML, a fence right under <details> is still a fence.
    parser = MarkdownIt("commonmark", {"html": False}).disable("inline")
    text = "\n".join(line.text.replace("\r", " ") for line in lines)
    section, heading = 0, ""
    for token in parser.parse(re.sub(_PRE_TAG, "```", text)):
        if token.type == "heading_open" and token.map:
            section, heading = section + 1, lines[token.map[0]].text
        if token.type == "inline" and token.map and "`" in token.content:
            yield from (_Block([code], "bash", section, heading) for code in _inline_commands(lines[slice(*token.map)]))
        if token.type not in ("fence", "code_block") or token.map is None:
            continue
        start = token.map[0] + 1 if token.type == "fence" else token.map[0]
        contents = token.content.removesuffix("\n").split("\n")
        own = [_tail(line, len(content)) for line, content in zip(lines[start : token.map[1]], contents, strict=False)]
        if token.type == "code_block" and "```" in token.content and depth < _MAX_NESTED_BLOCKS:
            # MkDocs indents the fences in its tabs and notes.
            yield from (inner._replace(section=section, heading=heading) for inner in _blocks(own, depth + 1))
        else:
            yield _Block(own, "".join(re.findall(r"[\w-]+", token.info.lower())[:1]), section, heading)


def _inline_commands(lines: Sequence[Part]) -> Iterator[Part]:
    """Inline code with a line to itself is a command to type. Inside a sentence it is seldom whole."""
    for line in lines:
        if code := re.fullmatch(_INLINE_CODE, line.text):
            yield line.source.part(line.start + code.start(1), line.start + code.end(1))


def _tail(line: Part, length: int) -> Part:
    return line.source.part(max(line.start, line.end - length), line.end)


def _commands(block: _Block) -> list[Part]:
    """The lines that are typed, without their prompts."""
    if block.language in _NO_SHELLS:
        return []
    texts = [line.text for line in block.lines]
    if any(re.match(r"[-+](?!-\w)" if block.language == "diff" else r"\s*[-+] +--\w", text) for text in texts):
        # A diff of a command, whatever language it claims.
        return []
    if block.language in (*SHELL_LANGUAGES, "diff") and not any(map(line_patterns.PROMPT.match, texts)):
        return block.lines

    typed = SectionSorter(Section(0, texts, block.language)).taken(LineKind.SCRIPT)
    if not typed and not block.language and texts and re.match(_OWN_COMMAND, texts[0]):
        return block.lines
    return [_tail(block.lines[index], len(text.lstrip())) for index, text in typed.items()]


def _set_ups(lines: Sequence[Part], section: int, is_taken: bool) -> Iterator[_SetUp]:
    for line in lines:
        if assignment := _ASSIGNMENT.match(line.text):
            yield _SetUp(line, assignment[1], section, is_taken)
        elif re.fullmatch(r"cd \S+\s*", line.text):
            yield _SetUp(line, "", section, is_taken)


def _belonging(set_ups: Sequence[_SetUp], text: str, section: int) -> list[Part]:
    """A block of set-up alone serves its own section. A variable that was given only one value serves all."""
    if re.search(r"(?m)^#(?:!|SBATCH)", text):
        return []
    values: dict[str, set[str]] = {}
    for set_up in set_ups:
        values.setdefault(set_up.variable, set()).add(set_up.line.text.strip())
    # A default, as in ${GPUS:-8}, or an assignment of its own shows that the block stands alone.
    used = set(re.findall(r"\$\{?([A-Za-z_]\w*)\b(?!:?[-=]\S*\})", text))
    used -= set(re.findall(r"\b([A-Za-z_]\w*)=", text))
    moves_itself = bool(re.search(r"(?m)^\s*cd ", text))
    return [
        one.line
        for one in set_ups
        if (one.section == section and not one.is_taken and (one.variable or not moves_itself))
        or (one.variable in used and len(values[one.variable]) == 1)
    ]
