"""Models of the libraries that read a command line or a config file."""
