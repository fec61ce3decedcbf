"""The ways in which an attempt can be performed. `base.py` says how to add one."""
