"""Sorts the lines of one section of a pasted text."""

from __future__ import annotations

import re
from enum import Enum, auto
from itertools import groupby

from analyzer.inputs.paste import line_patterns
from analyzer.inputs.paste.markdown import Section, blanked
from analyzer.inputs.paste.statements import Statements

_SHELLS = ("bash", "sh", "shell", "zsh", "slurm", "sbatch", "shell-script")
# Keys that a recipe has, and that neither a launcher's config nor a report's own headings have.
RECIPE_KEY = re.compile(
    r"(?m)^\s*(?:model_name_or_path|base_model|finetuning_type|_component_|num_generations|num_(?:train_)?epochs"
    r"|max_epochs|actor_rollout_ref|(?:per_device_train|micro|train|global)_batch_size):"
)


class Part(Enum):
    BLANK = auto()
    COMMENT = auto()
    PROSE = auto()
    SCRIPT = auto()
    FRAGMENT = auto()
    RECIPE = auto()
    LOG = auto()
    # Belongs to the log, if the text has one.
    OUTPUT = auto()


class Sorter:
    """Gives each line of a section to a part."""

    def __init__(self, section: Section) -> None:
        self._start, self._lines, self._language = section.start, list(section.lines), section.language
        self._is_fenced = section.language is not None
        self._prompts = {index for index in range(len(self._lines)) if self._drop_prompt(index)}
        self._looks = [line_patterns.telling(line) for line in self._lines]
        self._statements = Statements(self._lines)
        self._has_launch = any(map(line_patterns.is_launch, self._looks))
        self._has_shell = any(
            line_patterns.is_shell(line) and not line_patterns.is_arguments(line) for line in self._looks
        )
        self._near_log = _paragraphs_with_log(self._looks)
        self._has_log = bool(self._near_log)
        self._is_python = any(map(line_patterns.is_python, self._looks)) and self._is_fenced and not self._has_launch
        self.has_header = any(line.startswith(("#!/", "#SBATCH", "#PBS")) for line in self._looks)
        self.launches = False
        self.recipes: list[dict[int, str]] = []
        self.parts: list[Part] = []
        # The part of the last line that is neither blank nor a comment.
        self._last = Part.BLANK
        while (index := len(self.parts)) < len(self._lines):
            part, end = self._sort(index)
            self.parts += [part] * (end - index)
            self.launches |= part is Part.SCRIPT and any(map(line_patterns.is_launch, self._looks[index:end]))
            self._last = self._last if part in (Part.BLANK, Part.COMMENT) else part
        self._attach_comments()
        self._mend_script()

    def taken(self, *parts: Part) -> dict[int, str]:
        return {self._start + index: line for index, line in enumerate(self._lines) if self.parts[index] in parts}

    def _drop_prompt(self, index: int) -> bool:
        line = self._lines[index]
        prompt = line_patterns.PROMPT.match(line)
        bullet = None if prompt or self._is_fenced else re.match(r"\s*[-*] (?=--\w|[\w.+]+=\S+$)", line)
        if mark := prompt or bullet:
            self._lines[index] = blanked(line, *mark.span())
        return bool(prompt)

    def _sort(self, index: int) -> tuple[Part, int]:
        """The part of what starts at a line, and the index after it."""
        line = self._looks[index]
        if not line:
            return Part.BLANK, index + 1
        if self._is_python and not self._has_log:
            return Part.PROSE, len(self._lines)
        if line.startswith("#") and not line_patterns.is_shell(line):
            return Part.COMMENT, index + 1
        if part := self._statement_part(index):
            return part, self._statements.end(index)
        if line_patterns.is_log(line) and (self._is_fenced or not line.endswith(("?", "？"))):
            return Part.LOG, index + 1
        if line_patterns.is_key(line) or line == "---":
            return self._mapping(index)
        if self._last is Part.SCRIPT and self._goes_with_script(line):
            return Part.SCRIPT, self._statements.end(index)
        return self._other_part(index), index + 1

    def _goes_with_script(self, line: str) -> bool:
        """Whether a line that could be anything is likelier a command than output or prose."""
        if self._prompts or line_patterns.is_sentence(line):
            return False
        is_plain = line[0].isascii() and not re.search(r"^[A-Z][a-z]|\w[:.]$", line)
        return (self.has_header or not self._has_log) and (self._is_fenced or is_plain)

    def _statement_part(self, index: int) -> Part | None:
        line = self._looks[index]
        is_output = self._last in (Part.LOG, Part.OUTPUT) and index not in self._prompts
        # In a terminal, all up to the next prompt is output. Elsewhere a blank line may end it.
        may_be_typed = not is_output or not (self._prompts or self._looks[index - 1])
        if line_patterns.is_launch(line) and not (is_output and self._prompts):
            return Part.SCRIPT
        if line_patterns.is_arguments(line) and may_be_typed and not (is_output and line_patterns.is_shell(line)):
            has_script = self.launches or self._has_launch or self.has_header
            is_assignment = line_patterns.is_shell(line) and (has_script or self._has_shell)
            is_script = is_assignment or (has_script and self._last is Part.SCRIPT)
            return Part.SCRIPT if is_script else Part.FRAGMENT
        if line_patterns.is_shell(line) and (
            not is_output or (self._has_launch and (may_be_typed or not self._is_fenced))
        ):
            return Part.SCRIPT
        if line_patterns.is_log(line) or is_output:
            return None
        if line_patterns.is_command(line) and (self._is_fenced or line.endswith("\\")):
            self.launches = True
            return Part.SCRIPT
        opens_script = self._last is Part.BLANK and self._language in _SHELLS and self._has_launch
        is_code = (
            (index in self._prompts or opens_script)
            and not line_patterns.is_sentence(line)
            and not line_patterns.is_key(line)
        )
        return Part.SCRIPT if is_code else None

    def _other_part(self, index: int) -> Part:
        line = self._looks[index]
        if self._is_fenced:
            return Part.OUTPUT
        # A program prints sentences too, so one that stands among log lines is taken for its own.
        is_prose = index not in self._near_log and (
            line_patterns.is_sentence(line) or line.endswith(":") or "`" in line
        )
        return Part.PROSE if is_prose or line_patterns.is_personal(line) or not self._has_log else Part.OUTPUT

    def _mapping(self, start: int) -> tuple[Part, int]:
        margin, end = _indent(self._lines[start]), start + 1
        for index in range(start + 1, len(self._lines)):
            line, indent = self._looks[index], _indent(self._lines[index])
            if not line or (line.startswith("#") and not line_patterns.is_shell(line)):
                continue
            is_item = line.startswith("- ") and not line.startswith("- [") and not line_patterns.is_sentence(line)
            is_entry = line_patterns.is_key(line) or is_item or line in ("]", "}")
            if (
                line_patterns.is_log(line)
                or line_patterns.is_launch(line)
                or indent < margin
                or (indent == margin and not is_entry)
            ):
                break
            end = index + 1
        text = "\n".join(self._lines[start:end])
        is_whole = not self._has_log and (self._is_fenced or end - start > 2)
        is_dump = self._last is Part.LOG and self._looks[max(start - 2, 0) : start].count("") < 2
        if RECIPE_KEY.search(text):
            is_recipe = not (is_dump and "_component_" in text)
        else:
            is_recipe = is_whole and "_" in text and "distributed_type:" not in text
        if not is_recipe:
            return Part.OUTPUT if self._has_log else Part.PROSE, end
        # The comments above it are its own.
        while start and self.parts[start - 1] in (Part.COMMENT, Part.BLANK):
            start -= 1
        self.parts[start:] = [Part.RECIPE] * (len(self.parts) - start)
        self.recipes.append({self._start + index: self._lines[index] for index in range(start, end)})
        return Part.RECIPE, end

    def _attach_comments(self) -> None:
        """A comment goes with the script or the arguments that it touches; elsewhere it is a heading."""
        filled = [index for index, part in enumerate(self.parts) if part is not Part.BLANK]
        runs = [(part, list(run)) for part, run in groupby(filled, key=self.parts.__getitem__)]
        for place, (part, run) in enumerate(runs):
            near = [neighbour for neighbour, _ in runs[max(place - 1, 0) : place + 2]]
            if part is Part.COMMENT:
                owner = next((owner for owner in (Part.SCRIPT, Part.FRAGMENT) if owner in near), Part.COMMENT)
                for index in run:
                    self.parts[index] = owner

    def _mend_script(self) -> None:
        """Undoes what pasting did to a script, and keeps the defects that are its own."""
        lines = self._lines
        script = [index for index, part in enumerate(self.parts) if part is Part.SCRIPT and lines[index].strip()]
        margin = min((_indent(lines[index]) for index in script), default=0)
        # Directives and the end of a here-document count only at the start of a line.
        directives = (index for index in script if self._looks[index].startswith(("#!", "#SBATCH", "#PBS")))
        for index in (*directives, *self._statements.terminators):
            lines[index] = lines[index][margin:]
        continued = [index for index in script[:-1] if lines[index].endswith("\\")]
        if len(continued) > 2 and not any(self._looks[index + 1] for index in continued):
            # Every line has gained a blank one, as happens to text copied from a web page.
            for index in continued:
                lines[index + 1], self.parts[index + 1] = "\\", Part.SCRIPT


def _paragraphs_with_log(lines: list[str]) -> set[int]:
    paragraphs = (list(run) for _, run in groupby(range(len(lines)), key=lambda index: bool(lines[index])))
    return {index for run in paragraphs if any(line_patterns.is_log(lines[index]) for index in run) for index in run}


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
