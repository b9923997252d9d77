"""transformers.Trainer, on which several other frameworks are built."""

from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

TRANSFORMERS = Package("transformers", "4.30", "5.27", version_files=("src/transformers/__init__.py",))
DECLARATIONS = (
    Declaration(
        "hf-trainer",
        "Hugging Face Trainer",
        "trainer.framework:Trainer",
        hints="transformers per_device per-device output_dir --config deepspeed .json .yaml",
        packages=(TRANSFORMERS,),
        log_lines=(
            r"\W*\{['\"](?:loss|eval_\w+|train_\w+|epoch)['\"]:",
            r"(?:>> +)?(?:Num (?:examples|Epochs)|Total (?:optimization steps|train batch size)[^=]*) = \d",
            r"(?:>> +)?(?:Instantaneous batch size[^=]*|Gradient Accumulation steps) = \d",
            r"\w*(?:Arguments|Config)\($",
        ),
    ),
)
