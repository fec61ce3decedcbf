"""Erasing a tenant, and exporting a part of one, across both tiers and a log that was set aside."""

import json
import os
import pty

import pytest

from counterfoil import InputError, StoreUnavailable
from counterfoil.producers.audit import tenant_erasure
from history.shop import PAY, SECTIONS, deliver, pay
from history.test_erasure import SECRET, stored_bytes
from support.project import COUNTERFOIL
from support.signing import SECRET as SIGNING_SECRET
from support.signing import URL, signed


def test_a_tenant_is_erased_from_both_tiers_except_for_its_open_work(shop):
    shop.execute("old", run="r", to=SECRET)
    with shop.client() as client, shop.client("other") as other:
        client.checkpoint("r", {"to": SECRET}), deliver(client, "call_ended")
        pay(client, "open", 7), pay(other, "theirs", 7)
    shop.evict()
    shop.execute("new", to=SECRET)
    refused = shop.cli("erase", "tenant", "default")
    assert refused.code == 2 and "6 bodies" in refused.out and "--yes" in refused.err
    assert SECRET.encode() in stored_bytes(shop)

    result = shop.cli("erase", "tenant", "default", "--yes", "--json")
    found = [(record["subject"], record["result"], record["bodies"]) for record in result.records]
    assert found == [("action:open", "unfinished", 0), ("tenant:default", "erased", 6)]
    assert result.code == 1 and SECRET.encode() not in stored_bytes(shop)
    client, other = shop.client(), shop.client("other")
    assert client.action("open").args and other.action("theirs").args and client.logged_config()
    client.deny("open")
    assert client.erase("tenant", "default", dry_run=True).bodies == 2
    assert client.erase("tenant", "default", yes=True).bodies == 2
    assert {event.type for event in client.events(bodies=True) if event.body} == {"config.loaded"}
    assert pay(client, "old").replayed and shop.effects() == ["new", "old"] and shop.is_sound()


def test_an_interrupted_erasure_of_a_tenant_is_finished_by_the_next(local, monkeypatch):
    local.execute(*"abcdef", to=SECRET)
    client, copy = local.client(), tenant_erasure.copy

    async def fail(log):
        raise StoreUnavailable("History is down.")

    monkeypatch.setattr(tenant_erasure, "MAX_PAGE", 4)
    monkeypatch.setattr(tenant_erasure, "copy", fail)
    with pytest.raises(StoreUnavailable):
        client.erase("tenant", "default", yes=True)
    left = client.erase("tenant", "default", dry_run=True).bodies
    monkeypatch.setattr(tenant_erasure, "copy", copy)
    assert 0 < left < 12 and client.erase("tenant", "default", yes=True).bodies == left
    client.close()
    assert SECRET.encode() not in stored_bytes(local) and local.is_sound()


def test_a_tenant_is_erased_only_when_it_is_clearly_meant(local):
    local.execute("a")
    client = local.client()
    with pytest.raises(InputError, match=r"2 bodies.*yes=True"):
        client.erase("tenant", "default")
    with pytest.raises(InputError, match="This client is for"):
        client.erase("tenant", "other", yes=True)
    assert "Two tenants" in local.cli("erase", "tenant", "default", "--tenant", "x", "--yes").err
    assert "has no events" in local.cli("erase", "tenant", "defualt", "--yes").err
    for answer, code in ((b"\n", 1), (b"\x04", 1), (b"y\n", 0)):
        assert client.action("a").args
        keyboard, terminal = pty.openpty()
        process = local.project.spawn(COUNTERFOIL, "erase", "tenant", "default", stdin=terminal)
        os.write(keyboard, answer)
        assert process.wait() == code
        os.close(keyboard), os.close(terminal)
    assert client.action("a").args is None


def test_a_period_is_read_from_both_tiers(shop, tmp_path):
    shop.execute("before"), shop.execute("a", "gone")
    shop.evict()
    shop.execute("b"), shop.execute("after")
    client = shop.client()
    client.erase("action", "gone")
    since, until = (client.history(action_id)[0].at for action_id in ("a", "after"))
    made = client.export(tmp_path / "out", since=since, until=until)
    (found,) = shop.cli("verify", tmp_path / "out", "--key", made.key, "--json").records
    assert (found["ok"], found["events"], found["erased"]) == (True, 9, 2)


def test_erasure_and_export_reach_a_log_that_was_set_aside(local, tmp_path):
    local.execute("a", about="ana")
    local.redis.flushall()
    source = SECTIONS["sources"][0] | {"about": "call.from_number"}
    local.project.configure(PAY, sources=[source])
    local.execute("x", about="ana", to=SECRET), local.execute("y", run="r", to="Run's")
    local.execute("z", to="Zoe's"), local.execute("w", to="Walt's")
    with local.client() as client:
        for event, call in (
            ("call_started", {"from_number": "ana"}),
            ("call_ended", {"x": SECRET}),
        ):
            body = json.dumps({"event": event, "call": {"call_id": "c1", **call}}).encode()
            headers = signed("retell", SIGNING_SECRET, body)
            client.receive("calls", url=URL, headers=headers, body=body)
    local.configure()
    name = local.cli("recover", "--yes", "--json").records[0]["set_aside"]

    def kept():
        return b"".join(local.redis.hvals(f"{name}:bodies")).decode(errors="replace")

    client = local.client()
    client.export(tmp_path / "out", about="ana")
    assert (tmp_path / "out/report.txt").read_text().count(SECRET) == kept().count(SECRET) == 2
    assert client.erase("person", "ana", dry_run=True).bodies == 6 and SECRET in kept()
    assert client.erase("person", "ana").bodies == 6 and SECRET not in kept()
    for scope, id_, text in (("run", "r", "Run's"), ("action", "z", "Zoe's")):
        assert text in kept() and client.erase(scope, id_).bodies == 2 and text not in kept()
    assert "Walt's" in kept() and client.erase("tenant", "default", yes=True).bodies
    assert kept() == "" and local.redis.xlen(name) and local.is_sound()
