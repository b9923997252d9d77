"""One module or package a framework: how to recognise it, its defaults, sums, start-up checks and log lines."""
