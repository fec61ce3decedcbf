"""The advisory pool: a task contract in, an envelope out, and the agents that may stand between."""
