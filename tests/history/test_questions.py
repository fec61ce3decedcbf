"""Every filter gives the same answers with no history, with SQLite and with PostgreSQL."""

import asyncio
import json
from functools import partial

import pytest

from counterfoil import AsyncClient, InputError
from counterfoil.ledger.errors import TooSlow
from counterfoil.ledger.history import texts
from counterfoil.producers.api.payload_privacy import without_payloads
from counterfoil.producers.audit.erasure import erase
from counterfoil.projections.history import search_index
from counterfoil.projections.history.rebuild import rebuild
from counterfoil.projections.queries import action_list, sources
from counterfoil.projections.queries.actions import count_by_status
from counterfoil.projections.queries.filters import EVERYTHING, Filters, Sight
from counterfoil.projections.queries.pages import Paging
from counterfoil.projections.queries.past import as_of
from counterfoil.projections.queries.registry import KINDS
from counterfoil.workers.loop import copier
from history.stories import Story
from support.signing import SECRET, URL, signed

CONFIG = {
    "capabilities": [
        {"id": "pay", "handler": "builtins:dict", "cost": {"usd": "args.amount"}},
        {"id": "note", "handler": "builtins:dict"},
    ],
    "budgets": [{"id": "all", "limits": {"usd": 100}}],
    "sources": [
        {
            "id": "calls",
            "provider": "retell",
            "secrets": [SECRET],
            "about": ["call.from_number"],
            "triggers": [{"event": "call_analyzed", "capability": "note"}],
        }
    ],
}
NAMES = ["Zoë Müller", "ΟΔΥΣΣΕΥΣ", "STRAẞE 5", "山田太郎", "İSTANBUL", "100%_off", 'say "hi"']


class World(Story):
    async def deliver(self, event, call_id, **call):
        """Unlike a story's, its further fields are the call's own."""
        body = json.dumps({"event": event, "call": {"call_id": call_id, **call}}).encode()
        headers = signed("retell", SECRET, body)
        return await self.client.receive("calls", url=URL, headers=headers, body=body)

    async def fill(self):
        submit = self.client.submit
        for number, name in enumerate(NAMES):
            args = {"amount": number + 0.5, "to": {"name": name}}
            await submit("pay", args, action_id=f"p{number}", about=f"person{number % 2}")
        await self.attempt("p0", "happened", receipt_id="re_0", output={"ref": "Blue Heron"})
        await self.attempt("p1", "happened", usage={"usd": 2_000_000})
        await self.attempt("p2", "failed", reason="declined")
        await self.attempt("p3", "accepted", receipt_id="re_3")
        await self.tenant.copy_and_evict(2**62)
        await submit("pay", {"amount": 9, "to": "reworded"}, action_id="p0")
        await submit("pay", {"amount": 500}, action_id="dear")
        await submit("pay", {"amount": 500, "to": "superseded"}, action_id="later")
        await self.tenant.copy_and_evict(2**62)
        await submit("pay", {"amount": 1}, action_id="later")
        await self.deliver("call_started", "c1", from_number="+15550101")
        await self.deliver("call_started", "c2", from_number="+15550102")
        await self.deliver("call_analyzed", "c1", transcript="My card is a Zebra card")

    def listing(self, kind="actions", *, tenant=None, sight=EVERYTHING, **filters):
        return KINDS[kind].listing(tenant or self.tenant, Filters(**filters), sight=sight)

    async def records(self, kind="actions", **filters):
        """Any size of page, in either direction, must give the same records."""
        whole = [record async for page in self.listing(kind, **filters).pages() for record in page]
        for newest_first in (False, True):
            found, paging = [], Paging(1, None, newest_first)
            while paging:
                page = await self.listing(kind, **filters).page(paging)
                found += page.items
                paging = page.next and paging._replace(cursor=page.next)
            assert found == (whole[::-1] if newest_first else whole)
        return whole

    async def ids(self, kind="actions", **filters):
        field = {"actions": "action_id", "calls": "call_id", "webhooks": "event"}[kind]
        found = [getattr(record, field) for record in await self.records(kind, **filters)]
        return " ".join("note" if id_.startswith(("calls", "note")) else id_ for id_ in found)


