"""Seals, and the checks, exports and proofs that rest on them. `docs/format.md` is the spec."""
