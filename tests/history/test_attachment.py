"""A tenant has one history, and every process that writes to it must have that one."""

import asyncio
from pathlib import Path

import pytest
from releases import store as released

from counterfoil.ledger.config.file import load_config
from counterfoil.ledger.storage import Store
from counterfoil.ledger.store.log import LogForResults, NoHistoryHere
from history.shop import pay
from support import eventually
from support.project import reaches


def test_a_process_with_no_history_is_refused_and_reads_only_while_nothing_is_evicted(shop):
    shop.execute("a")
    shop.configure(history=None)
    assert shop.client().action("a").status == "succeeded"
    shop.project.lines([{"capability": "pay", "action_id": "b", "args": {"amount": 1}}])
    assert "Set `store.history`" in shop.cli("submit", "actions.jsonl").err
    shop.configure()
    shop.evict()
    shop.configure(history=None)
    for command in ("get actions a", "get events", "verify", "rebuild"):
        result = shop.cli(*command.split())
        assert result.code and "Set `store.history`" in result.err, command


def test_a_worker_with_no_history_records_its_result_and_starts_nothing_more(local):
    local.configure(history=None)
    local.execute("old")
    local.project.worker()
    local.client().submit("pay", {"amount": 1, "then": "hang"}, action_id="held", run="r")
    eventually(lambda: "started" in local.effects())
    local.configure()
    early = local.cli("archive", "--before", "0s")
    assert "moved 0 subjects" in early.out and "began before it was attached" in early.err
    pay(client := local.client(), "new")
    local.project.touch("go")
    assert reaches(client, "held", "succeeded").receipt.id == "re_held"
    assert client.action("new").status == "queued"
    assert local.evict()["subjects"] >= 2
    assert client.run("r").used["usd"] == 1 and local.is_sound()


def test_a_result_is_not_recorded_without_history_once_something_is_evicted(local):
    async def read():
        store = await Store.open(load_config(local.project.folder / "counterfoil.yaml"), url)
        try:
            await LogForResults(store.log("default")).read()
        finally:
            await store.close()

    url = local.project.url
    local.execute("a")
    local.evict()
    local.configure(history=None)
    with pytest.raises(NoHistoryHere):
        asyncio.run(read())


def test_an_attempt_that_began_after_the_attachment_holds_up_no_eviction(local):
    local.execute("old")
    local.project.worker()
    local.client().submit("pay", {"amount": 1, "then": "hang"}, action_id="held")
    eventually(lambda: "started" in local.effects())
    assert local.evict()["subjects"] == 1
    local.project.touch("go")


def test_another_ledgers_history_is_refused_and_left_alone(shop, tmp_path):
    shop.execute("a")
    shop.project.env["COUNTERFOIL_HISTORY"] = f"sqlite:///{tmp_path}/other.db"
    for command in ("execute actions.jsonl", "recover --yes", "archive"):
        result = shop.cli(*command.split())
        assert result.code and "other.db is another one" in result.err, command
    shop.project.env.clear()
    assert shop.is_sound()


def test_a_store_with_archive_files_attaches_and_loses_nothing(shop):
    shop.configure(history=None, archive="archive")
    shop.execute("a", "b", to="ana")
    assert shop.evict()["bodies"] == 4 and list(shop.project.folder.glob("archive/default/*"))
    shop.configure(archive="archive")
    assert shop.cli("archive", "--before", "1h").code == 0
    assert not (shop.project.folder / "archive/default").exists()
    assert shop.client().action("a").args["to"] == "ana" and shop.is_sound()
    assert shop.cli("erase", "action", "a").code == 0
    assert shop.evict()["subjects"] == 2 and shop.is_sound()
    assert shop.client().action("b").receipt.output == {"paid": 1}


def test_the_first_releases_store_attaches_and_its_requests_are_still_repeats(project, history_url):
    released.set_up(project)
    released.load(Path(released.__file__).parent / "426ab7c/store.jsonl", project.url)
    project.env["COUNTERFOIL_HISTORY"] = history_url
    assert project.cli("archive", "--before", "0s", "--json").records[0]["subjects"] == 3
    project.configure(released.PAY, store={"history": history_url}, **released.SECTIONS)
    repeats = {then: released.submit(project.client(), then) for then in released.STATUSES}
    assert {then: action.status for then, action in repeats.items()} == released.STATUSES
    assert project.cli("rebuild", "--check").code == project.cli("verify").code == 0


@pytest.mark.parametrize("into_history", [False, True])
def test_an_import_logs_a_detachment_and_then_any_new_attachment(shop, tmp_path, into_history):
    shop.execute("a")
    shop.evict()
    assert shop.cli("export", "copy").code == 0
    shop.redis.flushall()
    assert "counterfoil recover" in shop.cli("import", "copy").err
    shop.redis.flushall()
    shop.configure(history=f"sqlite:///{tmp_path}/new.db" if into_history else None)
    assert shop.cli("import", "copy").code == 0
    client = shop.client()
    assert pay(client, "a").replayed and not pay(client, "b").replayed
    changes = [
        e.type.removeprefix("history.") for e in client.events() if e.subject == "history:current"
    ]
    assert changes == ["attached", "detached", *["attached"] * into_history] and shop.is_sound()


def test_the_embedded_store_has_a_private_history_with_nothing_to_set_up(bare):
    assert bare.cli("init").code == bare.cli("execute", "actions.jsonl").code == 0
    assert (bare.folder / ".counterfoil/history.db").stat().st_mode & 0o077 == 0
    assert bare.cli("archive", "--before", "0s", "--json").records[0]["subjects"] == 2
    again = bare.cli("execute", "actions.jsonl", "--json").records
    assert [action["replayed"] for action in again] == [True] * 3


def test_a_store_in_memory_never_touches_the_configured_history(bare):
    bare.env["COUNTERFOIL_HISTORY"] = "sqlite:///real.db"
    assert (
        bare.cli("init").code
        == bare.cli("execute", "actions.jsonl", "--url", "memory://").code
        == 0
    )
    assert not (bare.folder / "real.db").exists()
