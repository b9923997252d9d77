"""The rules that need an earlier revision, which `diff/` raises."""

from analyzer.findings import Example, Rule, Severity

_SCRIPT = "torchrun --nproc_per_node 2 train.py --deepspeed ds.json\n"

NAMED_FILE_REMOVED = Rule(
    "named-file-removed",
    Severity.ERROR,
    "A change deletes or renames a file that a script still names",
    "With `--base` or `--changed`, git shows that the file was there and is gone. It is an error for a launch's entry "
    "script and configs. It is a warning for data and other files, which may now come from elsewhere, and where an "
    "earlier command of the script may make the file. Without a revision to compare with, a missing file is taken to "
    "exist on the machine that trains. The first example fires if the revision has `ds.json`.",
    fires=Example(_SCRIPT, "--base HEAD"),
    quiet=Example(_SCRIPT, "--base HEAD", files={"ds.json": "{}"}),
)
