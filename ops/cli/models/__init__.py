"""The commands that call models, or check how they are set up."""
