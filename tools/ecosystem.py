"""What `analyze` finds in real repositories, and how a change alters that.

python tools/ecosystem.py run CHECKOUTS [NAME...] > after.json    each folder in CHECKOUTS is a repository
python tools/ecosystem.py show after.json [SEVERITY]              the counts, or the findings of one severity
python tools/ecosystem.py compare before.json after.json
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

from repositories import INSTALLED_ANALYZE, SCRIPT_SUFFIXES, MeasureError, NoReport, Report, analyze

# A script is taken to launch training if, outside its comments, it names a way to start one and a training setting.
STARTER = re.compile(r"\b(torchrun|accelerate launch|deepspeed|python3?|swift|megatron|llamafactory-cli|srun|mpirun)\s")
TRAINING = re.compile(
    r"(?i)learning[_-]rate|[-._]lr[ =]|epochs?[ =]|train[_-]batch|train[_-]iters|cli train|cli\.train_"
)
COLUMNS = (
    "scripts",
    "training",
    "with a run",
    "runs",
    "recognised",
    "known batch",
    "error",
    "warning",
    "note",
    "faults",
)


def launches_training(script: Path) -> bool:
    text = re.sub(r"(?m)^\s*#.*", "", script.read_text(errors="replace"))
    return bool(STARTER.search(text) and TRAINING.search(text))


def measure(repository: Path) -> dict:
    scripts = [path for path in repository.rglob("*") if path.suffix in SCRIPT_SUFFIXES and path.is_file()]
    training = {str(path.relative_to(repository)) for path in scripts if launches_training(path)}
    try:
        report = analyze(INSTALLED_ANALYZE, ["."], repository)
    except NoReport as error:
        print(f"{repository.name}: {error}", file=sys.stderr)
        report = Report(runs=[], findings=[], internal_errors=1)
    runs = report.runs
    with_run = {run["input"] for run in runs}
    counts = Counter(finding["severity"] for finding in report.findings) + Counter(
        {
            "scripts": len(scripts),
            "training": len(training),
            "with a run": len(training & with_run),
            "runs": len(runs),
            "recognised": len([run for run in runs if run["framework"]]),
            "known batch": len([run for run in runs if run["plan"]["samples_per_step"]["value"] is not None]),
            "faults": report.internal_errors,
        }
    )
    findings = [
        {
            "severity": finding["severity"],
            "rule": finding["rule"],
            "fingerprint": finding["fingerprint"],
            "text": "{path}:{line}: ".format(**finding["locations"][0]) + finding["message"],
        }
        for finding in report.findings
    ]
    frameworks = Counter(run["framework"] for run in runs if run["framework"])
    return {"counts": counts, "frameworks": frameworks, "findings": findings, "missed": sorted(training - with_run)}


def run(checkouts: str, *names: str) -> None:
    folders = [Path(checkouts, name) for name in names] or sorted(filter(Path.is_dir, Path(checkouts).iterdir()))
    json.dump({folder.name: measure(folder) for folder in folders}, sys.stdout, indent=1)


def load(path: str) -> dict:
    return json.loads(Path(path).read_text())


def tallied(counts: dict) -> str:
    return ", ".join(f"{name} {count}" for name, count in Counter(counts).most_common()) or "none"


def show(path: str, severity: str = "") -> None:
    result = load(path)
    if severity:
        for name, one in result.items():
            for finding in one["findings"]:
                if finding["severity"] == severity:
                    print(f"{finding['rule']}: {name}/{finding['text']}")
        return
    total = sum((Counter(one["counts"]) for one in result.values()), Counter())
    print(f"| repository | {' | '.join(COLUMNS)} |\n|{' --- |' * (len(COLUMNS) + 1)}")
    for name, counts in (*((name, one["counts"]) for name, one in result.items()), ("all", total)):
        print(f"| {name} | {' | '.join(str(counts.get(column, 0)) for column in COLUMNS)} |")
    for name, one in result.items():
        rules = Counter(f"{finding['severity']}[{finding['rule']}]" for finding in one["findings"])
        print(f"\n{name}\n  frameworks: {tallied(one['frameworks'])}\n  findings: {tallied(rules)}")


def compare(before_path: str, after_path: str) -> None:
    before, after = load(before_path), load(after_path)
    for name in sorted(before.keys() & after.keys()):
        for column in COLUMNS:
            old, new = (side[name]["counts"].get(column, 0) for side in (before, after))
            if old != new:
                print(f"{name}: {column} {old} → {new}")
        old, new = (
            {(one["fingerprint"], one["severity"]): one for one in side[name]["findings"]} for side in (before, after)
        )
        for sign, own, other in (("-", old, new), ("+", new, old)):
            for finding in (own[key] for key in own if key not in other):
                print(f"{sign} {finding['severity']}[{finding['rule']}] {name}/{finding['text']}")


if __name__ == "__main__":
    commands = {"run": run, "show": show, "compare": compare}
    if len(sys.argv) < 3 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    try:
        commands[sys.argv[1]](*sys.argv[2:])
    except (MeasureError, OSError) as error:
        sys.exit(f"error: {error}")
