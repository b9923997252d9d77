"""Decides what each line of one section of a pasted text is: a command, a log line, a setting or a sentence."""

from __future__ import annotations

import re
from enum import Enum, auto
from itertools import groupby

from analyzer.inputs.paste import line_patterns
from analyzer.inputs.paste.markdown import Section, blanked
from analyzer.inputs.paste.statements import Statements

SHELL_LANGUAGES = ("bash", "sh", "shell", "zsh", "slurm", "sbatch", "shell-script", "shellscript")
_HEADER_STARTS = ("#!/", "#SBATCH", "#PBS")
# Keys that a recipe has, and that neither a launcher's config nor a report's own headings have.
RECIPE_KEY = re.compile(
    r"(?m)^\s*(?:model_name_or_path|base_model|finetuning_type|_component_|num_generations|num_(?:train_)?epochs"
    r"|max_epochs|actor_rollout_ref|(?:per_device_train|micro|train|global)_batch_size):"
)


class LineKind(Enum):
    BLANK = auto()
    COMMENT = auto()
    PROSE = auto()
    SCRIPT = auto()
    # Flags or overrides with no command.
    ARGUMENTS = auto()
    RECIPE = auto()
    # Python, and YAML that is no recipe.
    CODE = auto()
    LOG = auto()
    # Could be anything. It belongs to the log, if the text has one.
    OUTPUT = auto()


