"""The executor for capabilities with `models`, and the clients that it uses."""
