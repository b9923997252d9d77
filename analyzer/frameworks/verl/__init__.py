"""verl: its PPO and GRPO trainer with DAPO and the forks, and its SFT trainers. Upstream paths are under `verl/`."""
