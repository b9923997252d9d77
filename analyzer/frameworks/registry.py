"""The frameworks, each imported only when something hints at it."""

from __future__ import annotations

from importlib import import_module
from typing import NamedTuple

from analyzer.planning.framework import Framework


class Registration(NamedTuple):
    name: str
    # `module:Class`, under analyzer.frameworks.
    target: str
    # Blank-separated texts. The framework is asked about a launch only if one of them stands in the command, in
    # lower case, or in the entry script's imports or classes.
    hints: str
    # Its own console commands.
    commands: tuple[str, ...] = ()

    def load(self) -> type[Framework]:
        module, _, name = self.target.partition(":")
        framework: type[Framework] = getattr(import_module(f"{__package__}.{module}"), name)
        return framework


# Of equally sure matches the first wins, so a framework stands before those that it is built on.
REGISTRY = (
    Registration("openchatkit", "openchatkit.framework:OpenChatKit", "dist_clm_train"),
    Registration("dpo-reference", "dpo_reference.framework:DpoReference", "exp_name= loss=dpo loss=sft n_examples="),
    Registration("openrlhf", "openrlhf.framework:OpenRlhf", "openrlhf.cli.train_ openrlhf/cli/train_"),
    # EasyR1 is a fork with a command line of its own. `--framework verl` means the later line.
    Registration("verl", "verl.easyr1:EasyR1", "verl.trainer.main"),
    Registration("verl", "verl.ppo:Ppo", "main_ppo main_dapo actor_rollout_ref."),
    Registration("verl-sft", "verl.sft:Sft", "sft_trainer model.partial_pretrain data.micro_batch_size"),
    Registration("ms-swift", "swift.megatron:SwiftMegatron", "swift/cli swift.cli", ("megatron", "swift")),
    Registration("ms-swift", "swift.grpo:SwiftGrpo", "swift/cli swift.cli", ("swift",)),
    Registration("ms-swift", "swift.framework:Swift", "swift/cli swift.cli", ("swift",)),
    Registration("lightning", "lightning.framework:Lightning", "--trainer. lightningcli fit"),
    Registration(
        "megatron", "megatron.framework:Megatron", "--micro-batch-size --train-iters --train-samples pretrain_gpt"
    ),
    Registration(
        "llama-factory",
        "llama_factory.framework:LlamaFactory",
        "llamafactory llmtuner finetuning_type cutoff_len src/train.py",
        ("llamafactory-cli", "lmf"),
    ),
    Registration("axolotl", "axolotl.framework:Axolotl", "axolotl", ("axolotl",)),
    Registration(
        "torchtune", "torchtune.framework:Torchtune", "torchtune finetune_distributed _single_device", ("tune",)
    ),
    Registration("trl-grpo", "trl.grpo:Grpo", "grpo per_device per-device --config", ("trl",)),
    Registration("trl-dpo", "trl.dpo:Dpo", "dpo per_device per-device --config", ("trl",)),
    Registration("trl-sft", "trl.sft:Sft", "sft per_device per-device --config", ("trl",)),
    Registration(
        "hf-trainer",
        "trainer.framework:Trainer",
        "transformers per_device per-device output_dir --config deepspeed .json .yaml",
    ),
    Registration("deepspeed", "deepspeed.framework:DeepSpeed", "deepspeed"),
)
BY_NAME = {registration.name: registration for registration in REGISTRY}
COMMANDS = frozenset(command for registration in REGISTRY for command in registration.commands)
