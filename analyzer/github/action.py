"""`analyze-action`, which action.yml runs. Its inputs come from the environment."""

from __future__ import annotations

import json
import os
import sys
from typing import Any, NoReturn
from urllib.parse import quote

from analyzer.config.model import Request
from analyzer.diff.analysis import analyze_since
from analyzer.errors import InputError
from analyzer.findings import Severity
from analyzer.github.api import Api, ApiError
from analyzer.github.checkout import CheckoutFiles, find_checkout, trusting_workspace
from analyzer.github.comment import Posted, keep_comment
from analyzer.inputs.guard import describe_fault
from analyzer.pipeline.analysis import analyze
from analyzer.pipeline.masking import masked
from analyzer.pipeline.secrets import Masker
from analyzer.report import github
from analyzer.report.common import Options
from analyzer.report.difference import headline
from analyzer.report.markdown import Document
from analyzer.result.model import Analysis, Reported
from analyzer.result.status import BAD_INPUT, INTERRUPTED, OUR_FAULT, THRESHOLDS, exit_status
from analyzer.source import Span

# GitHub drops a step's summary whole if it passes 1 MiB.
MAX_SUMMARY_BYTES = 1_000_000
_READ_ONLY = (
    "the token may not write to this pull request. Pull requests from forks and from Dependabot get a read-only "
    "token; for others, give the workflow `permissions: pull-requests: write`"
)


class _Action:
    def __init__(self) -> None:
        self._fail_on = _choice("fail-on", *THRESHOLDS)
        self._wants_comment = _choice("comment", "true", "false") == "true"
        # Taken out of the environment, so that git never gets it.
        self._token = os.environ.pop("INPUT_TOKEN", "").strip()
        self._repository = _variable("GITHUB_REPOSITORY")
        self._home = f"{_variable('GITHUB_SERVER_URL')}/{self._repository}"
        with open(_variable("GITHUB_EVENT_PATH"), "rb") as file:
            self._event: dict[str, Any] = json.load(file)
        self._pull = self._event.get("pull_request")
        self._checkout = find_checkout(self._pull["head"]["sha"] if self._pull else os.environ.get("GITHUB_SHA", ""))
        self._head: str = self._pull["head"]["sha"] if self._pull else self._checkout.commit
        self._checkout_folder = os.path.relpath(self._checkout.root)
        # Annotations and links need paths from the repository's top, wherever it is checked out.
        os.chdir(self._checkout.root)
        os.environ["GITHUB_WORKSPACE"] = self._checkout.root

    def run(self) -> int:
        analysis = masked(self._analyze())
        document = Document(analysis, self._link)
        _say(github.render(analysis._replace(findings=[*map(self._in_head, analysis.findings)]), Options()))
        posted, explanation = self._comment(analysis, document)
        summary = document.text(MAX_SUMMARY_BYTES, "`analyze --base` lists all of them.")
        _append("GITHUB_STEP_SUMMARY", summary + (f"\n> {explanation}\n" if explanation else ""))
        outputs: dict[str, object] = {
            f"{severity.label}s": sum(one.finding.severity is severity for one in analysis.findings)
            for severity in Severity
        }
        changed_runs = len(analysis.difference.runs) if analysis.difference else 0
        outputs |= {"changed-runs": changed_runs, "comment": posted.outcome, "comment-url": posted.url}
        _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))
        return exit_status(analysis, self._fail_on)

    def _analyze(self) -> Analysis:
        lines = map(str.strip, os.environ.get("INPUT_PATHS", "").splitlines())
        paths = [self._in_checkout(line) for line in lines if line]
        config = os.environ.get("INPUT_CONFIG", "").strip()
        request = Request(paths or [os.curdir], config=self._in_checkout(config) if config else None)
        files = CheckoutFiles(confined_to=os.curdir)
        if self._pull:
            base = self._checkout.base_of(self._pull["base"]["sha"], self._head)
        elif queued := self._event.get("merge_group"):
            base = self._checkout.fetched(queued["base_sha"], remedy="fetch-depth: 0")
        else:
            return analyze(request, files)
        return analyze_since(base, request, files)

    def _in_checkout(self, path: str) -> str:
        """A path may start at the repository's top or, as in other steps, at the workspace."""
        from_workspace = os.path.relpath(path, self._checkout_folder)
        return path if os.path.exists(path) or from_workspace.startswith(os.pardir) else from_workspace

    def _link(self, span: Span) -> str:
        moved = self._checkout.moved_to(self._head, span)
        commit, line = (self._head, moved.line) if moved else (self._checkout.commit, span.line)
        return (
            f"{self._home}/blob/{commit}/{quote(self._checkout.path_of(span.path), errors='surrogateescape')}#L{line}"
        )

    def _in_head(self, reported: Reported) -> Reported:
        """GitHub puts annotations on the pull request's own lines, and not on the merge's."""
        locations = (
            location._replace(span=self._checkout.moved_to(self._head, location.span) or location.span)
            for location in reported.finding.locations
        )
        return reported._replace(finding=reported.finding._replace(locations=tuple(locations)))

    def _comment(self, analysis: Analysis, document: Document) -> tuple[Posted, str]:
        """What became of the comment, and why, if it failed."""
        if not (self._pull and analysis.difference and self._wants_comment):
            return Posted("none"), ""
        run = f"{self._home}/actions/runs/{_variable('GITHUB_RUN_ID')}"
        try:
            if not self._token:
                raise ApiError(0, "the `token` input is empty")
            return keep_comment(
                Api(_variable("GITHUB_API_URL"), self._token),
                self._repository,
                self._pull["number"],
                lambda size: document.text(size, f"The [job summary]({run}) has more."),
                has_news=bool(headline(analysis, analysis.difference)),
            ), ""
        except ApiError as error:
            explanation = f"No comment was posted, because {_READ_ONLY if error.status in (403, 404) else error}."
            _say(github.command("warning", [explanation, "The report is in the job summary."], title="analyze"))
            return Posted("failed"), explanation


def _choice(name: str, *choices: str) -> str:
    """An input's value. The first choice is the default."""
    value = os.environ.get(f"INPUT_{name.upper().replace('-', '_')}", "").strip().lower() or choices[0]
    if value not in choices:
        raise InputError(f"The input {name} must be one of {', '.join(choices)}, not {value}.")
    return value


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise InputError(
            f"{name} is not set. analyze-action runs in GitHub Actions; elsewhere, use analyze --base REF."
        )
    return os.environ[name]


def _append(variable: str, text: str) -> None:
    with open(_variable(variable), "a", encoding="utf-8") as file:
        file.write(text)


def _say(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def run() -> int:
    try:
        with trusting_workspace():
            return _Action().run()
    except KeyboardInterrupt:
        return INTERRUPTED
    except InputError as error:
        status, sentence = BAD_INPUT, Masker()(str(error))
    except Exception as error:
        status, sentence = OUR_FAULT, describe_fault(error)
    _say(github.command("error", [sentence], title="analyze"))
    return status


def main() -> NoReturn:
    sys.exit(run())
