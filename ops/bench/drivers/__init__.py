"""Scripts that run inside the peers' own environments. They must not import Counterfoil."""
