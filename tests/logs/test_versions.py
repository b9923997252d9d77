import pytest

from analyzer.releases import Clue, Strength


@pytest.mark.parametrize(
    ("text", "requirements"),
    [
        ('  File "/x/trl-0.15.0.dev0-py3.10.egg/trl/a.py", line 1', ["trl==0.15.0.dev0"]),
        ("/site-packages/ms_swift-3.12.6.dist-info/METADATA", ["ms-swift==3.12.6"]),
        (
            "transformers   4.49.0\nsentence-transformers 3.0.0\ntrl 0.15.2  /src/trl",
            ["transformers==4.49.0", "trl==0.15.2"],
        ),
        ("pytorch-lightning==2.4.0\ntorch==2.5.1+cu121", ["pytorch-lightning==2.4.0", "torch==2.5.1"]),
        ("Successfully installed sentence-transformers-3.0.0 trl-0.16.0", ["trl==0.16.0"]),
        ("- `transformers` version: 4.51.3\n- TRL version: 0.17.0", ["transformers==4.51.3", "trl==0.17.0"]),
        ("trl==0.14.0\nSuccessfully installed trl-0.16.0", ["trl==0.16.0"]),
        ('Model config LlamaConfig {\n  "a": 1,\n  "transformers_version": "4.49.0"\n}', ["transformers==4.49.0"]),
        ('{\n  "transformers_version": "4.31.0"\n}', []),
        ("+ pip install trl==0.15.2\nSuccessfully uninstalled trl-0.14.0\nneeds trl 0.15.2 or later", []),
    ],
)
def test_versions(read, text, requirements):
    expected = [Clue.parse(requirement, Strength.LOG_VERSION) for requirement in requirements]
    assert [clue._replace(span=None) for clue in read(text).clues] == expected
