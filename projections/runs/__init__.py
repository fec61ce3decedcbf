"""A run's state, its limits and its watchdog."""
