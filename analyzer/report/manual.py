"""A rule's own text, as `--explain` prints it and as docs/rules.md holds it."""

from __future__ import annotations

import textwrap

from analyzer.diagnosis.catalogue import all_rules, find_rule
from analyzer.findings import Example, Rule

_PREFACE = """\
# Rules

`analyze --explain RULE` prints the same text. The severity is the worst that a rule gives; a finding that is less
sure is less severe. The tests run every example, and `python -m analyzer.report.manual > docs/rules.md` writes this
page.
"""


def example_files(example: Example) -> dict[str, str]:
    files = {"train.sh": example.script, **({"train.log": example.log} if example.log else {}), **example.files}
    return {path: text if text.endswith("\n") else text + "\n" for path, text in files.items()}


def example_arguments(example: Example) -> list[str]:
    return ["train.sh", *(["train.log"] if example.log else ()), *example.args.split()]


def _transcript(example: Example) -> str:
    shown = "".join(f"$ cat {path}\n{text}" for path, text in example_files(example).items()).replace("\r", "␍")
    return f"{shown}$ analyze {' '.join(example_arguments(example))}\n"


def _paragraph(text: str, width: int) -> str:
    return textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)


def explain(name: str) -> str:
    rule = find_rule(name)
    fires, quiet = (textwrap.indent(_transcript(example), "    ") for example in (rule.fires, rule.quiet))
    heading = f"{rule.name} ({rule.severity.label}): {rule.summary}"
    return f"{heading}\n\n{_paragraph(rule.explanation, 80)}\n\nFires on:\n\n{fires}\nQuiet on:\n\n{quiet}"


def _section(rule: Rule) -> str:
    fires, quiet = (f"```console\n{_transcript(example)}```\n" for example in (rule.fires, rule.quiet))
    heading = f"## {rule.name}\n\n**{rule.summary}** ({rule.severity.label})"
    return f"{heading}\n\n{_paragraph(rule.explanation, 120)}\n\nFires on:\n\n{fires}\nQuiet on:\n\n{quiet}"


def rules_page() -> str:
    rules = all_rules().values()
    rows = "".join(f"| [{rule.name}](#{rule.name}) | {rule.severity.label} | {rule.summary} |\n" for rule in rules)
    return "\n".join([_PREFACE, f"| rule | severity | summary |\n| --- | --- | --- |\n{rows}", *map(_section, rules)])


if __name__ == "__main__":
    print(rules_page(), end="")
