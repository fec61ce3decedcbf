"""A PostgreSQL that accepts packets and never answers is treated as one that is down."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

from counterfoil import StoreUnavailable
from counterfoil.ledger.history import database


@pytest.mark.parametrize("cancelled_first", [False, True])
def test_a_call_gives_up_and_the_next_one_connects_again(postgres, monkeypatch, cancelled_first):
    monkeypatch.setattr(database, "_READ_SECONDS", 0.3)

    def backend(sql):
        return sql.rows("SELECT pg_backend_pid()")[0][0]

    async def run(history):
        os.kill(frozen := await history.read(backend, unbounded=True), signal.SIGSTOP)
        try:
            if cancelled_first:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(history.read(backend), 0.05)
                await history.close()  # It would wait for ever if the thread were still blocked.
            else:
                with pytest.raises(StoreUnavailable, match=r"did not answer within 0\.3 seconds"):
                    await history.read(backend)
                history._reader.rests_until = 0
            assert await history.read(backend, unbounded=True) != frozen
        finally:
            os.kill(frozen, signal.SIGCONT)
            await history.close()

    asyncio.run(run(database.Database(postgres, Path())))
