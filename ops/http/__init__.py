"""The HTTP server that the API, the console and a worker's port all run on, with its limits."""
