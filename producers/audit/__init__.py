"""Archiving, erasure, import and replay: the audit commands that must know what events mean."""
