"""The search index: the text of each event that brought any, and an index of its trigrams.

It follows history's events at a position of its own, `tenants.searchable`, so that the copy never
waits for it. It only narrows a search down, and the records themselves decide what matches.
"""

from collections.abc import Sequence
from typing import Final, Literal, NamedTuple

from ..store.indexes import Item, Range
from .sql import UNREAD, Sql

Kind = Literal["action", "webhook", "call"]

_SEQ_BITS: Final = 40
# A text that is common fills a page from the next few thousand rows, far sooner than an index could
# list all the rows that have it.
_PROBED: Final = 5_000
_LATEST: Final = 2**62


class Text(NamedTuple):
    seq: int
    kind: Kind
    item: Item  # The action or the webhook, as its indexes list it.
    call: Item  # The call that a webhook is about. Its time is 0 if there is none.
    text: bytes  # It is `UNREAD` if it was too long to index.


def _id(tenant: int, seq: int) -> int:
    return tenant << _SEQ_BITS | seq


def _list(tenant: int, kind: Kind) -> int:
    """Actions have a list of rows to themselves. Calls are found through their webhooks' rows."""
    return 2 * tenant + (kind != "action")


def add(sql: Sql, tenant: int, texts: Sequence[Text]) -> None:
    """A row that exists is left as it is, and so an erased one stays erased."""
    rows = {}
    for seq, kind, item, call, text in texts:
        id_, names = _id(tenant, seq), (item.rest.encode(), call.rest.encode())
        rows[id_] = (id_, item.time_us, call.time_us, _list(tenant, kind), *names, text)
    if rows:
        there = sql.rows("SELECT id FROM texts WHERE id >= ? AND id <= ?", min(rows), max(rows))
        for (id_,) in there:
            rows.pop(id_, None)
        sql.add_texts(list(rows.values()))


def erase(sql: Sql, tenant: int, seqs: Sequence[int]) -> None:
    sql.erase_texts([_id(tenant, seq) for seq in seqs])


def search(sql: Sql, tenant: int, kind: Kind, needle: str, range_: Range) -> list[Item]:
    """Returns the first items of a range that may contain the needle. Its name is ignored."""
    time, item = ("call_us", "call") if kind == "call" else ("time_us", "item")
    list_, direction = _list(tenant, kind), "DESC" if range_.reverse else "ASC"
    low, high = max(1, range_.since_us), _LATEST if range_.until_us is None else range_.until_us
    after = Item(_LATEST if range_.reverse else 0, "")
    if range_.after:
        after = Item(int(range_.after[:14], 16), range_.after[15:])
    low, high = (low, min(high, after[0])) if range_.reverse else (max(low, after[0]), high)

    def page(source: str, parameters: Sequence[object], low: int, high: int) -> list[Item]:
        rows = sql.rows(
            f"SELECT DISTINCT {time}, {item} FROM {source} "
            f"WHERE list = ? AND {time} >= ? AND {time} <= ? "
            f"AND ({time}, {item}) {'<' if range_.reverse else '>'} (?, ?) "
            f"AND ({sql.words['holds']} OR text = ?) "
            f"ORDER BY {time} {direction}, {item} {direction} LIMIT {range_.limit:d}",
            *(*parameters, list_, low, high, after.time_us, after.rest.encode()),
            *(needle.encode(), UNREAD),
        )
        return [Item(time_us, rest.decode()) for time_us, rest in rows]

    narrowed = sql.texts_with(needle, list_, (_id(tenant, 0), _id(tenant + 1, 0) - 1))
    if kind != "call" and narrowed:
        edge = sql.rows(
            "SELECT time_us FROM texts WHERE list = ? AND time_us >= ? AND time_us <= ? "
            f"ORDER BY time_us {direction} LIMIT 1 OFFSET {_PROBED}",
            *(list_, low, high),
        )
        if not edge:
            return page("texts", (), low, high)
        near = (edge[0][0], high) if range_.reverse else (low, edge[0][0])
        if len(found := page("texts", (), *near)) == range_.limit:
            return found
    return page(*narrowed or ("texts", ()), low, high)
