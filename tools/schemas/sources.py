"""The files of upstream's releases, from wheels, sdists or a repository's tags. Nothing is built, imported or run."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Iterable
from functools import cache as memoised
from pathlib import Path
from typing import NamedTuple

from pypi_simple import PYPI_SIMPLE_ENDPOINT, DistributionPackage, PyPISimple

from analyzer.releases import FIRST, Release, release

# A release's files by their paths from the package's top, as in `trl/trainer/sft_config.py`.
Files = dict[str, str]
NEVER = "999999"
_FINAL = r"[\d.]+(\.post\d+)?"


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
    # Whether it publishes only source distributions.
    has_only_sdists: bool = False


def releases(upstream: Upstream, cache: Path) -> dict[Release, str]:
    """The version to read for each release, oldest first."""
    border = release(upstream.wheels_since)
    versions = [one for one in _tags(upstream, cache) if release(one) < border] if upstream.repository else []
    if upstream.has_only_sdists:
        versions += _sdists(upstream.package)
    elif upstream.wheels_since != NEVER:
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
    if upstream.has_only_sdists:
        return _read_sdist(_sdist(upstream.package, version, cache / "sdists"), upstream.paths)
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
    return [version for version in listing.replace(",", " ").split() if re.fullmatch(_FINAL, version)]


def _wheel(package: str, version: str, folder: Path) -> Path:
    pattern = f"{package.replace('-', '_')}-{version}[-+]*.whl"
    if not any(folder.glob(pattern)):
        _pip("download", "--quiet", "--no-deps", "--dest", folder, f"{package}=={version}")
    return min(folder.glob(pattern))


def _index() -> PyPISimple:
    """pip cannot fetch an sdist without running its setup.py, so the index is asked directly."""
    return PyPISimple(os.environ.get("PIP_INDEX_URL", PYPI_SIMPLE_ENDPOINT))


@memoised
def _sdists(package: str) -> dict[str, DistributionPackage]:
    with _index() as index:
        files = index.get_project_page(package, timeout=60).packages
    usable = (one for one in files if one.filename.endswith(".tar.gz") and not one.is_yanked)
    return {one.version: one for one in usable if one.version and re.fullmatch(_FINAL, one.version)}


def _sdist(package: str, version: str, folder: Path) -> Path:
    path = folder / f"{package}-{version}.tar.gz"
    if not path.exists():
        with _index() as index:
            index.download_package(_sdists(package)[version], path, timeout=60)
    return path


def _read_sdist(path: Path, pattern: str) -> Files:
    """Nothing is unpacked to the disk. All its files lie in one folder that is named after the release."""
    with tarfile.open(path) as archive:
        members = {one.name.partition("/")[2]: one for one in archive if one.isfile()}
        streams = {path: archive.extractfile(members[name]) for path, name in _wanted(members, pattern).items()}
        return {path: stream.read().decode() for path, stream in streams.items() if stream}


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
