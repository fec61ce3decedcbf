"""Commands that serve the HTTP API, and its keys."""
