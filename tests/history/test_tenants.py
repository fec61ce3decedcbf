"""The list of tenants, when Redis has forgotten one of them."""


def test_a_tenant_that_only_history_knows_is_listed(local):
    local.execute("a")
    local.evict()
    client = local.client()
    *_, last = client.events()
    local.redis.flushall()
    (tenant,) = client.tenants()
    assert (tenant.tenant, tenant.stopped, tenant.queued) == ("default", True, None)
    assert (tenant.events, tenant.last_event_at) == (last.seq, last.at)
