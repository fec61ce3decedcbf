"""A row for each action, with what its state cannot be searched, counted or summed by."""

from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

from ..store.indexes import Item
from .sql import Row, Sql


class ActionRow(NamedTuple):
    """The columns of `action_rows` after the first, which is the generation."""

    time_us: int
    finished_us: int
    revision: int
    id: bytes
    capability: bytes
    status: str
    reason: bytes
    receipt: bytes  # The receipt's id or, until there is one, the id that came with `Pending`.
    idempotency_key: bytes
    cost: str  # It is JSON, as the record shows it.
    bill: bytes  # What later events need in order to go on from `cost`.


Key = tuple[int, bytes]

COLUMNS: Final = ", ".join(ActionRow._fields)


def write(sql: Sql, generation: int, rows: Sequence[ActionRow], moved: Sequence[Key]) -> None:
    """A row moves when a refused id is asked for again, since the action's time then changes."""
    for key in moved:
        sql.rows(
            "DELETE FROM action_rows WHERE generation = ? AND time_us = ? AND id = ?",
            *(generation, *key),
        )
    whole = [(generation, *row) for row in rows]
    sql.replace("action_rows", ("generation", "time_us", "id"), whole)


def read(sql: Sql, generation: int, keys: Sequence[Key]) -> list[ActionRow]:
    """Few actions share a time, so asking by time alone lets many keys share a statement."""
    select = f"SELECT {COLUMNS} FROM action_rows WHERE generation = ? AND time_us"
    wanted, times = set(keys), sorted({time_us for time_us, _ in keys})
    rows = map(ActionRow._make, sql.among(select, times, generation))
    return [row for row in rows if (row.time_us, row.id) in wanted]


def with_receipts(sql: Sql, generation: int, receipts: Sequence[str]) -> list[Item]:
    select = (
        "SELECT time_us, id FROM action_rows "
        "WHERE generation = ? AND length(receipt) > 0 AND receipt"
    )
    rows = sql.among(select, [receipt.encode() for receipt in receipts], generation)
    return [Item(time_us, id_.decode()) for time_us, id_ in rows]


def counts(
    sql: Sql,
    generation: int,
    groups: Sequence[str],
    span: tuple[int, int],
    among: Mapping[str, Sequence[object]],
) -> list[Row]:
    """Returns each group's values and its count. `groups` and the keys of `among` are SQL."""
    tests = "".join(f" AND {name} IN ({','.join('?' * len(some))})" for name, some in among.items())
    return sql.rows(
        f"SELECT {', '.join(groups)}, count(*) FROM action_rows "
        f"WHERE generation = ? AND time_us >= ? AND time_us <= ?{tests} "
        f"GROUP BY {', '.join(groups)}",
        *(generation, *span),
        *(value for some in among.values() for value in some),
    )
