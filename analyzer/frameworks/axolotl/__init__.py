"""axolotl, which works out the total steps itself and gives them to Trainer."""

from analyzer.frameworks.trainer import TRANSFORMERS
from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

COMMAND = "axolotl"
DECLARATIONS = (
    Declaration(
        "axolotl",
        "axolotl",
        "axolotl.framework:Axolotl",
        hints="axolotl",
        packages=(
            Package("axolotl", "0.5.2", "0.21", version_files=("VERSION", "src/axolotl/__init__.py")),
            TRANSFORMERS,
        ),
        commands=(COMMAND,),
        subcommands=("train",),
        recipe_keys=("base_model",),
    ),
)