@pytest.fixture(params=["none", "sqlite", "postgres"])
def history_url(request, any_history):
    return request.param != "none" and any_history(request.param)


@pytest.fixture
def ask(tmp_path, server, history_url, monkeypatch):
    # A small ledger must take the paths of a large one.
    monkeypatch.setattr(action_list, "_FEW", 0)
    monkeypatch.setattr(sources, "_EVENTS_IN_A_STEP", 7)
    monkeypatch.setattr(texts, "_PROBED", 2)
    monkeypatch.setattr(search_index, "_EVENTS_IN_A_STEP", 5)
    store = {"store": {"history": history_url}} if history_url else {}
    (tmp_path / "c.yaml").write_text(json.dumps(CONFIG | store))

    async def run(question):
        async with AsyncClient(tmp_path / "c.yaml", server.url) as client:
            world = World(client, await client._open())
            await world.fill()
            await question(world)

    return lambda question: asyncio.run(run(question))


def test_each_filter_lists_exactly_what_matches(ask):
    async def question(world):
        p1, p3 = await world.client.action("p1"), await world.client.action("p3")
        for filters, expected in [
            ({"receipt": "re_0"}, "p0"),
            ({"receipt": [p1.receipt.id, "re_3", "re_9"]}, "p1 p3"),
            ({"reason": "declined"}, "p2"),
            ({"reason": "declined,budget_exceeded"}, "p2 dear"),
            ({"about": "person1"}, "p1 p3 p5"),
            ({"about": "person1", "status": "queued"}, "p5"),
            ({"since": p1.created_at, "until": p3.created_at}, "p1 p2"),
            ({"where": "args.amount > 4 and status == 'queued'"}, "p4 p5 p6"),
            ({"where": "cost.usd == 2"}, "p1"),
            ({"status": "refused"}, "p0 dear"),
            ({"status": "refused,failed"}, "p2 p0 dear"),
            ({"reason": "arguments_changed", "search": "REWORDED"}, "p0"),
        ]:
            assert await world.ids(**filters) == expected, filters
        (repeat,) = await world.records(reason="arguments_changed")
        assert (repeat.status, repeat.args["to"]) == ("refused", "reworded")
        assert await world.ids("webhooks") == "call_started call_started call_analyzed"
        assert await world.ids("webhooks", call="c1", event="call_started") == "call_started"
        assert await world.ids("webhooks", about="+15550102") == "call_started"
        assert (
            await world.ids("webhooks", where="payload.call.transcript exists") == "call_analyzed"
        )
        assert await world.ids("calls", about="+15550101") == "c1"
        assert await world.ids("calls", where="phase == 'started'") == "c2"
        assert len(await world.records("events", search="declined", until="0s")) == 1

    ask(question)


def test_a_search_finds_any_part_of_a_text_in_any_case_and_script(ask):
    async def question(world):
        p1 = await world.client.action("p1")
        for text, expected in {
            "zoe\u0308 MÜ": "p0",
            "οδυσσευς": "p1",
            "strasse": "p2",
            "田": "p3",
            "田太郎": "p3",
            "istanbul": "p4",
            "%_": "p5",
            "0%_o": "p5",
            'y "h': "p6",
            "blue her": "p0",
            "RE_3": "p3",
            "6.5": "p6",
            p1.receipt.id: "p1",
            "late": "later",
            "superseded": "",
            "reworded": "",
            "name": "",
            "' OR 1=1 --": "",
        }.items():
            assert await world.ids(search=text) == expected, text
        assert await world.ids(search=".5") == "p0 p1 p2 p3 p4 p5 p6"
        assert await world.ids("webhooks", search="zebra") == "call_analyzed"
        assert await world.ids("calls", search="zebra") == "c1"
        assert await world.ids("calls", search="555010") == "c1 c2"

    ask(question)


