"""What an agent reports or asks about its run."""
