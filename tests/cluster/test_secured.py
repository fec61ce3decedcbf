"""TLS with client certificates, the documented ACL users and no CONFIG, all at once."""

import pytest

from counterfoil.ledger import StoreError, StoreUnavailable
from support import eventually
from support.least_rights import IN_A_URL, denied, documented, restrict, tour
from support.replication import SERVICE, Replicated, Sharded, ask, certificate

LOGIN = f"counterfoil:{IN_A_URL}@"


def test_sentinel(tmp_path, bare, receiver):
    tls, trust = certificate(tmp_path / "tls")
    with Replicated(tmp_path, tls=tls) as servers, bare.exits:
        servers.start(replicas=2, sentinels=3, down_after_ms=5_000)
        stores = [servers.primary, *servers.replicas]
        restrict(*stores)
        for sentinel in servers.sentinels:
            ask(sentinel, "ACL", "SETUSER", *documented("replication.md"))
            ask(sentinel, "ACL", "SETUSER", "default", "-sentinel|master")
        url = f"rediss+sentinel://{LOGIN}{servers.hosts}/{SERVICE}/0?sentinel_username=counterfoil"
        bare.url = f"{url}&sentinel_password={IN_A_URL}&{trust}"
        tour(bare, receiver, "acme", stores, wait_replicas=1)
        assert denied(*stores, *servers.sentinels) == {"config|get"}

        for wrong, message in (
            (f"{url}&sentinel_password=wrong&{trust}", "sentinel_password=PASSWORD"),
            (bare.url.replace(LOGIN, "counterfoil:wrong@"), "Check the user and password"),
            (f"{url}&sentinel_password={IN_A_URL}", "is not trusted"),
        ):
            with pytest.raises(StoreError, match=message):
                bare.client("acme", wrong).action("r2")

        bare.worker()
        client = bare.client("acme")
        client.action("r2")
        servers.sentinels[0].freeze()
        servers.primary.kill()
        servers.promoted()

        def accepted():
            try:
                return client.submit("refund", {"order": 3}, action_id="r3")
            except StoreUnavailable:
                return None

        eventually(accepted, 90)
        assert (client.wait("r3").status, receiver.effects()[3]) == ("succeeded", 1)


def test_cluster(tmp_path, bare, receiver):
    tls, trust = certificate(tmp_path / "tls")
    options = ("--tls-cluster", "yes", "--rename-command", "CONFIG", "")
    with Sharded(tmp_path, *options, tls=tls) as servers, bare.exits:
        servers.start(shards=3, replicated=True)
        stores = [*servers.shards, *servers.replicas, servers.queue]
        restrict(*stores)
        bare.url = f"rediss://{LOGIN}127.0.0.1:{servers.replicas[0].public}?{trust}"
        queue_url = servers.queue.url.replace("//", f"//{LOGIN}")
        tour(bare, receiver, servers.tenant_on(2), stores, wait_replicas=1, queue_url=queue_url)
        assert denied(*stores) == set()
