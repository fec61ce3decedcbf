"""A subscriber resumes where it stopped and skips nothing, whatever becomes of it or the store."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil import AsyncClient, Conflict, InputError, LogDamaged, NotFound
from counterfoil.ledger.store import subscribers
from counterfoil.producers.client import subscription
from history.shop import pay
from history.test_recovery import backup, recover, restore
from support import eventually
from support.api import Api
from support.least_rights import IN_A_URL, denied, restrict
from support.metrics import Scrape

ADMITTED, LOG = "action.admitted", "cf:{default}:log"
READER = """
import sys, time
from counterfoil import Client
from counterfoil.producers.client import subscription

subscription.LEASE_US = 300_000
with Client() as client:
    for event in client.subscribe("mailer", types="action.admitted"):
        print(event.subject, flush=True)
        sys.stdin.readline()
        time.sleep(0.02)
"""


def ids(events):
    return "".join(event.subject.removeprefix("action:") for event in events)


def unread(client, name="mailer", **more):
    return ids(client.subscribe(name, types=ADMITTED, follow=False, **more))


def submit(client, letters):
    for letter in letters:
        pay(client, letter)


def following(shop):
    """Returns a list to which a thread adds each event, until the test's clients are closed."""
    threads = shop.project.exits.enter_context(ThreadPoolExecutor())
    client, events = shop.client(), []
    threads.submit(lambda: [events.append(e) for e in client.subscribe("mailer", types=ADMITTED)])
    return events


def test_a_name_goes_on_from_the_event_that_it_had_in_hand(local):
    submit(client := local.client(), "abc")
    for event in client.subscribe("mailer", types=[ADMITTED]):
        if event.subject == "action:b":
            break
    assert (unread(client), unread(client)) == ("bc", "")
    submit(client, "d")
    assert unread(client, since="0s") == "d" and unread(client, "late", since="0s") == ""
    assert unread(client, "other", after=event.seq) == "cd"
    every = list(client.subscribe("all", bodies=True, follow=False))
    assert every == list(client.events(bodies=True)) and every[-1].body["args"] == {"amount": 1}


def test_an_async_reader_leaves_its_position_and_its_name_when_its_client_closes(local):
    async def read():
        async with AsyncClient(local.project.config, local.project.url) as client:
            events = client.subscribe("mailer", types="action.*")
            waiting = asyncio.ensure_future(anext(events))
            for letter in "abc":
                await pay(client, letter)
            seen = [await waiting, await anext(events)]
        return seen + [event async for event in events]

    assert ids(asyncio.run(read())) == "ab"
    assert [one.reading for one in local.client().subscribers()] == [False]
    assert unread(local.client()) == "bc"


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_another_reader_takes_over_from_one_that_is_killed_or_frozen(local, fault):
    submit(client := local.client(), "abcd")
    first = local.project.program(READER, stdin=-1)
    for letter in "abc":
        assert first.stdout.readline() == f"action:{letter}\n"
        if letter != "c":
            print(file=first.stdin, flush=True)
    first.send_signal(fault)
    assert unread(client) == "cd"
    if fault == signal.SIGSTOP:  # It has d in memory, and must not hand it out.
        submit(client, "e")
        first.send_signal(signal.SIGCONT)
        print(file=first.stdin, flush=True)
        assert first.stdout.readline() == "action:e\n"


def test_a_name_has_one_reader_and_is_not_forgotten_under_it(local, monkeypatch):
    submit(client := local.client(), "ab")
    next(first := client.subscribe("mailer", types=ADMITTED))
    with monkeypatch.context() as patch, pytest.raises(Conflict, match="another reader"):
        patch.setattr(subscription, "_PAUSE_SECONDS", 0.01)
        clock = iter(range(10**6))
        patch.setattr(subscription, "local_clock", lambda: next(clock))
        unread(client)
    with pytest.raises(Conflict, match="has a reader"):
        client.forget_subscriber("mailer")
    standby = following(local)
    next(first), first.close()
    eventually(lambda: ids(standby) == "b")


def test_it_reads_across_eviction_within_the_documented_rights(shop, server):
    restrict(server)
    shop.project.url = server.url.replace("//", f"//counterfoil:{IN_A_URL}@")
    shop.configure(durability="relaxed")
    shop.execute("a")
    client = shop.client()
    assert unread(client) == "a"
    shop.execute("b", "c")
    shop.evict()
    submit(client, "d")
    assert shop.redis.xlen(LOG) < 5 < next(client.subscribers()).lag_events
    events = list(client.subscribe("mailer", types=ADMITTED, bodies=True, follow=False))
    assert ids(events) == "bcd" and all(event.body for event in events)
    client.forget_subscriber("mailer")
    assert unread(client) == "abcd" and denied(server) <= {"config|get"}


def test_a_reader_waits_out_a_store_that_is_killed(local, server, caplog):
    events = following(local)
    submit(local.client(), "a")
    eventually(lambda: events)
    server.kill()
    eventually(lambda: "Subscriber 'mailer' waits" in caplog.text)
    server.start()
    submit(local.client(), "b")
    eventually(lambda: len(events) > 1)
    assert ids(events) == "ab"


