"""The config as the log records it."""
