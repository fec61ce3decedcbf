"""The audit commands: what each does, and how it reads to a person."""
