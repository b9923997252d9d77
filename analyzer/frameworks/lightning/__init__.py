"""Lightning, where LightningCLI puts its settings on the command line."""
