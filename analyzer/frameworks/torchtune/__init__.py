"""torchtune."""

from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

COMMAND = "tune"
DECLARATIONS = (
    Declaration(
        "torchtune",
        "torchtune",
        "torchtune.framework:Torchtune",
        hints="torchtune finetune_distributed _single_device",
        packages=(Package("torchtune", "0.3.1", "0.6.1", usual="0.4", version_files=("version.txt",)),),
        commands=(COMMAND,),
        subcommands=("run",),
        recipe_keys=("batch_size",),
        log_lines=(r"Step \d+ ?[:|/]",),
    ),
)
