"""A worker's main loop, and the upkeep that runs beside it."""
