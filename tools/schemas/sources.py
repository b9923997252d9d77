"""The files of upstream's releases, from wheels or from a repository's tags. Nothing is built, imported or run."""

from __future__ import annotations

import re
import subprocess
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from analyzer.releases import FIRST, Release, release

# A release's files by their paths from the package's top, as in `trl/trainer/sft_config.py`.
Files = dict[str, str]
NEVER = "999999"


class Upstream(NamedTuple):
    # As pip knows it.
    package: str
    oldest: str
    # Matches the paths of the files to read.
    paths: str
    # Whether patch releases change settings. If not, the last patch stands for its minor release.
    reads_patches: bool = False
    # Earlier releases have no wheel, or one without these files, and are read from the repository's tags.
    wheels_since: str = "0"
    repository: str = ""
    tag_prefix: str = "v"
    # Whether the default branch counts as the next release, for a project that people install from git.
    reads_head: bool = False


def releases(upstream: Upstream, cache: Path) -> dict[Release, str]:
    """The version to read for each release, oldest first."""
    border = release(upstream.wheels_since)
    versions = [one for one in _tags(upstream, cache) if release(one) < border] if upstream.repository else []
    if upstream.wheels_since != NEVER:
        versions += [one for one in reversed(_published(upstream.package)) if release(one) >= border]
    found: dict[Release, str] = {}
    for version in sorted(versions, key=release):
        major, minor, patch = release(version)
        if release(version) >= release(upstream.oldest):
            found[major, minor, patch if upstream.reads_patches else 0] = version
    if upstream.reads_head:
        major, minor, patch = max(found, default=FIRST)
        found[major, minor, patch + 1] = f"{major}.{minor}.{patch + 1}+{_head(upstream, cache)}"
    return found


def read_release(upstream: Upstream, version: str, cache: Path) -> Files:
    _, plus, commit = version.partition("+")
    if plus or release(version) < release(upstream.wheels_since):
        return _read_revision(_clone(upstream, cache), commit or upstream.tag_prefix + version, upstream.paths)
    with zipfile.ZipFile(_wheel(upstream.package, version, cache / "wheels")) as wheel:
        return {path: wheel.read(name).decode() for path, name in _wanted(wheel.namelist(), upstream.paths).items()}


def _wanted(names: Iterable[str], pattern: str) -> dict[str, str]:
    paths = {re.sub(r"^(src|[^/]+\.data/purelib)/", "", name): name for name in names}
    return {path: name for path, name in sorted(paths.items()) if re.fullmatch(pattern, path)}


def _run(*words: str | Path) -> bytes:
    done = subprocess.run(words, capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, words))} failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def _pip(*words: str | Path) -> str:
    # With --only-binary, pip never runs a source distribution's setup.py.
    return _run(sys.executable, "-m", "pip", *words, "--only-binary", ":all:", "--ignore-requires-python").decode()


def _published(package: str) -> list[str]:
    listing = _pip("index", "versions", package).partition("Available versions:")[2].partition("\n")[0]
    return [version for version in listing.replace(",", " ").split() if "+" not in version]


def _wheel(package: str, version: str, folder: Path) -> Path:
    pattern = f"{package.replace('-', '_')}-{version}[-+]*.whl"
    if not any(folder.glob(pattern)):
        _pip("download", "--quiet", "--no-deps", "--dest", folder, f"{package}=={version}")
    return min(folder.glob(pattern))


def _clone(upstream: Upstream, cache: Path) -> Path:
    folder = cache / "clones" / upstream.package
    if not folder.exists():
        _run("git", "clone", "--quiet", "--bare", f"https://github.com/{upstream.repository}", folder)
    return folder


def _tags(upstream: Upstream, cache: Path) -> list[str]:
    tags = _run("git", "-C", _clone(upstream, cache), "tag").decode()
    return re.findall(rf"(?m)^{upstream.tag_prefix}(\d+\.\d+\.\d+)$", tags)


def _head(upstream: Upstream, cache: Path) -> str:
    return _run("git", "-C", _clone(upstream, cache), "rev-parse", "--short=10", "HEAD").decode().strip()


def _read_revision(clone: Path, revision: str, pattern: str) -> Files:
    names = _run("git", "-C", clone, "ls-tree", "-r", "--name-only", revision).decode().splitlines()
    wanted = _wanted(names, pattern)
    return {path: _run("git", "-C", clone, "show", f"{revision}:{name}").decode() for path, name in wanted.items()}