def test_a_body_that_is_too_long_to_index_is_still_searched(ask, monkeypatch):
    monkeypatch.setattr(search_index, "_LONGEST_BODY", 10)

    async def question(world):
        assert await world.ids(search="müller") == "p0"
        assert await world.ids("webhooks", search="zebra") == "call_analyzed"

    ask(question)


@pytest.mark.parametrize("history_url", ["sqlite"], indirect=True)
def test_the_search_index_ends_its_turn_when_a_copy_is_due(ask, monkeypatch):
    monkeypatch.setattr(search_index, "_TURN_SECONDS", 1e9)

    async def question(world):
        log = await world.tenant.history()
        await search_index.start_again(log)
        await world.client.submit("note", {})
        assert await search_index.keep_up(log, next_copy_at=0)
        assert (await search_index._positions(log))[0] == 5  # It always takes one step.
        await world.tenant.history()
        assert not await search_index.keep_up(log, next_copy_at=0)

    ask(question)


@pytest.mark.parametrize("history_url", ["sqlite"], indirect=True)
def test_what_is_written_during_a_long_pass_of_the_copy_is_copied_straight_after(ask, monkeypatch):
    monkeypatch.setattr(copier, "_EVERY_SECONDS", 0)

    async def question(world):
        tenant, copy_and_evict = world.tenant, world.tenant.copy_and_evict

        async def while_someone_writes():
            await copy_and_evict()
            await world.client.submit("note", {}, action_id="late")

        monkeypatch.setattr(tenant, "copy_and_evict", while_someone_writes)
        await copier._pass_over(tenant)
        assert (await tenant.log.tables.standing()).position == await tenant.head()

    ask(question)


def test_records_say_what_they_cost_and_when_they_finished(ask):
    async def question(world):
        found = {action.action_id: action for action in await world.records(capability="pay")}
        costs = {id_: found[id_].cost for id_ in ("p0", "p1", "p2", "p3", "dear")}
        assert costs == {
            "p0": {"usd": 0.5},
            "p1": {"usd": 2},
            "p2": {},
            "p3": {"usd": 3.5},
            "dear": {},
        }
        assert [id_ for id_, a in found.items() if a.finished_at] == ["p0", "p1", "p2", "dear"]
        events = await world.client.history("p0")
        assert found["p0"].finished_at == events[2].at < events[3].at
        again = await world.client.submit("pay", found["p1"].args, action_id="p1")
        assert again == found["p1"].model_copy(update={"replayed": True})
        await world.client.retry("p2")
        await world.attempt("p2", "happened")
        assert (await world.client.action("p2")).cost == {"usd": 2.5}
        assert (await rebuild(world.tenant.log, check=True)).differences == []

    ask(question)


def test_counts_are_the_same_whether_the_database_or_the_records_give_them(ask):
    async def question(world):
        day = (await world.client.action("p0")).created_at.strftime("%Y-%m")
        assert await world.listing(status="succeeded,failed").counts("month,status,reason") == [
            {"month": day, "status": "failed", "reason": "declined", "count": 1},
            {"month": day, "status": "succeeded", "reason": None, "count": 2},
        ]
        for fields in ("capability", "hour,status", "day,year"):
            streamed = await world.listing(where="attempts >= 0").counts(fields)
            assert await world.listing(since="1h").counts(fields) == streamed
        assert await world.listing(status="refused").counts("args.amount") == [
            {"args.amount": 9, "count": 1},
            {"args.amount": 500, "count": 1},
        ]
        with pytest.raises(InputError, match="Did you mean 'status'"):
            await world.listing().counts("statu")

    ask(question)


