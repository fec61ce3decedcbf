"""What the tests that make random histories on a real server have in common."""

from counterfoil.ledger.store.log import Log


def clock_ahead(monkeypatch):
    """Gives a list of one number: how far ahead of the server's time the rules are told it is."""
    ahead_us, read = [0], Log.read

    async def shifted(*arguments):
        snapshot = await read(*arguments)
        return snapshot._replace(now_us=snapshot.now_us + ahead_us[0])

    monkeypatch.setattr(Log, "read", shifted)
    return ahead_us


def seeds_until(seen, wanted, at_least):
    """Goes on past the usual seeds until the caller has added all that is `wanted` to `seen`.

    A seed fixes the choices, but not the server's clock or who wins a race. So a rare event can be
    missing from one run. The limit only bounds a failing test.
    """
    for seed in range(5 * at_least):
        if seed >= at_least and wanted <= set(seen):
            return
        yield seed
