"""Checks what an agent says against what really happened."""
