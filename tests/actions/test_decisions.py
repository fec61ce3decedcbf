"""A person's decisions: when they count, which state they are about, and what a repeat does."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import redis

from counterfoil.ledger import Conflict, InputError, StoreError
from counterfoil.ledger.store import log as log_module
from counterfoil.producers import Client
from counterfoil.producers.actions import decisions
from counterfoil.producers.audit.erasure import erase
from counterfoil.workers import Retry
from counterfoil.workers.executors.handlers import from_error
from support import eventually
from support.project import reaches, story
from support.receiver import Reply

BRIEF = {"timeout": "2s"}  # With the tests' grace, `resolve` waits this out.


def paying(project, receiver, *replies, **keys):
    receiver.script = list(replies)
    capability = {"id": "pay", "http": {"url": receiver.url}, "retry": {"attempts": 1}} | keys
    project.configure(capability, {"id": "other", "http": {"url": receiver.url}})
    project.worker()
    client = project.client()
    client.submit("pay", {"order": 1}, action_id="a")
    return client


def keys_sent(receiver):
    return [seen.headers["idempotency-key"] for seen in receiver.seen]


@pytest.mark.parametrize(
    "reply",
    [Reply(504), Reply(hang_up=True), Reply(200, {"ok": False})],
    ids=["a 504", "a lost reply", "an error in a 200"],
)
def test_it_did_not_happen_is_turned_down_while_the_request_could_still_land(
    project, receiver, reply
):
    client = paying(project, receiver, reply)
    reaches(client, "a", "unknown")
    with pytest.raises(Conflict, match="could still take effect until"):
        client.resolve("a", "failed", note="Not in the dashboard.")
    assert client.resolve("a", "succeeded", note="There it is.").status == "succeeded"


def test_a_resolve_that_comes_just_too_early_waits_until_the_grace_is_over(
    project, receiver, monkeypatch
):
    hasty_timer = SimpleNamespace(sleep=lambda seconds: asyncio.sleep(seconds * 0.9))
    monkeypatch.setattr(decisions, "asyncio", hasty_timer)
    client = paying(project, receiver, Reply(504), **BRIEF)
    reaches(client, "a", "unknown")
    assert client.resolve("a", "failed", note="Not there.").status == "failed"
    _, dispatched, _, failed = client.history("a")
    assert failed.at.timestamp() * 1e6 >= dispatched.data["deadline"] + dispatched.data["grace"] - 1


@pytest.fixture
def asked(project, receiver):
    """A client with no worker, and the actions `a` and `b`, which await approval."""
    project.configure(
        {"id": "pay", "http": {"url": receiver.url}, "approval": True},
        {"id": "other", "http": {"url": receiver.url}},
    )
    client = project.client()
    client.submit_many({"capability": "pay", "action_id": id_, "about": id_} for id_ in "ab")
    return client


def test_the_revision_is_the_seq_of_the_latest_event_wherever_the_record_comes_from(asked):
    answers = asked.submit_many({"capability": "pay", "action_id": id_} for id_ in "cadc")
    latest = {id_: asked.history(id_)[-1].seq for id_ in "abcd"}
    assert [action.revision for action in answers] == [latest[id_] for id_ in "cadc"]
    assert {action.action_id: action.revision for action in asked.actions()} == latest
    assert asked.deny("a").revision == asked.wait("a").revision == asked.history("a")[-1].seq
    assert asked.action("a", at=latest["d"]).revision == latest["a"]


def test_an_event_that_changes_nothing_leaves_a_decision_good(asked):
    seen = asked.action("a")
    assert asked.submit("pay", {"other": "args"}, action_id="a").status == "refused"
    assert asked.approve("a", by="ana", if_revision=seen.revision).status == "queued"


@pytest.mark.parametrize("verb", ["approve", "deny", "cancel"])
def test_a_revision_that_the_action_never_had_is_turned_down(asked, verb):
    own, others = asked.action("b").revision, asked.action("a").revision
    for revision in (others, own + 1, 0):
        with pytest.raises(Conflict, match=f"revision {revision}"):
            getattr(asked, verb)("b", by="ana", if_revision=revision)
    for junk in (-1, "3", 3.0, True):
        with pytest.raises(InputError, match="if_revision"):
            getattr(asked, verb)("b", by="ana", if_revision=junk)
    assert story(asked, "b") == ["admitted"]


@pytest.mark.parametrize("with_revision", [True, False])
def test_the_same_resolve_sent_twice_is_one_decision(project, receiver, with_revision):
    client = paying(project, receiver, Reply(504))
    seen = reaches(client, "a", "unknown")
    same = {"note": "Found.", "receipt": "re_1", "by": "ana"}
    same |= {"if_revision": seen.revision} if with_revision else {}
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: client.resolve("a", "succeeded", **same), range(4)))
    assert {action.receipt.id for action in answers} == {"re_1"}
    for different in ({"by": "ben"}, {"note": "More."}, {"receipt": "re_2"}):
        with pytest.raises(Conflict, match="resolved as succeeded by ana"):
            client.resolve("a", "succeeded", **same | different)
    with pytest.raises(Conflict, match="is succeeded"):
        client.resolve("a", "failed", **same | {"receipt": None})
    assert story(client, "a") == ["admitted", "dispatched", "unknown", "succeeded"]


def test_the_command_line_takes_a_revision_and_a_new_key(project, receiver):
    client = paying(project, receiver, Reply(400))
    seen = reaches(client, "a", "failed")
    stale = project.cli("retry", "a", "--if-revision", client.history("a")[0].seq)
    assert stale.code == 1 and "dispatched as attempt 1" in stale.err
    done = project.cli("retry", "a", "--if-revision", seen.revision, "--new-key", "--json")
    assert done.records[0]["idempotency_key"] != seen.idempotency_key


def test_a_retry_keeps_the_key_and_suggests_a_new_one_which_then_stays(project, receiver):
    replies = [Reply(402), Reply(402), Reply(503), Reply(402)]
    again = {"effect": "idempotent", "retry": {"attempts": 2, "backoff": "1ms"}}
    client = paying(project, receiver, *replies, **again)
    first = reaches(client, "a", "failed").idempotency_key
    assert "--new-key" in client.retry("a").warnings[0]
    reaches(client, "a", "failed")
    rekeyed = client.retry("a", new_key=True)
    assert not rekeyed.warnings
    eventually(lambda: len(receiver.seen) == 4)
    assert keys_sent(receiver) == [first, first, rekeyed.idempotency_key, rekeyed.idempotency_key]
    assert len(set(keys_sent(receiver))) == 2 and len(rekeyed.idempotency_key) == len(first)
    assert project.cli("rebuild", "--check").code == 0


def test_a_process_that_knows_no_new_keys_works_until_one_is_used_and_then_refuses(
    project, receiver, monkeypatch
):
    def as_the_first_release():
        with monkeypatch.context() as older, Client(project.config, project.url) as client:
            older.setattr(log_module, "PROJECTION_FORMAT", 1)
            older.setattr(log_module, "HISTORY_FORMAT", 2)  # A first read names the one before it.
            return client.action("a")

    project.configure({"id": "pay", "http": {"url": receiver.url}})
    receiver.default = Reply(402)
    assert project.cli("execute", project.lines([{"capability": "pay", "action_id": "a"}])).code
    with redis.Redis.from_url(project.url) as store:
        stored = store.hget("cf:{default}:state", "action:a")
    assert len(json.loads(stored.partition(b" ")[2])) == 37  # The fields of format 1.
    assert as_the_first_release().status == "failed"
    client = project.client()
    client.retry("a", new_key=True)
    for change in (lambda: client.submit("pay", action_id="b"), lambda: project.cli("rebuild")):
        change()
        with pytest.raises(StoreError, match="A newer release has written"):
            as_the_first_release()


def test_an_erased_id_still_refuses_another_capability_and_names_its_config(asked, project):
    digest = asked.deny("a").config_digest
    asked._loop().run(erase(asked._loop().run(asked._client._open()), "person", "a", "ops"))
    assert (asked.action("a").args, asked.action("a").config_digest) == (None, digest)
    assert asked.submit("pay", action_id="a").replayed
    refusal = asked.submit("other", action_id="a")
    assert (refusal.status, refusal.reason) == ("refused", "arguments_changed")


def test_in_a_rolling_deploy_each_decision_names_its_own_config(project, receiver):
    clients = []
    for timeout in ("10s", "20s"):
        project.configure({"id": "pay", "http": {"url": receiver.url}, "timeout": timeout})
        clients.append(project.client())
    old, new = clients
    answers = [by.submit("pay", action_id=id_) for id_, by in (("a", old), ("b", new), ("c", old))]
    project.worker()
    first, second = (e.data["digest"] for e in new.events() if e.type == "config.loaded")
    assert [action.config_digest for action in answers] == [first, second, first]
    assert new.wait("c").config_digest == first != new.logged_config().digest
    assert [event.data.get("config") for event in new.history("c")] == [first, second, None]
    assert new.logged_config(first).config["capabilities"][0]["timeout"] == "10s"
    assert project.cli("get", "config", first[:12], "--json").records[0]["digest"] == first


def test_a_subclass_of_retry_that_skips_its_init_is_an_ordinary_retry():
    class Busy(Retry):
        def __init__(self):
            pass

    class Odd(Retry):
        def __init__(self):
            pass

        @property
        def after(self):
            raise RuntimeError

    for error in (Busy(), Odd()):
        assert (from_error(error).says, from_error(error).after_us) == ("retry", None)


def test_an_operator_can_give_the_output_that_the_receiver_answered(project, receiver):
    client = paying(project, receiver, Reply(504))
    reaches(client, "a", "unknown")
    settle = ("resolve", "a", "succeeded", "--note", "Seen.", "--output")
    assert "Write JSON" in project.cli(*settle, "{refunded: 20}").err
    with pytest.raises(InputError, match="has no output"):
        client.resolve("a", "failed", note="Seen.", output={})
    assert [project.cli(*settle, '{"refunded": 20}').code for _ in range(2)] == [0, 0]
    assert project.cli(*settle, '{"refunded": 30}').code == 1
    assert client.submit("pay", {"order": 1}, action_id="a").receipt.output == {"refunded": 20}
