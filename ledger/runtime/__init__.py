"""Helpers for threads, event loops and files. They know nothing of the ledger."""
