"""OpenChatKit: pipeline-parallel training whose ranks are started by hand."""
