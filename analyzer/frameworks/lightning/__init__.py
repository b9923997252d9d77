"""Lightning, where LightningCLI puts its settings on the command line."""

from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

DECLARATIONS = (
    Declaration(
        "lightning",
        "Lightning",
        "lightning.framework:Lightning",
        hints="--trainer. lightningcli fit",
        # The same code is released under both names.
        packages=tuple(Package(name, "1.9", "2.6", usual="2.1") for name in ("lightning", "pytorch-lightning")),
        recipe_keys=("trainer",),
        log_lines=(r"(?:LOCAL_RANK|GPU available): \w", r"Epoch \d+ ?[:|/]"),
    ),
)
