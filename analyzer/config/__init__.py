"""What the user says of a launch: options, directives and the settings file."""
