"""Checks on the types of a client's arguments, so that a wrong one is named and goes no deeper."""

import math
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TypeVar

from ...ledger.errors import InputError
from ...ledger.formats.units import SECOND, parse_duration

T = TypeVar("T")


def listed(given: Iterable[T], rule: str) -> Iterable[T]:
    """`rule` is the error for anything else, such as one item given by itself."""
    if isinstance(given, Mapping | str | bytes) or not isinstance(given, Iterable):
        raise InputError(rule)
    return given


def seconds_in(timeout: float | str | timedelta | None) -> float | None:
    if isinstance(timeout, timedelta):
        return timeout.total_seconds()
    if isinstance(timeout, float) and math.isnan(timeout):
        raise InputError("`timeout` is not a number. Give seconds, a duration such as 2m, or None.")
    if timeout is None or isinstance(timeout, int | float):
        return timeout
    return parse_duration(timeout) / SECOND
