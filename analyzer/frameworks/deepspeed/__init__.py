"""A DeepSpeed config's batch sizes."""

from analyzer.planning.declaration import Declaration

DECLARATIONS = (Declaration("deepspeed", "DeepSpeed", "deepspeed.framework:DeepSpeed", hints="deepspeed"),)
