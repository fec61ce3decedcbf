"""`counterfoil.yaml` and the files that it names: their sections, and how they are loaded."""
