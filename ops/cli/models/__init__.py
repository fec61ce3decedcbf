"""The work of the commands for models."""
