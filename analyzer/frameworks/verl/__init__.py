"""verl: its PPO and SFT trainers, and EasyR1, a fork with a command line of its own."""

from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Package

VERL = "verl"
PACKAGE = Package(VERL, "0.1", "0.9.1", usual="0.2", version_files=("verl/version/version",))
DECLARATIONS = (
    Declaration("verl", "EasyR1", "verl.easyr1:EasyR1", hints="verl.trainer.main"),
    Declaration(
        "verl",
        "verl",
        "verl.ppo:Ppo",
        hints="main_ppo main_dapo actor_rollout_ref. verl.trainer.ppo",
        packages=(PACKAGE,),
        log_lines=(r"step:\d+ - ", r"(?:Total training steps|Size of train dataloader|dataset len): \w"),
    ),
    Declaration(
        "verl-sft",
        "verl SFT",
        "verl.sft:Sft",
        hints="sft_trainer model.partial_pretrain data.micro_batch_size",
        packages=(PACKAGE,),
    ),
)
