"""torchtitan."""

from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

TORCHTITAN = "torchtitan"
DECLARATIONS = (
    Declaration(
        TORCHTITAN,
        "torchtitan",
        "torchtitan.framework:Torchtitan",
        hints="torchtitan --job.config",
        packages=(Package(TORCHTITAN, "0.1", "0.4"),),
        log_lines=(r"step: +\d+ +loss: ", r"\[titan\] "),
    ),
)