class SectionSorter:
    """Sorts the lines from top to bottom, since what a line is often depends on the one before."""

    def __init__(self, section: Section) -> None:
        self._start, self._lines, self._language = section.start, list(section.lines), section.language
        self._is_fenced = section.language is not None
        self._prompts = {index for index in range(len(self._lines)) if self._drop_prompt(index)}
        self._samples = [line_patterns.sample(line) for line in self._lines]
        self._statements = Statements(self._lines)
        self._has_launch = any(map(line_patterns.is_launch, self._samples))
        self._has_shell = any(
            line_patterns.is_shell(line) and not line_patterns.is_arguments(line) for line in self._samples
        )
        self._near_log = _paragraphs_with_log(self._samples)
        self._has_log = bool(self._near_log)
        has_python = any(map(line_patterns.is_python, self._samples))
        self.is_python = has_python and self._is_fenced and not self._has_launch and not self._has_log
        self.has_header = any(line.startswith(_HEADER_STARTS) for line in self._samples)
        self.launches = False
        # Each YAML mapping, as its lines by their index in the whole text.
        self.recipes: list[dict[int, str]] = []
        self.other_mappings: list[dict[int, str]] = []
        self.kinds: list[LineKind] = []
        # The kind of the last line that is neither blank nor a comment.
        self._previous = LineKind.BLANK
        self._sort_all()
        self._attach_comments()
        self._undo_pasting()

    def taken(self, *kinds: LineKind) -> dict[int, str]:
        """The lines of these kinds, by their index in the whole text."""
        return {self._start + index: line for index, line in enumerate(self._lines) if self.kinds[index] in kinds}

    def _drop_prompt(self, index: int) -> bool:
        """Blanks out a prompt or a list's bullet, and says whether it was a prompt."""
        line = self._lines[index]
        prompt = line_patterns.PROMPT.match(line)
        bullet = None if prompt or self._is_fenced else re.match(r"\s*[-*] (?=--\w|[\w.+]+=\S+$)", line)
        if mark := prompt or bullet:
            self._lines[index] = blanked(line, *mark.span())
        return bool(prompt)

    def _sort_all(self) -> None:
        while (index := len(self.kinds)) < len(self._lines):
            kind, end = self._sort(index)
            self.kinds += [kind] * (end - index)
            if kind is LineKind.SCRIPT and any(map(line_patterns.is_launch, self._samples[index:end])):
                self.launches = True
            if kind not in (LineKind.BLANK, LineKind.COMMENT):
                self._previous = kind

    def _sort(self, index: int) -> tuple[LineKind, int]:
        """The kind of what starts at a line, and the index after it."""
        line = self._samples[index]
        if not line:
            return LineKind.BLANK, index + 1
        if self.is_python:
            return LineKind.CODE, len(self._lines)
        if line.startswith("#") and not line_patterns.is_shell(line):
            return LineKind.COMMENT, index + 1
        if kind := self._kind_of_statement(index):
            return kind, self._statements.end(index)
        if line_patterns.is_log(line) and (self._is_fenced or not line.endswith(("?", "？"))):
            return LineKind.LOG, index + 1
        if line_patterns.is_key(line) or line == "---":
            end = self._end_of_mapping(index)
            return self._take_mapping(index, end), end
        if self._previous is LineKind.SCRIPT and self._continues_script(line):
            return LineKind.SCRIPT, self._statements.end(index)
        return self._prose_or_output(index), index + 1

    def _continues_script(self, line: str) -> bool:
        """Whether a line that could be anything is likelier a command than output or prose."""
        if self._prompts or line_patterns.is_sentence(line):
            return False
        is_plain = line[0].isascii() and not re.search(r"^[A-Z][a-z]|\w[:.]$", line)
        return (self.has_header or not self._has_log) and (self._is_fenced or is_plain)

    def _kind_of_statement(self, index: int) -> LineKind | None:
        """None if no shell statement starts at this line."""
        if self._previous in (LineKind.LOG, LineKind.OUTPUT) and index not in self._prompts:
            return self._statement_after_output(index)
        line = self._samples[index]
        if line_patterns.is_launch(line):
            return LineKind.SCRIPT
        if line_patterns.is_arguments(line):
            return self._script_or_arguments(line)
        if line_patterns.is_shell(line):
            return LineKind.SCRIPT
        if line_patterns.is_log(line):
            return None
        if line_patterns.is_command(line) and (self._is_fenced or line.endswith("\\")):
            self.launches = True
            return LineKind.SCRIPT
        opens_script = self._previous is LineKind.BLANK and self._language in SHELL_LANGUAGES and self._has_launch
        is_code = not line_patterns.is_sentence(line) and not line_patterns.is_key(line)
        return LineKind.SCRIPT if is_code and (index in self._prompts or opens_script) else None

    def _statement_after_output(self, index: int) -> LineKind | None:
        """In a terminal, all up to the next prompt is output. Elsewhere a blank line may end the output."""
        line = self._samples[index]
        is_set_apart = not self._prompts and not self._samples[index - 1]
        if line_patterns.is_launch(line) and not self._prompts:
            return LineKind.SCRIPT
        if line_patterns.is_shell(line):
            return LineKind.SCRIPT if self._has_launch and (is_set_apart or not self._is_fenced) else None
        return self._script_or_arguments(line) if is_set_apart and line_patterns.is_arguments(line) else None

    def _script_or_arguments(self, line: str) -> LineKind:
        """`name=value` may be an assignment or an override, and `--flag` may have been cut off from its command."""
        has_script = self.launches or self._has_launch or self.has_header
        is_assignment = line_patterns.is_shell(line) and (has_script or self._has_shell)
        is_cut_off = has_script and self._previous is LineKind.SCRIPT
        return LineKind.SCRIPT if is_assignment or is_cut_off else LineKind.ARGUMENTS

    def _prose_or_output(self, index: int) -> LineKind:
        line = self._samples[index]
        if self._is_fenced:
            return LineKind.OUTPUT
        if line_patterns.is_personal(line) or not self._has_log:
            return LineKind.PROSE
        # A program prints sentences too, so one that stands among log lines is taken for its own.
        reads_as_prose = line_patterns.is_sentence(line) or line.endswith(":") or "`" in line
        return LineKind.PROSE if reads_as_prose and index not in self._near_log else LineKind.OUTPUT

    def _end_of_mapping(self, start: int) -> int:
        margin, end = _indent(self._lines[start]), start + 1
        for index in range(start + 1, len(self._lines)):
            line, indent = self._samples[index], _indent(self._lines[index])
            if not line or line in ("...", "…") or (line.startswith("#") and not line_patterns.is_shell(line)):
                continue
            is_item = line.startswith("- ") and not line.startswith("- [") and not line_patterns.is_sentence(line)
            is_entry = line_patterns.is_key(line) or is_item or line in ("]", "}")
            is_inside = indent > margin or (indent == margin and is_entry)
            if not is_inside or line_patterns.is_log(line) or line_patterns.is_launch(line):
                break
            end = index + 1
        return end

    def _take_mapping(self, start: int, end: int) -> LineKind:
        if not self._is_recipe(start, end):
            self.other_mappings.append(self._numbered(start, end))
            if self._has_log:
                return LineKind.OUTPUT
            return LineKind.CODE if self._is_fenced or end - start > 2 else LineKind.PROSE
        # The comments above it are its own.
        while start and self.kinds[start - 1] in (LineKind.COMMENT, LineKind.BLANK):
            start -= 1
        self.kinds[start:] = [LineKind.RECIPE] * (len(self.kinds) - start)
        self.recipes.append(self._numbered(start, end))
        return LineKind.RECIPE

    def _is_recipe(self, start: int, end: int) -> bool:
        text = "\n".join(self._lines[start:end])
        if "distributed_type:" in text:
            return False
        if RECIPE_KEY.search(text):
            # torchtune prints its whole recipe into its log.
            follows_log = self._previous is LineKind.LOG and self._samples[max(start - 2, 0) : start].count("") < 2
            return not (follows_log and "_component_" in text)
        return not self._has_log and (self._is_fenced or end - start > 2) and "_" in text

    def _numbered(self, start: int, end: int) -> dict[int, str]:
        return {self._start + index: self._lines[index] for index in range(start, end)}

    def _attach_comments(self) -> None:
        """A comment goes with the script or the arguments that it touches; elsewhere it is a heading."""
        filled = [index for index, kind in enumerate(self.kinds) if kind is not LineKind.BLANK]
        runs = [(kind, list(run)) for kind, run in groupby(filled, key=self.kinds.__getitem__)]
        for place, (kind, run) in enumerate(runs):
            near = [neighbour for neighbour, _ in runs[max(place - 1, 0) : place + 2]]
            if kind is LineKind.COMMENT:
                owner = next((owner for owner in (LineKind.SCRIPT, LineKind.ARGUMENTS) if owner in near), kind)
                for index in run:
                    self.kinds[index] = owner

    def _undo_pasting(self) -> None:
        """Undoes what pasting did to a script, and keeps the defects that are its own."""
        lines = self._lines
        script = [index for index, kind in enumerate(self.kinds) if kind is LineKind.SCRIPT and lines[index].strip()]
        margin = min((_indent(lines[index]) for index in script), default=0)
        # Directives and the end of a here-document count only at the start of a line.
        directives = (index for index in script if self._samples[index].startswith(_HEADER_STARTS))
        for index in (*directives, *self._statements.terminators):
            lines[index] = lines[index][margin:]
        continued = [index for index in script[:-1] if lines[index].endswith("\\")]
        if len(continued) > 2 and not any(self._samples[index + 1] for index in continued):
            # Every line has gained a blank one, as happens to text copied from a web page.
            for index in continued:
                lines[index + 1], self.kinds[index + 1] = "\\", LineKind.SCRIPT


def _paragraphs_with_log(lines: list[str]) -> set[int]:
    paragraphs = (list(run) for _, run in groupby(range(len(lines)), key=lambda index: bool(lines[index])))
    return {index for run in paragraphs if any(line_patterns.is_log(lines[index]) for index in run) for index in run}


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
