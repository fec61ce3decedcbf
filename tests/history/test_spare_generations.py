"""A rebuild fills a second set of history's projections, and deletes the set that is left over."""

import asyncio
from pathlib import Path

from counterfoil.ledger.history import tables
from counterfoil.ledger.history.database import Database
from history.shop import Shop
from support import eventually

MEMBERS = 2_000


def fill_a_generation(shop, *, discard):
    async def work():
        database = Database(shop.history_url, Path())
        spare = await tables.TenantTables(database, "default").new_generation()
        members = {f"s:queued {n:014x} a{n}": True for n in range(MEMBERS)}
        await spare.write(tables.Projections(members=members, tallied=("s:",)))
        if discard:
            await spare.discard()
        await database.close()

    asyncio.run(work())


def test_a_generation_of_several_pages_is_deleted_whole_and_alone(shop, monkeypatch):
    monkeypatch.setattr(tables, "_DISCARDED_AT_ONCE", 300)
    fill_a_generation(shop, discard=False)
    kept = shop.sql("SELECT * FROM tallies ORDER BY 2, 3")
    fill_a_generation(shop, discard=True)
    assert shop.sql("SELECT count(*), max(generation) FROM members") == [(MEMBERS, 1)]
    assert shop.sql("SELECT * FROM tallies ORDER BY 2, 3") == kept


def test_deleting_a_generation_that_the_planner_does_not_know_reads_each_row_a_few_times(
    project, server, any_history
):
    shop = Shop(project, server, any_history("postgres"))
    fill_a_generation(shop, discard=False)
    shop.sql("ANALYZE members")
    fill_a_generation(shop, discard=True)
    reads = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables
        WHERE relname = 'members' AND n_tup_del > 0"""
    ((rows_read,),) = eventually(lambda: shop.sql(reads))
    assert rows_read < 10 * MEMBERS
