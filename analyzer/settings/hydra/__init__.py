"""Hydra and OmegaConf: `config.read_hydra` reads a Hydra command line, `dotlist.read_dot_list` a plain one."""
