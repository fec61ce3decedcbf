"""Metrics, health, the console and the API, with a history that works and with one that fails."""

import re

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from history.shop import Shop, pay
from support import eventually
from support.api import Api, problem
from support.exposition import faults

TOKEN = "an-operators-token-0123"
NEW = {"capability": "pay", "action_id": "new", "args": {"amount": 1}}


@pytest.fixture(autouse=True)
def _token(_no_outside_settings, monkeypatch):
    monkeypatch.setenv("COUNTERFOIL_METRICS_TOKEN", TOKEN)


def scrape(api):
    """Each figure is listed under its name and the values of its labels, except the tenant."""
    response = api.using(TOKEN).get("/metrics")
    assert response.status_code == 200 and faults(response.text) == []
    return {
        " ".join(
            [name.removeprefix("counterfoil_"), *(labels[k] for k in labels if k != "tenant")]
        ): value
        for family in text_string_to_metric_families(response.text)
        for name, labels, value, *_ in family.samples
    }


def signed_in(api):
    key, web = api.caller("admin").key, api.using(None)
    csrf = re.search(r'name="csrf" value="(\w+)"', web.get("/").text)[1]
    assert web.post("/sign-in", data={"csrf": csrf, "key": key}).status_code == 303
    return web


def tiles(page):
    assert page.status_code == 200, page.text
    return {name: count for count, name in re.findall(r"<b>(\S+)</b> ([\w ]+)</a>", page.text)}


def test_a_scrape_counts_both_tiers_and_copies_nothing(shop):
    client = shop.client()
    pay(client, "asks", 7)
    shop.execute("a", "b")
    shop.evict()
    shop.execute("c")
    ((position,),) = shop.sql("SELECT position FROM tenants")
    pay(client, "uncopied"), client.cancel("uncopied", by="me")
    found = scrape(Api(shop.project))
    assert shop.sql("SELECT position FROM tenants") == [(position,)]
    assert found["actions succeeded"] == found["recent_actions succeeded"] == 3
    assert found["actions awaiting_approval"] == found["actions cancelled"] == 1
    assert found["submitted_actions pay"] == 5
    assert found["history_lag_events"] == found["events_total"] - position == 2
    assert 0 < found["history_lag_seconds"] < 600 and found["history_size_bytes"] > 0
    assert found["store_events"] == shop.redis.xlen("cf:{default}:log")
    assert found["evicted_through"] == found["events_total"] - found["store_events"] + 1
    assert (found["history_up"], found["tenant_stopped"]) == (1, 0)


def test_a_flushed_tenant_is_stopped_in_the_metrics_and_for_the_api(local):
    local.execute("a")
    api = Api(local.project)
    agent = api.caller()
    local.redis.flushall()
    found = scrape(api)
    assert (found["tenant_stopped"], found["tenant_readable"], found["store_up"]) == (1, 0, 1)
    assert "run `counterfoil recover`" in problem(agent.post("/v1/actions", json=NEW), 503)


def test_a_request_for_open_work_does_not_ask_history(local, monkeypatch):
    api = Api(local.project)
    agent = api.caller()
    assert agent.post("/v1/actions", json=NEW).status_code == 202
    monkeypatch.setattr(api.ledger.store.history, "read", None)
    assert agent.get("/v1/actions/new").status_code == 200
    monkeypatch.undo()


@pytest.fixture
def switch(postgres):
    """Makes a database called `switched`, and gives a function that turns it on and off."""
    with psycopg.connect(postgres, autocommit=True) as connection:

        def turn(on):
            connection.execute(f"ALTER DATABASE switched ALLOW_CONNECTIONS {on}")
            connection.execute(
                "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
                "WHERE datname = 'switched'"
            )

        connection.execute("CREATE DATABASE switched")
        yield turn
        connection.execute("DROP DATABASE switched (FORCE)")


def test_while_history_is_down_everything_gives_what_it_can(switch, project, server, postgres):
    shop = Shop(project, server, postgres.rpartition("/")[0] + "/switched")
    api = Api(project)
    web, agent = signed_in(api), api.caller()
    shop.execute("a")
    with shop.client() as client:
        pay(client, "asks", 7)
    shop.evict()
    assert tiles(web.get("/"))["succeeded"] == "1"

    switch(on=False)
    found = scrape(api)
    assert (found["history_up"], found["healthy"], found["tenant_readable"]) == (0, 1, 1)
    assert found["actions awaiting_approval"] == 1 and found["budget_spent all usd"] == 1
    assert not {"actions succeeded", "submitted_actions pay", "history_lag_events"} & found.keys()
    assert "History is unavailable" in api.anonymous.get("/healthz").json()["warnings"][-1]
    page = web.get("/")
    assert (tiles(page)["awaiting approval"], tiles(page)["succeeded"]) == ("1", "?")
    assert "History is unavailable" in page.text and 'value="approve"' in page.text
    detail = problem(agent.post("/v1/actions", json=NEW), 503)
    assert "history database is unavailable" in detail and "127.0.0.1" not in detail

    found = scrape(Api(project))  # This server starts during the outage.
    assert (found["history_up"], found["tenant_stopped"]) == (0, 0) and found["evicted_through"]

    switch(on=True)
    eventually(lambda: scrape(api).get("actions succeeded") == 1)
    assert agent.post("/v1/actions", json=NEW).status_code == 202
