"""Loads, decides, commits and replays. It works the same for every kind of state."""
