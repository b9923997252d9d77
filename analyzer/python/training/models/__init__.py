"""Models of the training libraries. They record what a loop does, and the modules one folder up read the records."""
