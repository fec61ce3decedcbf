"""The statements with which a past moment is read from history."""

from collections.abc import Sequence

from .sql import Row, Sql

_TIME = b'"time":'


def straddlers(sql: Sql, tenant: int, seq: int, time_us: int, limit: int) -> list[str]:
    """Names the subjects that began by an event, and have changed since.

    A subject is dated by when it was decided on, which can be before an event that was committed
    ahead of it. That time has 16 digits, and comparing them is far quicker than parsing the JSON.
    """
    place = sql.words["place_in_data"]
    rows = sql.rows(
        "SELECT DISTINCT subject FROM entries WHERE tenant = ? AND seq > ? AND prev <= ? "
        f"AND (prev > 0 OR substr(data, {place}, {len(_TIME) + 16}) BETWEEN ? AND ?) "
        f"LIMIT {limit:d}",
        *(tenant, seq, seq, _TIME, _TIME, b"%s%016d" % (_TIME, time_us)),
    )
    return [subject.decode() for (subject,) in rows]


def last_fields(sql: Sql, generation: int, bounds: Sequence[Row]) -> list[bytes | None]:
    """Gives the value of the last field from each low name up to, but not at, each high one."""
    select = (
        "SELECT value FROM fields WHERE generation = ? AND name >= ? AND name < ? "
        "ORDER BY name DESC LIMIT 1"
    )
    return [rows[0][0] if rows else None for rows in sql.each(select, bounds, generation)]
