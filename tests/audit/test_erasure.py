"""Erasure and the archive."""

import gzip
import subprocess

import pytest

from counterfoil.ledger import Conflict, NotFound, StoreError
from counterfoil.ledger.audit import body_files
from counterfoil.producers.audit.archive import archive
from counterfoil.producers.audit.erasure import erase

BODIES = "cf:{default}:log:bodies"
DIES_AT = """
import os, signal, sys
from counterfoil.ledger.store.archive import Archive
from counterfoil.ops.cli import main

write, moment = Archive.write, sys.argv.pop(1)
def dying(*arguments):
    if moment == "after":
        write(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
Archive.write = dying
main()
"""


def erased(project, scope, id_, **options):
    results = project.within(lambda tenant: erase(tenant, scope, id_, "ops", **options))
    return {result.subject: result.unfinished or result.bodies for result in results}


def archived(project, before_us=2**62):
    return project.within(lambda tenant: archive(tenant, before_us)).bodies


def on_disk(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return b"".join(
        gzip.decompress(path.read_bytes()) if ".gz" in path.name else path.read_bytes()
        for path in files
    )


def in_store(server):
    return b"".join(server.redis.hvals(BODIES))


def killed(project, moment, *command):
    process = project.program(DIES_AT, moment, *command, stdout=subprocess.PIPE)
    assert process.wait() == -9


def perform(client, action_id, text, capability="send", **more):
    client.submit(capability, {"text": text}, action_id=action_id, **more)
    assert client.wait(action_id).status == "succeeded"


@pytest.fixture
def client(audited):
    audited.worker()
    made = audited.client()
    perform(made, "ann-1", "Ann's secret", about="ann")
    perform(made, "bob-1", "Bob's secret", about="bob")
    return made


def test_an_erased_action_keeps_its_outcome_and_never_runs_again(audited, client, server):
    client.submit("send", {"text": "Ann's other secret"}, action_id="ann-1")
    assert erased(audited, "action", "ann-1", dry_run=True) == {"action:ann-1": 3}
    assert b"Ann's" in in_store(server)
    assert erased(audited, "action", "ann-1") == {"action:ann-1": 3}
    assert b"Ann's" not in in_store(server) and b"Bob's" in in_store(server)
    for text in ("Ann's secret", "anything"):
        again = client.submit("send", {"text": text}, action_id="ann-1")
        assert (again.status, again.replayed, again.args) == ("succeeded", True, None)
    assert erased(audited, "action", "ann-1") == {"action:ann-1": 0}
    assert [e.actor for e in client.events() if e.type == "body.erased"] == ["ops"]
    assert audited.notes() == ["ann-1", "bob-1"] and audited.is_sound()


def test_a_body_that_comes_back_is_damage(audited, client, server):
    before = server.redis.hgetall(BODIES)
    erased(audited, "action", "ann-1")
    server.redis.hset(BODIES, mapping=before)
    assert "is there again" in audited.verify().problems[0].text


def test_a_call_goes_with_its_webhooks_and_what_they_triggered(audited, client, server):
    for call_id in ("c1", "c2"):
        audited.deliver(client, "call_started", call_id, transcript=f"{call_id} begins")
        webhook = audited.deliver(client, "call_analyzed", call_id, transcript=f"{call_id} said")
        client.wait_many(webhook.triggered)
    assert sorted(erased(audited, "call", "c1").values()) == [1, 1, 2]
    assert b"c1 " not in in_store(server) and in_store(server).count(b"c2 ") == 4
    assert audited.deliver(client, "call_analyzed", "c1", transcript="c1 said").duplicate
    assert client.call("c1").phase == "analyzed" and b"c1 " not in in_store(server)
    assert audited.is_sound()


def test_a_person_goes_with_their_calls_refusals_and_cached_copies(audited, client, server):
    audited.deliver(client, "call_started", "c1", from_number="ann")
    client.wait_many(audited.deliver(client, "call_analyzed", "c1", transcript="Ann's").triggered)
    client.submit("undeclared", {"text": "Ann's"}, action_id="refused", about="ann")
    perform(client, "looked", "Ann's", "read", about="ann")
    perform(client, "copied", "Ann's", "read")
    client.submit("do", {"ask": True, "text": "kept"}, action_id="open", about="ann")
    result = audited.cli("erase", "person", "ann", "--json")
    left = [r["subject"] for r in result.records if r["result"] == "unfinished"]
    assert (result.code, left) == (1, ["action:open"])
    assert b"Ann's" not in in_store(server) and client.action("open").args["text"] == "kept"
    client.deny("open", by="ops")
    assert erased(audited, "person", "ann")["action:open"] == 2
    assert b'"ann"' not in in_store(server) and client.action("bob-1").args
    assert audited.is_sound()


def test_a_run_goes_with_its_checkpoints_and_actions(audited, client, server):
    perform(client, "step", "Eve's", run="r")
    client.checkpoint("r", {"note": "Eve's"})
    assert erased(audited, "run", "r") == {"run:r": 1, "action:step": 2}
    assert b"Eve's" not in in_store(server) and client.run("r").checkpoint is None


def test_erasing_what_is_not_there_is_not_a_success(audited):
    for scope in ("action", "call", "person", "run"):
        with pytest.raises(NotFound):
            erased(audited, scope, "nobody")


def test_the_embedded_store_keeps_no_erased_byte(embedded):
    client = embedded.client()
    for name in ("Ann", "Bob"):
        client.submit("do", {"ask": True, "text": f"{name}'s-7f3a91"}, action_id=name)
        client.deny(name, by="ops")
    assert archived(embedded) == 4
    data = embedded.folder / ".counterfoil"
    assert b"Ann's-7f3a91" in on_disk(data / "appendonlydir")
    assert embedded.cli("erase", "action", "Ann").code == 0
    assert b"Ann's" not in on_disk(data) and b"Bob's" in on_disk(data)
    client.close()
    assert embedded.is_sound()


def test_archived_bodies_leave_the_store_and_are_still_reached(audited, client, server):
    audited.deliver(client, "call_started", "c1", transcript="A secret call")
    client.submit("do", {"ask": True, "text": "in use"}, action_id="open")
    before = list(client.actions()), list(client.events(bodies=True))
    assert archived(audited, before_us=0) == 0
    assert audited.cli("archive", "--before", "0s", "--json").records[0]["bodies"] == 5
    assert archived(audited) == 0
    assert b"secret" not in in_store(server).replace(b"secrets", b"") and b"in use" in in_store(
        server
    )
    assert (list(client.actions()), list(client.events(bodies=True))) == before
    assert client.submit("send", {"text": "other"}, action_id="ann-1").reason == "arguments_changed"
    assert b"Ann's secret" in on_disk(audited.export()) and audited.is_sound()
    erased(audited, "person", "ann")
    files = on_disk(audited.folder / "archive")
    assert b"Ann's" not in files and b"Bob's" in files and audited.is_sound()


def test_an_erased_action_cannot_be_retried_and_stays_failed(audited, client):
    client.submit("send", {"fail": "declined"}, action_id="f")
    client.wait("f")
    audited.within(lambda tenant: erase(tenant, "action", "f", "dpo"))
    with pytest.raises(Conflict, match="erased"):
        client.retry("f")
    assert client.action("f").status == "failed"


def test_a_failed_action_is_retried_from_the_archive(audited, client):
    client.submit("send", {"fail": "declined"}, action_id="f")
    client.wait("f")
    archived(audited)
    client.retry("f")
    assert (client.wait("f").detail, audited.notes().count("f")) == ("declined", 2)


def test_a_changed_or_missing_archive_is_damage_and_fails_only_its_readers(audited, client):
    archived(audited)
    (path,) = (audited.folder / "archive/default").iterdir()
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()).replace(b"Ann", b"Eve")))
    assert "was altered" in audited.verify().problems[0].text
    path.unlink()
    assert "is missing" in audited.verify().problems[0].text
    with pytest.raises(StoreError, match="is missing"):
        client.submit("send", {"text": "Ann's secret"}, action_id="ann-1")
    perform(client, "new", "goes on")


