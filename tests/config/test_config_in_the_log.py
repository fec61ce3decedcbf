"""What a tenant's log keeps of the config, and what `doctor` learns from it."""

import json

import pytest

from counterfoil.ledger.config.file import load_config
from counterfoil.ops.doctor.secrets import secret_findings
from counterfoil.projections.config import tenants as tenant_listing
from counterfoil.projections.config import versions as config_logging
from support.project import reaches
from support.receiver import Reply

TOKEN = "q7Zk2LwX9vRt4NbY8mCd3FhJ"
PATH = f"/services/T0AB12CD3/B0EF45GH6/{TOKEN}"
PAY = {"id": "pay", "http": {"url": "http://127.0.0.1:1/pay"}}
OWN = {"budgets": [{"id": "daily", "limits": {"actions": 1}}]}


def warnings(project, check):
    rows = project.cli("doctor", "--json").records
    return [row["detail"] for row in rows if (row["check"], row["level"]) == (check, "warning")]


def list_tenants(project, **tenants):
    project.write("tenants.yaml", json.dumps({"tenants": tenants}))


@pytest.fixture
def shop(project):
    general = {"id": "daily", "limits": {"actions": 100}}
    project.configure(PAY, budgets=[general], tenants="tenants.yaml")
    list_tenants(project, acme=OWN)
    return project


def test_a_secret_in_a_path_is_in_no_event_and_no_export_though_it_is_echoed(project, receiver):
    project.configure({"id": "tell", "http": {"url": receiver.url + PATH}})
    receiver.script = [Reply(404, f"Cannot POST {PATH}".encode()), Reply(200, {"path": PATH})]
    client = project.client()
    project.worker()
    for action_id, status in (("a", "failed"), ("b", "succeeded")):
        client.submit("tell", action_id=action_id)
        reaches(client, action_id, status)
    assert [seen.path for seen in receiver.seen] == [PATH, PATH]
    assert project.cli("export", "out").code == 0
    exported = "".join(path.read_text() for path in (project.folder / "out").iterdir())
    assert exported.count("/services/[hidden]/[hidden]/[hidden]") == 3 and TOKEN not in exported

    project.write("logged.json", json.dumps(client.logged_config().config))
    assert project.cli("replay", "--with", "logged.json").code == 0


def test_doctor_names_a_secret_that_was_logged_until_it_is_replaced(project, monkeypatch):
    project.configure({"id": "tell", "http": {"url": f"http://127.0.0.1:1{PATH}"}})
    with monkeypatch.context() as as_an_older_release:
        as_an_older_release.setattr(config_logging, "without_secrets", lambda document: document)
        project.client().submit("tell", action_id="a")
    project.configure({"id": "tell", "http": {"url": "${CHAT}"}})
    project.write(".env", f"CHAT=http://127.0.0.1:1{PATH}")
    project.client().submit("tell", action_id="b")
    (warning,) = warnings(project, "secrets")
    assert "event 1 shows a secret at capabilities[0].http.url" in warning and TOKEN not in warning
    project.write(".env", f"CHAT=http://127.0.0.1:1{PATH[:-3]}new")
    assert warnings(project, "secrets") == []


def test_doctor_warns_of_secrets_in_args_and_of_faults_in_dotenv(bare, monkeypatch):
    monkeypatch.setenv("PAGER_KEY", "exported")
    bare.write(".env", 'PAGER_KEY=written\nCHANNEL=alerts\nOTHER="open\n')
    args = {"routing_key": "${PAGER_KEY}", "channel": "${CHANNEL}", "text": "{text}"}
    pay = {"id": "pay", "http": PAY["http"] | {"body": {"args": "${PAGER_KEY}"}}}
    bare.configure(pay, notify=[{"capability": "pay", "args": args}])
    broken, overridden, stored = [found.text for found in secret_findings(load_config(bare.config))]
    assert "line 3" in broken and overridden.startswith("PAGER_KEY is exported")
    assert stored.startswith("notify[0].args.routing_key holds a secret")


def test_a_tenant_removed_while_nothing_ran_is_logged_and_named_until_it_is_listed(shop):
    for tenant in ("acme", "never-listed"):
        shop.client(tenant).submit("pay", action_id="a")
    list_tenants(shop)
    (warning,) = warnings(shop, "tenants")
    assert "acme was removed from tenants.yaml" in warning and "budget daily" in warning

    acme = shop.client("acme")
    assert acme.submit("pay", action_id="b").status == "queued"
    events = [event for event in acme.events(bodies=True) if event.subject == "config:tenant"]
    assert [event.body["config"]["listed"] for event in events] == [True, False]
    assert warnings(shop, "tenants") == [warning]
    list_tenants(shop, acme={})
    assert warnings(shop, "tenants") == []


def test_a_removal_is_noticed_by_its_budgets_in_a_log_that_has_no_listing(shop, monkeypatch):
    monkeypatch.setattr(tenant_listing, "listing", lambda config, tenant: None)
    for tenant in ("acme", "never-listed"):
        shop.client(tenant).submit("pay", action_id="a")
    list_tenants(shop)
    (warning,) = warnings(shop, "tenants")
    assert "acme is not in tenants.yaml" in warning and "budget daily" in warning
