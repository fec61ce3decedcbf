"""Exports and proofs, in the hands of a stranger."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.ledger import Conflict, InputError, NotFound
from counterfoil.ledger.audit import log_reader, seals
from counterfoil.ledger.audit.export_reader import read_checkpoint, verify_export
from counterfoil.ledger.audit.export_writer import export
from counterfoil.ledger.audit.findings import Expected
from counterfoil.ledger.audit.keyring import add_key
from counterfoil.ledger.audit.proofs import check_proof, prove, verify_proof
from counterfoil.ledger.store.log import Log
from counterfoil.producers.audit.erasure import erase
from counterfoil.projections.queries.events import history


def check(folder, **expected):
    return asyncio.run(verify_export(folder, Expected(**expected)))


def lines(path):
    return path.read_bytes().splitlines(keepends=True)


def every_flip(path):
    original = path.read_bytes()
    for at, byte in enumerate(original):
        if byte not in b" \n":
            path.write_bytes(original[:at] + bytes([byte ^ 1]) + original[at + 1 :])
            yield original[max(0, at - 30) : at + 1]
    path.write_bytes(original)


def proof_of(audited, action_id):
    async def work(tenant):
        seqs = [entry.seq for entry in await history(tenant, "action", action_id)]
        return await prove(tenant.log, f"action:{action_id}", seqs)

    return audited.within(work)


def rotate(audited):
    audited.within(lambda tenant: add_key(tenant.ledger.store.seal_key))
    audited.seal()


def test_an_export_verifies_with_no_store_and_no_config(audited, bare):
    audited.queue(3)
    (made,) = audited.cli("export", bare.folder / "out", "--json").records
    result = bare.cli("verify", "out", "--key", made["key"], "--since", "out", "--json")
    assert (result.code, result.records[0]["sealed"]) == (0, 4)
    assert [path.name for path in bare.folder.iterdir()] == ["out"]
    exported = map(json.loads, lines(bare.folder / "out/events.jsonl"))
    for line, event in zip(exported, audited.client().events(), strict=True):
        public = event.model_dump(mode="json")
        assert all(line[name] == public[name] for name in line.keys() - {"nonce", "at"})


@pytest.mark.parametrize("sealed", [True, False])
def test_a_change_to_any_byte_of_any_file_is_found(audited, sealed):
    audited.configure({"id": "send"}, store={"seal_key": "k"} if sealed else {})
    audited.queue(1)
    if sealed:
        rotate(audited)
    folder = audited.export()

    async def flip_them_all():
        for path in folder.iterdir():
            for place in every_flip(path):
                assert (await verify_export(folder, Expected())).problems, (path.name, place)

    asyncio.run(flip_them_all())
    assert check(folder).problems == []


@pytest.mark.parametrize("store", [{"seal_key": "seal.key"}, {}])
def test_the_first_bad_position_is_named(audited, store):
    audited.set_up(**store).queue(9)
    folder = audited.export()
    events = lines(path := folder / "events.jsonl")
    renumbered = [e.replace(b'q":%d' % n, b'q":%d' % (n - 1)) for n, e in enumerate(events, 1)]
    for changed, first_bad in [
        ([*events[:4], events[4].replace(b"client", b"nobody"), *events[5:]], 5),
        (events[:4] + events[5:], 5),
        (events[:4] + renumbered[5:], 5),
        (events[:4] + events[3:], 5),
        ([*events[:4], events[5], events[4], *events[6:]], 5),
        (events[:7], 8),
        ([*events[:7], events[7][:50]], 8),
        ([*events, events[9].replace(b'q":10', b'q":11')], 11),
        ([], 1),
    ]:
        path.write_bytes(b"".join(changed))
        assert check(folder).problems[0].seq == first_bad


def test_a_missing_emptied_or_shortened_file_is_never_a_pass(audited):
    audited.queue(2)
    audited.queue(2, "b")
    folder = audited.export()
    for path in sorted(folder.iterdir()):
        whole = lines(path)
        for part in ([], whole[:-1], whole[1:], whole + whole[-1:]):
            path.write_bytes(b"".join(part))
            assert check(folder).problems, path.name
        path.unlink()
        assert f"lacks {path.name}" in check(folder).problems[0].text
        path.write_bytes(b"".join(whole))


def test_a_foreign_folder_or_file_gets_a_named_cause(bare):
    events = bare.write("other/events.jsonl", '{"seq": 1}\n')
    result = bare.cli("verify", "other")
    assert result.code == 1 and "not a Counterfoil export" in result.out
    assert "neither a proof nor an export" in verify_proof(events, Expected()).problems[0].text


def test_a_copy_that_was_only_respaced_still_verifies_but_a_repeated_key_does_not(audited):
    audited.queue(3)
    folder = audited.export()
    for path in folder.glob("*.jsonl"):
        respaced = "".join(json.dumps(json.loads(line)) + "\r\n" for line in lines(path))
        path.write_bytes(respaced.encode("utf-8-sig"))
    assert check(folder).problems == []
    events = folder / "events.jsonl"
    events.write_bytes(events.read_bytes().replace(b'{"seq": 3,', b'{"seq": 3, "actor": "x",'))
    assert check(folder).problems[0].seq == 3


def test_an_older_export_fails_against_a_later_checkpoint(audited):
    audited.queue(2)
    older = audited.export("older")
    audited.queue(2, "b")
    newer = audited.export("newer")
    assert check(newer, since=read_checkpoint(older)).problems == []
    assert check(older, since=read_checkpoint(newer)).problems[0].seq == 4


def test_a_pinned_key_vouches_for_nothing_unsealed(audited, monkeypatch):
    monkeypatch.setattr(seals, "_WORKERS_SEAL_SECONDS", 0)
    audited.queue(2)
    key = audited.seal().key
    audited.set_up().queue(1, "b")
    assert check(audited.export(), keys=[key]).problems[0].seq == 4


def test_an_export_replaces_nothing_and_an_empty_log_has_none(audited):
    with pytest.raises(NotFound):
        audited.export()
    audited.queue(1)
    with pytest.raises(InputError, match="not an empty folder"):
        audited.export(".")


def test_an_export_under_traffic_is_sealed_whole_at_one_position(audited):
    audited.worker()
    client, done = audited.client(), threading.Event()
    client.submit("send", action_id="first")

    def traffic():
        for number in range(10**6):
            if done.is_set():
                return
            client.submit("send", action_id=f"t{number}")

    with ThreadPoolExecutor(1) as pool:
        submitting = pool.submit(traffic)
        try:
            found = [check(audited.export(f"e{n}")) for n in range(3)]
            assert audited.verify().problems == []
        finally:
            done.set()
    submitting.result()  # Had the traffic died, the exports would have met no writer.
    assert all(not f.problems and f.last.checkpoint.size == f.events for f in found)


def test_an_erasure_during_an_export_is_in_it_whole(audited, monkeypatch):
    audited.queue(3)
    audited.client().cancel("a2", note="private")
    monkeypatch.setattr(log_reader, "STEP", 2)
    read_bodies, folder = Log.first_bodies, audited.folder / "export"

    async def work(tenant):
        async def erasing_after_the_first_page(log, keys):
            found = await read_bodies(log, keys)
            await erase(tenant, "action", "a2", "ops")
            return found

        monkeypatch.setattr(Log, "first_bodies", erasing_after_the_first_page)
        return await export(tenant.log, folder, tenant.ledger.store.seal_key)

    assert audited.within(work).problems == [] == check(folder).problems
    assert [json.loads(line)["seq"] for line in lines(folder / "bodies.jsonl")] == [1, 3, 4]


def test_a_proof_verifies_offline_and_shows_no_other_action(audited, bare, server):
    audited.queue(600)
    first = audited.seal().key
    for _ in range(2):
        rotate(audited)
    audited.client().cancel("a300", note="no")
    server.redis.delete("cf:{default}:tree")
    proof = audited.cli("prove", "a300").out
    result = bare.cli("verify", bare.write("proof.json", proof), "--key", first, "--json")
    assert (result.code, result.records[0]["events"]) == (0, 2)
    assert proof.count("action:a") == proof.count("action:a300") == 3
    for action_id in ("a2", "a256", "a257", "a601"):
        assert check_proof(proof_of(audited, action_id), Expected()).problems == []


def test_a_change_to_any_byte_of_a_proof_or_a_dropped_event_is_found(audited):
    audited.queue(2)
    with_note = audited.client()
    with_note.cancel("a2", note="no")
    with_note.close()
    proof = proof_of(audited, "a2")
    path = audited.write("proof.json", json.dumps(proof, ensure_ascii=False))
    for place in every_flip(path):
        assert verify_proof(path, Expected()).problems, place
    for events in ([], proof["events"][1:], proof["events"][::-1]):
        assert check_proof(proof | {"events": events}, Expected()).problems


def test_nothing_unsealed_can_be_proved(audited):
    audited.set_up().queue(1)
    with pytest.raises(Conflict, match="not sealed"):
        proof_of(audited, "a2")


def test_another_tenants_record_does_not_pass_for_the_one_that_was_named(audited):
    audited.queue(2)
    other = audited.cli("verify", audited.export(), "--tenant", "acme")
    assert other.code == 1 and "tenant 'default', not of 'acme'" in other.out
    proof = audited.cli("prove", "a2").out.encode()
    assert audited.cli("verify", "-", "--tenant", "default", stdin=proof).code == 0
