"""OpenRLHF: SFT, DPO and reward models under DeepSpeed, and PPO and its relatives under Ray."""