def test_no_filter_matches_on_what_was_erased(ask):
    async def question(world):
        assert await world.ids(search="müller") == "p0"
        await erase(world.tenant, "action", "p0", "ops")
        await erase(world.tenant, "call", "c1", "ops")
        for _ in range(2):
            assert await world.ids(search="müller") == await world.ids(search="heron") == ""
            assert await world.ids(search="re_0") == "p0"
            assert await world.ids(about="person0") == "p2 p4 p6"
            assert await world.ids("calls", search="0101") == ""
            assert await world.ids("calls", about="+15550101") == ""
            assert await world.ids("webhooks", search="c1") != ""
            await rebuild(world.tenant.log)

    ask(question)


def test_no_filter_matches_on_what_a_role_may_not_read(ask):
    async def question(world):
        agent = Sight(partial(without_payloads, world.tenant), bodies=False)
        approver = Sight(bodies=False)
        for filters in ({"search": "zebra"}, {"where": "args.event exists"}):
            assert await world.ids(sight=approver, **filters) == "note"
            hidden = world.listing(sight=agent, **filters)
            assert await hidden.page(Paging(1)) == ([], None)
            assert await hidden.counts("status") == []
        assert await world.listing(sight=agent, capability="note").counts("args.event") == [
            {"args.event": None, "count": 1}
        ]
        for kind in ("calls", "webhooks"):
            assert await world.ids(kind, sight=approver, search="zebra") == ""
        assert await world.ids("webhooks", sight=approver, where="payload.event exists") == ""
        assert await world.records("events", sight=approver, where="body.payload exists") == []
        assert await world.ids("calls", sight=approver, about="+15550101") == "c1"
        assert await world.ids("calls", sight=agent, about="+15550101") == ""

    ask(question)


def test_filters_apply_to_the_past_as_it_stood(ask):
    async def question(world):
        refusal, _ = await world.client.history("later")
        past = await as_of(world.tenant, refusal.seq)
        assert await world.ids(tenant=past, search="superseded") == "later"
        assert await world.ids(tenant=past, status="refused") == "p0 dear later"
        assert await world.ids(tenant=past, reason="budget_exceeded") == "dear later"
        assert await world.ids("webhooks", tenant=past) == ""
        assert await world.ids(tenant=await as_of(world.tenant, 5), receipt="re_0") == ""

    ask(question)


def test_a_moment_inside_one_commit_has_only_the_actions_before_it(ask):
    async def question(world):
        batch = [{"capability": "note", "action_id": id_} for id_ in "xyz"]
        _, y, _ = await world.client.submit_many(batch)
        queued = (await count_by_status(world.tenant))["queued"]
        await world.attempt("x", "happened")
        assert (await count_by_status(await as_of(world.tenant, y.revision)))[
            "queued"
        ] == queued - 1

    ask(question)


@pytest.mark.parametrize("history_url", ["sqlite", "postgres"], indirect=True)
def test_a_question_that_runs_too_long_is_stopped_and_delays_no_look_up(ask):
    endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n"

    async def question(world):
        slow = asyncio.create_task(world.tenant.log.tables.ask(lambda s, _: s.rows(endless), 1))
        await asyncio.sleep(0)
        await world.deliver("call_started", "c3")
        with pytest.raises(TooSlow, match="stopped after 1 seconds"):
            await slow
        assert await world.ids(receipt="re_0") == "p0"

    ask(question)


@pytest.mark.parametrize("history_url", ["sqlite"], indirect=True)
def test_erasure_leaves_no_text_and_no_trigram_in_the_files(ask, tmp_path):
    def held():
        stored = b"".join(path.read_bytes() for path in (tmp_path / "history").iterdir())
        return [word for word in ("ë m", "zoë müller", "heron") if word.encode() in stored]

    async def question(world):
        assert await world.ids(search="müller") == "p0"
        assert len(held()) == 3
        await erase(world.tenant, "action", "p0", "ops")
        assert held() == []

    ask(question)
