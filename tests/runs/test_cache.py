import pytest

from counterfoil.ledger import ConfigError
from support import eventually


def read(client, args=None, **options):
    return client.wait(client.submit("read", args or {"n": 1}, **options).action_id)


def test_a_hit_is_a_receipt_from_the_cache_and_costs_nothing(governed, project):
    budget = {"id": "b", "limits": {"usd": 2, "actions": 1}}
    client = governed(read={"cost": {"usd": 2}}, budgets=[budget])
    project.worker()
    first = read(client, {"n": 1, "m": 2})
    hit = client.submit("read", {"m": 2.0, "n": 1})
    assert (hit.status, hit.attempts, hit.receipt.origin) == ("succeeded", 0, "cache")
    assert hit.receipt.output == first.receipt.output == client.action(hit.action_id).receipt.output
    assert client.budget("b").spent == {"usd": 2, "actions": 1} and project.notes() == ["1"]
    assert client.submit("read", {"n": 2}).reason == "budget_exceeded"
    assert project.client("acme").submit("read", {"n": 1, "m": 2}).status == "queued"
    assert project.cli("rebuild", "--check").code == 0


def test_a_result_is_reused_only_under_the_same_dependencies(governed, project):
    client = governed(read={"cache": {"dependencies": {"rules": "v1"}}})
    project.worker()
    origins = [
        read(client, dependencies=given).receipt.origin
        for given in ({"src": "a"}, {"src": "a"}, {"src": "b"}, None)
    ]
    assert origins == ["attempt", "cache", "attempt", "attempt"]
    redeployed = governed(read={"cache": {"dependencies": {"rules": "v2"}}})
    assert read(redeployed).receipt.origin == "attempt"


def test_a_result_that_failed_its_checks_is_never_reused(governed, project):
    client = governed(read={"required_outputs": ["total"]})
    project.worker()
    assert [read(client).attempts for _ in range(2)] == [1, 1]
    assert client.submit("read", {"n": 1}).status == "queued"


def test_invalidation_takes_one_entry_or_all_even_one_that_is_being_read(governed, project):
    client = governed()
    project.worker()

    def origins():
        return [read(client, {"n": n}).receipt.origin for n in (1, 2)]

    origins()
    client.invalidate("read", {"n": 1})
    assert origins() == ["attempt", "cache"]
    slow = client.submit("read", {"n": 3, "hold": "go"})
    eventually(lambda: "3" in project.notes())
    assert project.cli("invalidate", "read").code == 0
    project.touch("go")
    client.wait(slow.action_id)
    assert origins() == ["attempt", "attempt"]
    assert read(client, slow.args).receipt.origin == "attempt"


def test_only_a_capability_without_an_effect_can_be_cached(governed):
    with pytest.raises(ConfigError, match="effect: none"):
        governed(read={"effect": "once"})
