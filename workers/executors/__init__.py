"""The ways in which an attempt can be performed."""
