import json
import re
import subprocess
import sys
from typing import NamedTuple

import pytest
import yaml

from tests.github.server import NUMBER, REPOSITORY, TOKEN, Server
from tests.repository import PLACEHOLDER, Repository, clean_environment, copy_project, readme_snippet


@pytest.fixture
def server():
    with Server() as running:
        yield running


class Job(NamedTuple):
    status: int
    log: str
    summary: str
    outputs: dict


class Runner:
    """Runs a composite action's steps as GitHub's runner does. Its jobs share one folder, and so one install."""

    def __init__(self, folder):
        self._action = copy_project(folder / "action")
        self._temp = folder / "temp"
        self._temp.mkdir()

    def run(self, workspace, event, api_url, inputs, variables):
        action = yaml.safe_load((self._action / "action.yml").read_text())
        context = {"github.token": TOKEN, "runner.temp": str(self._temp)}

        def filled(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context.get(match[1], ""), str(text))

        assert inputs.keys() <= action["inputs"].keys()
        for name, declared in action["inputs"].items():
            context[f"inputs.{name}"] = filled(inputs.get(name, declared["default"]))
        files = {name: self._temp / name for name in ("GITHUB_EVENT_PATH", "GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}
        files["GITHUB_EVENT_PATH"].write_text(json.dumps(event))
        files["GITHUB_STEP_SUMMARY"].write_text("")
        environment = clean_environment() | files | variables
        environment |= {
            "GITHUB_ACTION_PATH": self._action,
            "GITHUB_API_URL": api_url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": "1",
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_WORKSPACE": workspace,
            "RUNNER_TEMP": self._temp,
            "no_proxy": f"127.0.0.1,{environment.get('no_proxy', environment.get('NO_PROXY', ''))}",
        }
        log = ""
        for step in action["runs"]["steps"]:
            files["GITHUB_OUTPUT"].write_text("")
            done = subprocess.run(
                [step["shell"], "--noprofile", "--norc", "-e", "-o", "pipefail", "-c", filled(step["run"])],
                cwd=workspace,
                env=environment | {name: filled(value) for name, value in step["env"].items()},
                capture_output=True,
            )
            log += (done.stdout + done.stderr).decode()
            for name, _, value in (line.partition("=") for line in files["GITHUB_OUTPUT"].read_text().splitlines()):
                context[f"steps.{step['id']}.outputs.{name}"] = value
            if done.returncode:
                break
        outputs = {name: filled(declared["value"]) for name, declared in action["outputs"].items()}
        return Job(done.returncode, log, files["GITHUB_STEP_SUMMARY"].read_text(encoding="utf-8"), outputs)


class PullRequest:
    """A branch of a repository that stands in for GitHub's copy."""

    def __init__(self, folder, runner, server, files):
        self._folder, self._runner, self._server = folder, runner, server
        self.origin = Repository(folder / "origin", files)
        self.origin.git("config", "uploadpack.allowAnySHA1InWant", "true")
        self.origin.git("branch", "topic")
        self._clones = 0

    def push(self, files, branch="topic"):
        self.origin.git("checkout", "-q", branch)
        return self.origin.commit(files)

    def check_out(self, ref="refs/pull/merge", depth=1, path=""):
        """By default as actions/checkout does: the merge commit alone."""
        self.origin.git("checkout", "-q", "--detach", "main")
        self.origin.git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
        self.origin.git("update-ref", "refs/pull/merge", "HEAD")
        self._clones += 1
        clone = Repository(self._folder / f"workspace-{self._clones}" / path)
        clone.git("remote", "add", "origin", self.origin.path.as_uri())
        clone.git("fetch", "-q", f"--depth={depth}", "origin", ref)
        clone.git("checkout", "-q", "--detach", "FETCH_HEAD")
        return clone

    def run(self, clone=None, event=None, workspace=None, variables=None, **inputs):
        """The README's workflow, with the project's copy in the placeholder's place."""
        (job,) = yaml.safe_load(readme_snippet("jobs"))["jobs"].values()
        checkout, own = job["steps"]
        assert (checkout.keys(), checkout["uses"].partition("@")[0]) == ({"uses"}, "actions/checkout")
        assert own["uses"].partition("@")[0] == PLACEHOLDER
        commits = {
            side: {"sha": self.origin.git("rev-parse", name)} for side, name in (("base", "main"), ("head", "topic"))
        }
        inputs = {name.replace("_", "-"): value for name, value in inputs.items()}
        return self._runner.run(
            workspace or (clone or self.check_out()).path,
            event or {"pull_request": {"number": NUMBER, **commits}},
            self._server.url,
            {"python": sys.executable} | own.get("with", {}) | inputs,
            variables or {},
        )


@pytest.fixture(scope="session")
def runner(tmp_path_factory):
    return Runner(tmp_path_factory.mktemp("runner"))


@pytest.fixture
def pull_request(tmp_path, runner, server):
    """`pull_request(files in the base, files changed)`."""

    def opened(before, after):
        pull = PullRequest(tmp_path, runner, server, before)
        pull.push(after)
        return pull

    return opened
