"""The log, its store and the config. What users need from here are the errors."""

from .errors import (
    ConfigError,
    Conflict,
    CounterfoilError,
    InputError,
    LogDamaged,
    NotFound,
    StoreError,
    StoreUnavailable,
    TooSlow,
)

__all__ = [
    "ConfigError",
    "Conflict",
    "CounterfoilError",
    "InputError",
    "LogDamaged",
    "NotFound",
    "StoreError",
    "StoreUnavailable",
    "TooSlow",
]
