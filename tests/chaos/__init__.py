"""Drives a whole deployment through faults, and judges it on outside records: docs/chaos.md."""
