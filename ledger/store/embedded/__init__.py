"""The Redis server that Counterfoil starts by itself when no URL is given."""