@pytest.mark.parametrize("moment", ["before", "after"])
def test_an_archive_that_is_killed_loses_nothing_and_hides_no_copy(audited, client, moment):
    killed(audited, moment, "archive", "--before", "0s")
    assert client.action("ann-1").args == {"text": "Ann's secret"}
    erased(audited, "action", "ann-1")
    assert list((audited.folder / "archive/default").iterdir()) == []
    assert archived(audited) == 2 and audited.is_sound()


def test_an_erasure_that_is_killed_says_so_until_it_is_run_again(audited, client):
    archived(audited)
    killed(audited, "before", "erase", "action", "ann-1")
    assert client.action("ann-1").args is None and b"Ann's" in on_disk(audited.folder / "archive")
    result = audited.cli("doctor")
    assert result.code == 1 and "An erasure has not finished" in result.out
    erased(audited, "action", "ann-1")
    assert b"Ann's" not in on_disk(audited.folder / "archive")
    assert not audited.within(lambda tenant: body_files.unfinished(tenant.log))


def test_a_body_erased_while_it_is_being_archived_does_not_survive(audited, client, monkeypatch):
    move = body_files.move

    async def work(tenant):
        async def erasing_first(*arguments):
            await erase(tenant, "action", "ann-1", "ops")
            return await move(*arguments)

        monkeypatch.setattr(body_files, "move", erasing_first)
        return await archive(tenant, 2**62)

    assert audited.within(work).bodies == 2
    assert b"Ann's" not in on_disk(audited.folder / "archive") and audited.is_sound()


def test_archiving_needs_a_folder(audited):
    with pytest.raises(StoreError, match="names none"):
        archived(audited.set_up())
