"""A restore gives the same state, and nothing that may have run runs again."""

import pytest

from counterfoil.ledger import Conflict, StoreUnavailable
from counterfoil.ledger.audit.export_reader import read_checkpoint, read_manifest
from counterfoil.ledger.audit.findings import Expected, Findings
from counterfoil.ledger.audit.pending_import import Staging
from counterfoil.producers.audit.erasure import erase
from counterfoil.producers.audit.restore import restore
from support import eventually
from support.project import reaches


def restored(project, folder, **options):
    manifest = read_manifest(folder, Findings())
    return project.within(
        lambda t: restore(t.ledger.store, folder, manifest, Expected(), by="ops", **options)
    )


def test_an_import_gives_the_same_record_and_the_same_state(audited, elsewhere, server):
    audited.worker()
    client = audited.client()
    odd = {"big": 10**30, "float": 1e22, "text": 'é\n"\\u\x01\u2028', "long": "x" * 5_000}
    client.submit("send", odd, action_id='a "b"\\é', about="ann")
    client.submit("send", {"fail": "no"}, action_id="b")
    client.wait_many(['a "b"\\é', "b"])
    folder = audited.export()
    assert elsewhere.cli("import", folder).code == 0
    for name in ("log:bodies", "state"):
        key = f"cf:{{default}}:{name}"
        assert elsewhere.redis.hgetall(key) == server.redis.hgetall(key)
    assert elsewhere.redis.xrange("cf:{default}:log") == server.redis.xrange("cf:{default}:log")
    assert {elsewhere.redis.ttl(key) for key in elsewhere.redis.keys("cf:{default}:*")} == {-1}
    assert elsewhere.verify(since=read_checkpoint(folder)).problems == []
    assert [e.bodies for e in elsewhere.within(lambda t: erase(t, "person", "ann", "ops"))] == [2]
    assert elsewhere.is_sound()


def test_work_that_may_have_run_since_the_export_waits_for_a_person(audited, elsewhere):
    client = audited.client()
    client.submit("again", action_id="resending")
    client.submit("slow", action_id="running")
    worker = audited.worker_process()
    reaches(client, "resending", "unknown")
    eventually(lambda: "running" in audited.notes())
    worker.kill()
    worker.wait()
    client.submit("send", action_id="queued")
    client.submit("do", {"ask": True}, action_id="asking")
    client.submit("read", action_id="harmless")

    elsewhere.worker()
    result = restored(elsewhere, audited.export())
    assert result.held == (
        ["resending", "running", "queued"],
        ["asking"],
    )
    after = elsewhere.client()
    reaches(after, "harmless", "succeeded")
    for action in map(after.action, result.held.unknown):
        assert (action.status, action.reason, action.next_attempt_at) == (
            "unknown",
            "restored",
            None,
        )
    assert after.submit("send", action_id="queued").status == "unknown"
    assert after.action("asking").status == "awaiting_approval"
    assert elsewhere.notes() == ["harmless"]

    after.resolve("queued", "failed", note="It never arrived.")
    after.retry("queued")
    reaches(after, "queued", "succeeded")
    assert elsewhere.is_sound()


def test_a_planned_move_can_let_work_go_on(audited, elsewhere):
    audited.queue(1)
    restored(elsewhere, audited.export(), hold=False)
    elsewhere.worker()
    reaches(elsewhere.client(), "a2", "succeeded")


def test_a_long_queue_is_held_to_its_end(audited, elsewhere):
    audited.queue(2_100)
    assert len(restored(elsewhere, audited.export()).held.unknown) == 2_100
    assert list(elsewhere.client().actions(status="queued")) == []


def test_a_damaged_export_or_a_failure_midway_leaves_the_store_empty(
    audited, elsewhere, monkeypatch
):
    audited.queue(3)
    folder = audited.export()

    async def fail(_staging):
        assert not elsewhere.redis.exists("cf:{default}:log")
        raise StoreUnavailable("gone")

    monkeypatch.setattr(Staging, "publish", fail)
    with pytest.raises(StoreUnavailable):
        restored(elsewhere, folder)
    (folder / "bodies.jsonl").write_text("")
    assert restored(elsewhere, folder).findings.problems
    assert elsewhere.redis.keys() == elsewhere.redis.keys("*:commit:*")


def test_an_import_needs_its_own_tenant_and_needs_it_empty(audited):
    audited.queue(1)
    folder = audited.export()
    with pytest.raises(Conflict, match="already has events"):
        restored(audited, folder)
    result = audited.cli("import", folder, "--tenant", "acme")
    assert result.code == 2 and "--tenant default" in result.err
