"""Benchmarks, run by `make bench`. `docs/performance.md` gives their method and results."""
