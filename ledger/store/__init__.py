"""The Redis store: its connections, keys, logs and scripts."""
