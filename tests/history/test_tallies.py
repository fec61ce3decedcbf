"""History sizes its large indexes from tallies, and gets what counting the members would."""

import asyncio
import random

from counterfoil.ledger.history.database import Database
from counterfoil.ledger.history.tables import Projections, Step, TenantTables
from counterfoil.ledger.store.indexes import Range, member

NOW_US = 1_800_000_000_000_000


def test_tallies_agree_with_the_members_through_any_changes(history_url, tmp_path):
    choose = random.Random(1)
    # These lie seconds, hours and weeks apart, and also on the very edges of tallies.
    times = [NOW_US + choose.randrange(16 ** choose.randint(5, 10)) for _ in range(60)]
    times += [time // 16**digits * 16**digits for time in times[:10] for digits in (7, 9)]
    names = ["s:a", "s:ab", "s:b"]
    members = [member(choose.choice(names), choose.choice(times), str(n)) for n in range(300)]
    ranges = [Range(name) for name in names] + [
        Range(choose.choice(names), 1, choose.choice(times), choose.choice(times) - n % 2)
        for n in range(60)
    ]

    async def check():
        tables = TenantTables(database := Database(history_url, tmp_path), "default")
        try:
            for _ in range(5):
                changes = {name: choose.random() < 0.7 for name in choose.sample(members, 150)}
                step = Step(projections=Projections(members=changes, tallied=("s:",)))
                assert await tables.append(await tables.standing(), step)
                counted = await tables.sizes(ranges, ())
                assert await tables.sizes(ranges, ("s:",)) == counted and all(counted[1][:3])
        finally:
            await database.close()

    asyncio.run(check())


def test_a_rebuild_finds_and_mends_a_wrong_tally(shop):
    shop.execute("a", "b")
    shop.sql("UPDATE tallies SET members = 9")
    assert "history: tally s:succeeded" in shop.cli("rebuild", "--check", "--json").out
    assert shop.cli("rebuild").code == 0 and shop.is_sound()
    assert shop.sql("SELECT count(DISTINCT generation) FROM tallies") == [(1,)]
