"""What a change does to the launches that it touches."""
