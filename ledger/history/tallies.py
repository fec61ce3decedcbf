"""Running counts of the large indexes, so that sizing one does not read all of its members.

A member is "<index> <time> <rest>", and its time has 14 hexadecimal digits. A tally counts the
members that begin alike: with the first 5 digits, which span 19 hours, or the first 7, which span
4.5 minutes. Tallies are written in the same transaction as the members, so they are exact.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache

from .sql import Sql

_WIDE, _NARROW = 5, 7

_SUM = (
    "SELECT coalesce(sum(members), 0) FROM tallies "
    "WHERE generation = ? AND digits = ? AND prefix >= ? AND prefix < ?"
)
_REST = "SELECT count(*) FROM members WHERE generation = ? AND member >= ? AND member < ?"


def update(sql: Sql, generation: int, members: Mapping[bytes, bool]) -> None:
    """Takes whether each member will be there, and must be called before they are written."""
    select = "SELECT member FROM members WHERE generation = ? AND member"
    narrow = Counter(_prefix(member, _NARROW) for member, there in members.items() if there)
    narrow.subtract(_prefix(row[0], _NARROW) for row in sql.among(select, [*members], generation))
    wide: Counter[bytes] = Counter()
    for prefix, change in narrow.items():
        wide[_prefix(prefix, _WIDE)] += change
    for digits, changes in ((_WIDE, wide), (_NARROW, narrow)):
        totals = {prefix: change for prefix, change in changes.items() if change}
        rows = "FROM tallies WHERE generation = ? AND digits = ? AND prefix"
        for prefix, old in sql.among(
            f"SELECT prefix, members {rows}", [*totals], generation, digits
        ):
            totals[prefix] += old
        sql.among(f"DELETE {rows}", [*totals], generation, digits)
        sql.insert("tallies", [(generation, digits, *row) for row in totals.items() if row[1]])


def counter(sql: Sql, generation: int) -> Callable[[bytes], int]:
    """Returns a function that counts the members of an index which sort before a bound."""

    @cache  # The ranges of a chart share their bounds.
    def before(bound: bytes) -> int:
        start, wide, narrow = (_prefix(bound, digits) for digits in (0, _WIDE, _NARROW))
        (parts,) = sql.rows(
            f"SELECT ({_SUM}), ({_SUM}), ({_REST})",
            *(generation, _WIDE, start, wide),
            *(generation, _NARROW, wide, narrow),
            *(generation, narrow, bound),
        )
        return int(sum(parts))

    return before


def _prefix(member: bytes, digits: int) -> bytes:
    return member[: member.index(b" ") + 1 + digits]
