"""Performs a capability that has an `http` section."""
