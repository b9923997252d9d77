"""Models of the libraries that read a command line or a config file."""

# By module, the top-level packages that it models.
_PACKAGES = {
    "argparse": ("argparse", "distutils"),
    "added_flags": (
        "deepspeed",
        "lightning",
        "pytorch_lightning",
        "configargparse",
        "yamlargparse",
        "jsonargparse",
        "prefigure",
    ),
    "documents": (
        "json",
        "configparser",
        "json5",
        "commentjson",
        "hjson",
        "ujson",
        "orjson",
        "yaml",
        "ruamel",
        "ruamel_yaml",
        "toml",
        "tomli",
        "tomllib",
    ),
    "nodes": (
        "easydict",
        "munch",
        "addict",
        "box",
        "dotmap",
        "attrdict",
        "ml_collections",
        "yacs",
        "fvcore",
        "detectron2",
    ),
    "omegaconf": ("omegaconf",),
    "hydra": ("hydra",),
    "hf_parser": ("transformers", "trl"),
    "trainers": ("transformers", "trl", "sentence_transformers", "optimum", "unsloth"),
    "nested": ("tyro", "draccus", "pyrallis", "simple_parsing", "jsonargparse", "fastcore"),
    "functions": ("fire", "absl", "ml_collections", "tensorflow"),
    "clicks": ("click", "typer"),
    "injection": ("sacred", "gin"),
    "typed_classes": ("pydantic", "attr", "attrs", "dacite", "tap"),
    "lightning_cli": ("lightning", "pytorch_lightning"),
    "python_configs": ("mmengine", "mmcv", "detectron2", "detrex", "xtuner"),
    "registries": ("mmengine", "mmcv", "fvcore", "detectron2"),
}
MODULES = {f"configuration.{module}": packages for module, packages in _PACKAGES.items()}
MODULES["training.models.global_batches"] = ("composer", "llmfoundry", "streaming", "tensorflow", "keras")
# Their calls that have no model leave the settings that they are given alone.
WELL_KNOWN = (
    *("pydantic", "ruamel", "ruamel_yaml", "rootutils", "pyrootutils", "composer", "sacred", "gin", "dacite", "keras"),
    *("sentence_transformers", "optimum"),
)
