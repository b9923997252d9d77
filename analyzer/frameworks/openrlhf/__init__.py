"""OpenRLHF: SFT, DPO and reward models under DeepSpeed, and PPO and its relatives under Ray."""

from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

OPENRLHF = "openrlhf"
PACKAGE = Package(OPENRLHF, "0.4.6", "0.11.2", version_files=("version.txt",))
DECLARATIONS = (
    Declaration(
        "openrlhf",
        "OpenRLHF",
        "openrlhf.framework:OpenRlhf",
        hints="openrlhf.cli.train_ openrlhf/cli/train_ --micro_train_batch_size",
        packages=(PACKAGE,),
    ),
)
