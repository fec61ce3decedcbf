"""Sets a provider's statement against the ledger."""
