"""Task packets, context capsules, and what an agent reports about its run."""
