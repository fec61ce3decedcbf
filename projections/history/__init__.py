"""Copies the log to history, evicts from Redis what history has, and rebuilds both."""
