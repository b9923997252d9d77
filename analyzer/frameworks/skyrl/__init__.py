"""SkyRL: reinforcement learning and SFT under Ray."""

from analyzer.planning.declaration import Declaration

DECLARATIONS = (
    Declaration("skyrl", "SkyRL SFT", "skyrl.framework:Sft", hints="skyrl.train.main_sft"),
    Declaration(
        "skyrl", "SkyRL", "skyrl.framework:Rl", hints="skyrl trainer.placement. trainer.policy_mini_batch_size"
    ),
)
