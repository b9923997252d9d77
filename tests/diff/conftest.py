import json

import pytest

from tests.repository import Repository


@pytest.fixture
def since(tmp_path, command):
    """The JSON report on a working tree against its last commit."""

    def compare(before, after, *argv):
        repository = Repository(tmp_path / "repository", before)
        repository.write(after)
        result = command("--base", "HEAD", "--format", "json", *argv, folder=repository.path)
        assert result.status in (0, 1), result.err
        return json.loads(result.out) | {"status": result.status}

    return compare
