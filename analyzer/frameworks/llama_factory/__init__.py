"""LLaMA-Factory."""

from analyzer.frameworks.trainer import TRANSFORMERS
from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

COMMANDS = ("llamafactory-cli", "lmf")
LLAMA_FACTORY = Package(
    "llamafactory", "0.8.3", "0.9.5", usual="0.9", version_files=("src/llamafactory/extras/env.py",)
)
DECLARATIONS = (
    Declaration(
        "llama-factory",
        "LLaMA-Factory",
        "llama_factory.framework:LlamaFactory",
        hints="llamafactory llmtuner finetuning_type cutoff_len src/train.py",
        packages=(LLAMA_FACTORY, TRANSFORMERS),
        commands=COMMANDS,
        subcommands=("train",),
        recipe_keys=("model_name_or_path", "finetuning_type"),
        log_lines=(r"\W*\{['\"]current_steps['\"]:",),
    ),
)
