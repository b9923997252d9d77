"""Models of the few calls in each library that matter to a launch.

A module has a `MODELS = Models()`, and is listed in `_MODULES` under the packages that it speaks for:

    @MODELS.function("torch.*.DataLoader")
    def data_loader(m: Machine, call: Call) -> Thing | None:
        return Loader(call.get(0, "dataset"), call.value(1, "batch_size", ONE))

A `*` stands for any modules, or none. A model that returns None leaves the call unknown, and it is recorded as such.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from analyzer.python import configuration
from analyzer.python.runtime.objects import Call, Thing, Unknown

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

FunctionModel = Callable[["Machine", Call], Thing | None]
ConstantModel = Callable[["Machine"], Thing]
Function = TypeVar("Function", bound=FunctionModel)

# MMEngine, MMCV and the toolboxes that are built on them.
OPEN_MMLAB = (
    *("mmengine", "mmcv", "mmdet", "mmdet3d", "mmseg", "mmcls", "mmpretrain", "mmpose", "mmaction", "mmrotate"),
    *("mmyolo", "mmocr", "mmagic", "mmtrack"),
)
# By module under analyzer.python, the top-level packages that it models. Builtins are the package "".
_MODULES = {
    "libraries.builtins": ("", "itertools"),
    "libraries.reflection": (
        *("", "object", "importlib", "copy", "functools", "contextlib", "types", "typing", "ast"),
    ),
    "libraries.strings": ("str", "shlex"),
    "libraries.patterns": ("re",),
    "libraries.modules": ("importlib", "imp", "runpy", "pydoc", "sys", "os"),
    "libraries.signatures": ("inspect", "typing"),
    "libraries.collections": ("", "list", "tuple", "set", "dict", "collections"),
    "libraries.numbers": ("", "math", "numpy", "float", "int"),
    "libraries.system": ("", "os", "sys", "pathlib", "io", "codecs"),
    "libraries.dataclasses": ("dataclasses", "enum", "typing", "collections"),
    **configuration.MODULES,
    "libraries.ray": ("ray",),
    "libraries.trackers": ("wandb",),
    "training.models.distributed": (
        *("torch", "deepspeed", "accelerate", "fairscale", "multiprocessing", "horovod", "mpi4py", "bmtrain"),
    ),
    "training.models.data": ("torch", "torchdata", "torch_geometric", "monai", "timm", "webdataset"),
    "training.models.optimizers": ("torch", "timm"),
    "training.models.accelerate": ("accelerate",),
    "training.models.deepspeed": ("deepspeed", "transformers"),
    "training.models.paddle": ("paddle",),
    "training.models.lightning": ("lightning", "pytorch_lightning", "lightning_fabric"),
    "training.models.submitit": ("submitit",),
    "training.models.mm_runners": OPEN_MMLAB,
    "training.models.detectron2": ("detectron2",),
    "training.models.bars": ("tqdm",),
}
# Projects copy some libraries' classes. By a method that only such a class has, the class that it is.
COPIED_CLASSES = {"_file2dict": "mmengine.Config"}
# These are known by their models and names, also where the project is a checkout of one.
_NEVER_FOLLOWED = frozenset(
    (
        *("torch", "torchvision", "transformers", "trl", "peft", "accelerate", "deepspeed", "diffusers", "lightning"),
        *("pytorch_lightning", "lightning_fabric", "numpy", "hydra", "omegaconf", "vllm", "tqdm", "wandb", "yaml"),
        *("mmengine", "mmcv", "detectron2", "fvcore"),
    )
)
_WELL_KNOWN = _NEVER_FOLLOWED | {
    *configuration.WELL_KNOWN,
    *OPEN_MMLAB,
    *("datasets", "timm", "einops", "PIL", "cv2", "pandas", "scipy", "sklearn", "matplotlib", "tensorboardX", "loguru"),
    *("huggingface_hub", "safetensors", "bitsandbytes", "apex", "mlflow", "swanlab", "comet_ml", "clearml", "neptune"),
    *("rich", "termcolor", "colorama", "torchaudio", "torchmetrics", "evaluate", "tokenizers", "sentencepiece", "aim"),
    *("tiktoken", "webdataset", "xformers", "flash_attn", "packaging", "psutil", "ray", "torch_geometric", "dotenv"),
    *("fairscale", "torchdata", "albumentations", "imageio", "tabulate", "jax", "flax", "optax", "tensorflow", "toml"),
    *("click", "typer", "fire", "tyro", "draccus", "pyrallis", "simple_parsing", "easydict", "typing_extensions"),
    *(
        "absl",
        "ml_collections",
        "yacs",
        "paddle",
        "horovod",
        "unsloth",
        "liger_kernel",
        "torch_npu",
        "torch_xla",
        "gym",
        "gymnasium",
        "jaxtyping",
        "beartype",
        "tomli",
        "submitit",
    ),
}


def never_followed(package: str) -> bool:
    return package in _NEVER_FOLLOWED


def is_well_known(package: str) -> bool:
    """Whether its functions can be taken to leave the settings that they are given alone."""
    return package in _WELL_KNOWN or package in sys.stdlib_module_names


class Models:
    def __init__(self) -> None:
        self.functions: dict[str, FunctionModel] = {}
        self.constants: dict[str, ConstantModel] = {}

    def function(self, *names: str) -> Callable[[Function], Function]:
        """Also for a class. `X.__init_subclass__` is called with each of the project's classes that extends X."""

        def register(model: Function) -> Function:
            self.functions.update(dict.fromkeys(names, model))
            return model

        return register

    def constant(self, *names: str) -> Callable[[ConstantModel], ConstantModel]:
        """For a module's attribute, such as `sys.argv`. The model is asked each time."""

        def register(model: ConstantModel) -> ConstantModel:
            self.constants.update(dict.fromkeys(names, model))
            return model

        return register


@cache
def _models_of(package: str) -> Models:
    joined = Models()
    for module, packages in _MODULES.items():
        if package in packages:
            models: Models = import_module(f"analyzer.python.{module}").MODELS
            joined.functions |= models.functions
            joined.constants |= models.constants
    return joined


@lru_cache(maxsize=4096)
def _find(name: str) -> tuple[FunctionModel | None, ConstantModel | None]:
    parts = name.split(".")
    models = _models_of(parts[0] if len(parts) > 1 else "")
    spellings = (name, f"{parts[0]}.*.{'.'.join(parts[-2:])}", f"{parts[0]}.*.{parts[-1]}")
    return (
        next(filter(None, map(models.functions.get, spellings)), None),
        next(filter(None, map(models.constants.get, spellings)), None),
    )


class Libraries:
    def __init__(self) -> None:
        # Models for this evaluation alone, by exact name. A bare name acts as a builtin.
        self.added: dict[str, FunctionModel] = {}

    def function(self, name: str) -> FunctionModel | None:
        return self.added.get(name) or _find(name)[0]

    def constant(self, m: Machine, member: Unknown) -> Thing:
        model = _find(member.name)[1]
        return member if model is None else model(m)
