"""Models of the libraries that read a command line or a config file."""

# By module, the top-level packages that it models.
_PACKAGES = {
    "argparse": ("argparse", "deepspeed", "distutils"),
    "documents": ("json", "yaml", "toml", "tomli", "tomllib"),
    "nodes": ("easydict", "munch", "addict", "box", "ml_collections", "yacs", "fvcore", "detectron2"),
    "omegaconf": ("omegaconf",),
    "hydra": ("hydra",),
    "hf_parser": ("transformers", "trl"),
    "trainers": ("transformers", "trl"),
    "nested": ("tyro", "draccus", "pyrallis", "simple_parsing", "jsonargparse"),
    "functions": ("fire", "click", "typer", "absl", "ml_collections"),
    "lightning_cli": ("lightning", "pytorch_lightning"),
    "python_configs": ("mmengine", "mmcv", "detectron2", "detrex"),
    "registries": ("mmengine", "mmcv", "fvcore", "detectron2"),
}
MODULES = {f"configuration.{module}": packages for module, packages in _PACKAGES.items()}
# Their calls that have no model leave the settings that they are given alone.
WELL_KNOWN = ("pydantic", "ruamel", "ruamel_yaml", "rootutils", "pyrootutils")
