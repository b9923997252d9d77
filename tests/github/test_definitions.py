"""action.yml and the workflows, under the usual linters."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.repository import PLACEHOLDER, ROOT, Repository, snippets


def check(*command, folder=ROOT):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_action_fits_githubs_schema():
    check(sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.github-actions", "action.yml")


def test_the_action_passes_zizmor():
    check(
        Path(sys.executable).with_name("zizmor"), "--offline", "--persona=pedantic", "--strict-collection", "action.yml"
    )


@pytest.mark.skipif(not shutil.which("actionlint") and not os.environ.get("CI"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint(tmp_path):
    examples = [text for page in ("README.md", "docs/ci.md") for text in snippets(page) if "jobs:" in text]
    assert len(examples) >= 2
    files = {
        f".github/workflows/{index}.yml": re.sub(rf"{PLACEHOLDER}@\S+", "./", text)
        for index, text in enumerate(examples)
    }
    own = {name: (ROOT / name).read_text() for name in ("action.yml", ".github/workflows/ci.yml")}
    check("actionlint", folder=Repository(tmp_path).write(files | own))
