"""The commands that admit actions, and the decisions that people make about them."""
