"""The benchmarks, which run from a clone. `docs/performance.md` has their method and results."""
