"""Seals, and the checks, exports and proofs built on them. `docs/format.md` specifies them all."""
