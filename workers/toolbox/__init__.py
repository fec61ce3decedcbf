"""Existing functions as capabilities, and a sandbox for testing them."""
