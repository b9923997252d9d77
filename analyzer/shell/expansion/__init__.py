"""Words to arguments, as bash expands them."""
