"""The three parts of `counterfoil demo`, and the temporary project in which they run."""
