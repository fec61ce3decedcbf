"""`only_listed_tenants` keeps a mistyped tenant from getting budgets of its own."""

import pytest

from counterfoil import Client, ConfigError

PAY = {"id": "pay", "handler": "builtins:dict"}


def test_an_unlisted_tenant_is_refused_until_it_is_listed(project):
    project.write("tenants.yaml", "tenants: {acme: {}}")
    project.configure(PAY, tenants="tenants.yaml", only_listed_tenants=True)
    assert project.client("acme").submit("pay", action_id="a").status == "queued"
    refusal = (mistyped := project.client("acne")).submit("pay", action_id="a")
    assert refusal.reason == "tenant_unlisted" and "acme" not in refusal.detail
    project.write("tenants.yaml", "tenants: {acme: {}, acne: {}}")
    assert mistyped.submit("pay", action_id="a").status == "queued"
    assert "only_listed_tenants" not in mistyped.logged_config().config


def test_it_needs_a_file_of_tenants(project):
    project.configure(PAY, only_listed_tenants=True)
    with pytest.raises(ConfigError, match=r"only_listed_tenants.*needs a file of tenants"):
        Client(project.config, project.url)
