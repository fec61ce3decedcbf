"""The documented views of history, which users query with their own SQL."""
