"""OpenChatKit: pipeline-parallel training whose ranks are started by hand."""

from analyzer.planning.declaration import Declaration

PROGRAM = "dist_clm_train"
DECLARATIONS = (Declaration("openchatkit", "OpenChatKit", "openchatkit.framework:OpenChatKit", hints=PROGRAM),)
