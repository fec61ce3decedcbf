"""Where a history's URL comes from, who must ignore it, and that its password stays secret."""

import json

import pytest

from counterfoil import Sandbox
from counterfoil.ops.bench.local_server import free_port
from history.shop import Shop

LOGINS = [
    "u:Zq8 'Wv7@HOST/db",
    "u:Zq8%40Wv7@HOST/db",
    "u:Zq8@Wv7@HOST/db",
    "u:Zq8/Wv7@HOST/db",
    "u:Zq8%Wv7@HOST/db",
    "HOST/db?password=Zq8 Wv7",
    "HOST/db?password=Zq8#Wv7",
]


@pytest.mark.parametrize("url", [*(f"postgresql://{rest}" for rest in LOGINS), "password=Zq8"])
def test_no_part_of_a_password_is_shown_or_logged(local, url):
    url = url.replace("HOST", f"127.0.0.1:{free_port()}")
    local.configure(history=url)
    results = [local.cli("archive", "--before", "0s")]
    assert results[0].code and "history" in results[0].err.lower()
    local.project.env["COUNTERFOIL_HISTORY"] = local.history_url
    local.execute("a")  # The config is logged although its own history is not used.
    results.append(local.cli("get", "config", "--json"))
    local.configure()
    local.project.env["COUNTERFOIL_HISTORY"] = url
    results.append(local.cli("archive", "--before", "0s"))
    assert results[-1].code and "Zq8" not in str(results) and "Wv7" not in str(results)


def test_dotenv_serves_the_config_and_not_the_process(local, tmp_path):
    local.project.write(".env", f"COUNTERFOIL_HISTORY={local.history_url}\n")
    local.configure(history=None)
    local.execute("a")
    assert not (tmp_path / "history.db").exists()
    local.configure(history="${COUNTERFOIL_HISTORY}")
    local.execute("b")
    assert local.caught_up()
    logged = local.cli("get", "config", "--json").out
    assert "${COUNTERFOIL_HISTORY}" in logged and "history.db" not in logged


def test_a_variable_can_hold_the_password(project, server, postgres):
    password = postgres.partition("@")[0].rpartition(":")[2]
    project.write(".env", f"PG={password}\n")
    shop = Shop(project, server, postgres)
    shop.sql("DROP SCHEMA IF EXISTS counterfoil CASCADE")
    shop.configure(history=postgres.replace(password, "${PG}"))
    shop.execute("a")
    assert shop.caught_up()
    assert password not in json.dumps(shop.cli("get", "config", "--json").records)


def test_a_sandbox_touches_no_history(local, monkeypatch, tmp_path):
    monkeypatch.setenv("COUNTERFOIL_HISTORY", f"sqlite:///{tmp_path}/exported.db")
    with Sandbox(local.project.config) as box:
        box.client.submit("pay", {"amount": 1}, action_id="a")
    assert not list(tmp_path.glob("*.db"))
