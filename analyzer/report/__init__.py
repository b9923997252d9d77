"""One module an output format. Each has `render(analysis, options) -> str`."""
