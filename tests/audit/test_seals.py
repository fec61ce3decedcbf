"""Who seals, when, and with which key."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.ledger import LogDamaged, StoreError
from counterfoil.ledger.audit.keyring import add_key, public_keys
from support import eventually

LOG, SEALS, TREE = (f"cf:{{default}}:{name}" for name in ("log", "log:seals", "tree"))


def sizes(server, key=SEALS):
    return [json.loads(line)["size"] for line in server.redis.lrange(key, 0, -1)]


def test_a_worker_seals_every_tenant_and_an_idle_log_does_not_grow(audited, server):
    audited.worker()
    for tenant in ("default", "acme"):
        client = audited.client(tenant)
        client.wait(client.submit("send", action_id="a").action_id)
    eventually(lambda: sizes(server)[-1:] == sizes(server, "cf:{acme}:log:seals")[-1:] == [4])
    before = sizes(server)
    audited.seal()
    client.submit("send", action_id="b")  # Time for another round of seals.
    eventually(lambda: sizes(server, "cf:{acme}:log:seals")[-1] == 7)
    assert (sizes(server), server.redis.xlen(LOG)) == (before, 4)


def test_a_command_seals_before_it_exits_with_a_key_that_the_embedded_store_makes(embedded):
    embedded.cli("submit", embedded.lines([{"action_id": "a", "capability": "send"}]))
    key = embedded.folder / ".counterfoil/seal.key"
    result = embedded.cli("verify", "--json")
    (found,) = result.records
    assert (result.code, found["sealed"], found["unsealed"]) == (0, 3, 0)
    assert [found["key"], found["key_from"]] == [str(*public_keys(str(key))), str(key)]
    assert stat.S_IMODE(key.stat().st_mode) == 0o600


def test_sealing_reports_its_progress_to_the_end(audited):
    audited.set_up().queue(2)
    audited.set_up(seal_key="seal.key")
    reported = []
    audited.seal(progress=lambda *step: reported.append(step))
    assert reported[-1] == (3, 3)


def test_with_no_key_doctor_and_verify_say_that_the_log_is_unsealed(audited, server):
    audited.set_up().queue(2)
    assert "unsealed" in audited.cli("doctor").out and "unsealed" in audited.cli("verify").out
    assert not server.redis.exists(SEALS)


def test_sealers_that_race_leave_one_line_of_checkpoints(audited, server):
    audited.set_up().queue(2_500)
    audited.set_up(seal_key="seal.key")
    with ThreadPoolExecutor(3) as pool:
        seals = list(pool.map(lambda _: audited.seal(), range(3)))
    assert len(set(seals)) == 1 and sizes(server) == [2_000, 2_501]
    assert audited.verify().problems == []


def test_the_tree_is_only_a_shortcut_and_grows_back(audited, server):
    audited.queue(600)
    before = server.redis.hgetall(TREE)
    server.redis.delete(TREE)
    audited.seal()
    assert (server.redis.hgetall(TREE), sizes(server)) == (before, [601])


def test_a_changed_history_is_never_signed(audited, server):
    audited.queue(5)
    server.redis.delete(SEALS)
    with pytest.raises(LogDamaged, match="checkpoints after event 0 are gone"):
        audited.seal()
    assert "checkpoints were removed" in audited.verify().problems[0].text


def test_trust_passes_to_a_rotated_key(audited):
    audited.queue(2)
    first = audited.seal().key
    assert audited.cli("seal", "--rotate").code == 0
    audited.queue(2, "b")
    second = audited.seal().key
    assert first != second
    for key in (first, second):
        findings = audited.verify(keys=[key])
        assert (findings.problems, findings.warnings, findings.last.key) == ([], [], second)


def test_another_key_takes_over_only_when_told_to_and_inherits_no_trust(audited):
    audited.queue(2)
    first = audited.seal().key
    (audited.folder / "seal.key").unlink()
    audited.within(lambda tenant: add_key(tenant.ledger.store.seal_key))
    audited.queue(2, "b")
    with pytest.raises(StoreError, match="does not hold that key"):
        audited.seal()
    second = audited.seal(take_over=True).key
    assert "no handover" in audited.verify().warnings[0]
    assert [problem.seq for problem in audited.verify(keys=[first]).problems] == [4]
    assert audited.verify(keys=[second]).problems == []


def test_a_host_without_the_key_makes_no_rival_for_a_new_tenant(audited, server, caplog):
    audited.queue(1)
    client = audited.set_up(seal_key="absent.key").client("acme")
    client.submit("send", action_id="a")
    client.close()
    assert not (audited.folder / "absent.key").exists() and not caplog.records
    assert sizes(server, "cf:{acme}:log:seals") == []


def test_a_bad_key_file_is_named_and_stops_no_work(audited):
    audited.write("seal.key", "hunter2")
    audited.queue(1)
    result = audited.cli("doctor")
    assert result.code == 1 and "seal.key is not an unencrypted Ed25519" in result.out
    assert (audited.folder / "seal.key").read_text() == "hunter2"
