"""The text commands and calculators that scripts use to work out their settings."""
