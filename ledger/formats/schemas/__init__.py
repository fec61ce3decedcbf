"""JSON Schema, for the args and outputs of capabilities."""
