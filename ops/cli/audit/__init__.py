"""The commands that seal, verify, move and erase a tenant's log."""
