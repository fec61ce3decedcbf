"""Dispatches due actions, sees their attempts through, and looks up unknown outcomes."""
