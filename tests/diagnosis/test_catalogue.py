import re
from pathlib import Path

from analyzer.diagnosis.catalogue import MODULES

ROOT = Path(__file__).parents[2] / "analyzer"


def test_the_catalogue_lists_each_rule_that_the_source_defines():
    defined = [
        (name, ".".join(path.relative_to(ROOT).with_suffix("").parts))
        for path in ROOT.rglob("*.py")
        for name in re.findall(r'\bRule\(\s*"([\w-]+)"', path.read_text(encoding="utf-8"))
    ]
    assert sorted(defined) == sorted(MODULES.items())
