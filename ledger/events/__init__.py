"""What the log holds: the events, their bodies, and the evidence that they record."""
