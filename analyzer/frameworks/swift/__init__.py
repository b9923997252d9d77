"""ms-swift: `swift sft|pt|rlhf`, which wraps Trainer, and `megatron sft|pt|rlhf`."""

from analyzer.frameworks.megatron import CORE
from analyzer.frameworks.trainer import TRANSFORMERS
from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

SWIFT = "ms-swift"
PACKAGE = Package(SWIFT, "3.0", "4.6", version_files=("swift/version.py",))
COMMANDS, METHODS = ("swift", "megatron"), ("sft", "pt", "rlhf")
_PLAIN = Declaration(
    SWIFT,
    SWIFT,
    "swift.framework:Swift",
    hints="swift/cli swift.cli /swift /megatron",
    packages=(PACKAGE, TRANSFORMERS),
    commands=("swift",),
    subcommands=METHODS,
    recipe_keys=("train_type", "tuner_type", r"\w*batch_size"),
    log_lines=("run sh: ",),
)
DECLARATIONS = (
    _PLAIN._replace(
        title="ms-swift Megatron",
        target="swift.megatron:SwiftMegatron",
        packages=(PACKAGE, Package(CORE, "0.11", "0.19")),
        commands=COMMANDS,
    ),
    _PLAIN._replace(
        title="ms-swift GRPO",
        target="swift.grpo:SwiftGrpo",
        packages=(*_PLAIN.packages, Package("trl", "0.15", "1.21")),
    ),
    _PLAIN,
)