def test_a_gap_is_damage_and_is_not_passed(local):
    local.configure(history=None)
    submit(client := local.client(), "a")
    assert unread(client) == "a"
    submit(client, "bc")
    local.redis.xdel(LOG, f"{client.action('b').revision}-0")
    for _ in range(2):
        with pytest.raises(LogDamaged, match="missing events"):
            unread(client)


@pytest.mark.parametrize("lose", ["flush", "backup"])
def test_a_reader_waits_for_recover_and_gets_the_events_that_take_lost_seqs(local, lose):
    local.execute("a")
    saved, events = backup(local), following(local)
    submit(local.client(), "uvwxyz")  # No worker runs, so history never gets these.
    eventually(lambda: ids(events) == "auvwxyz")
    restore(local, saved if lose == "backup" else {})
    recover(local, "--restored")
    submit(local.client(), "bcdefghij")
    eventually(lambda: ids(events).endswith("j"))
    assert ids(events) == "auvwxyzbcdefghij"
    assert events[7].seq <= events[6].seq


def test_a_stored_position_that_the_log_has_lost_goes_back_to_what_was_kept(local):
    local.execute("a")
    saved = backup(local)
    submit(client := local.client(), "wxyz")
    assert unread(client) == "awxyz"
    restore(local, saved | {(key := "cf:{default}:subscribers"): local.redis.dump(key)})
    with pytest.raises(LogDamaged, match="recover"):
        unread(client)
    recover(local)
    submit(client, "bcdef")
    assert next(client.subscribers()).lag_events == 6
    assert unread(client) == "bcdef"


def test_a_name_that_began_now_skips_nothing_after_a_flush(shop):
    shop.execute("a")
    assert unread(shop.client(), since="0s") == unread(shop.client(), "gone")[1:] == ""
    shop.execute("b")
    assert unread(shop.client(), since="0s") == "b"
    shop.client().forget_subscriber("gone")
    shop.execute("c")
    restore(shop, {})
    recover(shop)
    submit(client := shop.client(), "d")
    assert [(one.name, one.reading) for one in client.subscribers()] == [("mailer", False)]
    assert unread(client, since="0s") == "cd"


def test_history_has_the_position_of_a_reader_that_never_closed(local, monkeypatch):
    def copied():
        return local.sql("SELECT seq FROM subscribers")[0][0]

    monkeypatch.setattr(subscription, "_COPY_SECONDS", 0.01)
    submit(client := local.client(), "abc")
    events = client.subscribe("mailer", types=ADMITTED, after=client.action("a").revision)
    b = next(events)
    assert copied() == client.action("a").revision
    next(events)
    eventually(lambda: copied() == b.seq)
    local.redis.delete("cf:{default}:subscribers")  # The log is whole, so no `recover` is due.
    assert unread(local.client(), since="0s") == "c"


def test_a_new_name_is_in_history_before_it_gets_an_event(local, monkeypatch):
    monkeypatch.setattr(subscription, "_COPY_SECONDS", 3_600)
    submit(client := local.client(), "ab")
    events = client.subscribe("mailer", types=ADMITTED, after=client.action("a").revision)
    next(events)
    local.redis.delete("cf:{default}:subscribers")
    assert unread(local.client(), since="0s") == "b"


def test_a_process_with_no_history_warns_of_a_new_start_and_forgets_no_copied_name(local, caplog):
    local.execute("a")
    local.configure(history=None)
    assert unread(client := local.client(), "all") == "a"
    assert unread(client, since="0s") == unread(client, since="0s") == ""
    assert caplog.text.count("is new to the store") == 1
    assert "has no history" in local.cli("subscribers", "forget", "mailer").err


def test_the_lag_is_listed_and_in_the_metrics_until_the_name_is_forgotten(local):
    admin = Api(local.project).caller("admin")
    submit(client := local.client(), "a")
    unread(client)
    assert Scrape(admin)("subscriber_lag_seconds", subscriber="mailer") == 0
    submit(client, "bc")
    (row,), scrape = local.cli("subscribers", "list", "--json").records, Scrape(admin)
    assert row["lag_events"] == scrape("subscriber_lag_events", subscriber="mailer") >= 2
    assert scrape("subscriber_lag_seconds") > 0 == scrape("subscriber_reading")
    assert "mailer" in local.cli("subscribers", "list").out
    assert "Did you mean 'mailer'?" in local.cli("subscribers", "forget", "mailr").err
    assert local.cli("subscribers", "forget", "mailer").code == 0
    assert not Scrape(admin).labels("subscriber")


def test_a_mistake_is_named_and_stores_nothing(local, monkeypatch):
    client = local.client()
    for name, more, words in [
        ("a b", {}, "letters, digits"),
        ("a", {"types": "action.suceeded"}, "Did you mean 'action.succeeded'"),
        ("a", {"types": []}, "empty"),
        ("a", {"after": 99}, "no event with that seq"),
        ("a", {"since": "lately"}, "lately"),
    ]:
        with pytest.raises(InputError, match=words):
            next(client.subscribe(name, **more))
    with pytest.raises(NotFound):
        client.forget_subscriber("a")
    monkeypatch.setattr(subscribers, "MAX_SUBSCRIBERS", 1)
    assert unread(client, "one") == unread(client, "one") == ""
    with pytest.raises(InputError, match="limit of 1 subscribers"):
        unread(client, "two")
