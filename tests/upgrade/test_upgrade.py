"""Upgrades a store that the first release has filled, under traffic, as docs/upgrading.md says.

The last steps break that page's rule on purpose: they use new features while old processes run.
"""

import time
from collections import Counter

import pytest
from upgrade.deployment import TENANTS, Deployment, answer, effects_at, stop
from upgrade.traffic import deliver, request

from counterfoil.ops.bench.release import unpack
from support import eventually
from support.project import reaches

ROUNDS = 50  # Each admits about 30 actions for each tenant.
REFUSAL = "A newer release has written to tenant {!r}. Upgrade Counterfoil here."
STATUSES = {"queued", "awaiting_approval", "running", "unknown"}
STATUSES |= {"succeeded", "failed", "refused", "cancelled"}


def slowly(check):
    """Asks once a second, since each of these checks reads a lot."""
    return eventually(lambda: time.sleep(1) or check(), 60)


def head(server, client):
    ((entry_id, _),) = server.redis.xrevrange(f"cf:{{{client.tenant}}}:log", count=1)
    return int(entry_id.removesuffix(b"-0"))


def logged(client, type_, after):
    return [event for event in client.events(after) if event.type == type_]


def dispatches(client, worker, after):
    """Lists the ids of the actions that this worker has started since that event."""
    events = logged(client, "action.dispatched", after)
    return [event.subject.removeprefix("action:") for event in events if worker.name in event.actor]


def under_way(client):
    unfinished = client.actions(status="queued,running")
    return [action.action_id for action in unfinished if not action.pending_id]


def fill(old, clients):
    worker = old.start_worker()
    assert [process.wait(120) for process in old.start_traffic("a", ROUNDS).values()] == [0, 0]
    slowly(lambda: not any(map(under_way, clients)))
    stop(worker)
    assert [process.wait(120) for process in old.start_traffic("b", 3).values()] == [0, 0]
    old.succeeds("seal", "--all-tenants")
    for client in clients:
        statuses = Counter(action.status for action in client.actions())
        print(f"\nThe first release left {client.tenant!r} with {dict(statuses)}.")
        assert statuses.keys() == STATUSES


def each_performs_what_both_admit(clients, starts, **workers):
    def counts():
        return Counter(
            (release, id_.split("-")[1])
            for client in clients
            for release, worker in workers.items()
            for id_ in dispatches(client, worker, starts[client])
        )

    pairs = [(release, admitter) for release in workers for admitter in workers]
    found = slowly(lambda: min(map((now := counts()).__getitem__, pairs)) >= 10 and now)
    print(*(f"The {w} worker performed {found[w, c]} of the {c} clients'." for w, c in pairs))


def can_still_go_back(old, client):
    """The old replay leaves out the budget lines that a new worker notes on a failed action."""
    old.verifies_the_logs()
    (check,) = old.cli("rebuild", "--check", "--tenant", client.tenant, "--json").records
    assert all(subject.endswith("-fail") for subject in check["differences"])
    for subject in check["differences"][:1]:
        old.succeeds("retry", subject.removeprefix("action:"), "--tenant", client.tenant)


def is_shut_out(old, client, closed_at, worker, traffic):
    """New work goes on, and the old worker has no part in it."""
    refusal = REFUSAL.format(client.tenant)
    assert (traffic[client.tenant].wait(60), old.log(client.tenant)) == (2, f"{refusal}\n")
    file = old.lines([request("too-late")])
    for command in (["submit", file], ["get", "actions"], ["rebuild"]):
        result = old.cli(*command, "--tenant", client.tenant)
        assert result.code == 2 and result.err.endswith("Upgrade Counterfoil here.\n"), result
    eventually(lambda: refusal in old.log("workers"))
    ids = [f"{client.tenant}-after-{n}" for n in range(50)]
    client.submit_many(map(request, ids))
    assert {action.status for action in client.wait_many(ids, timeout=90)} == {"succeeded"}
    assert dispatches(client, worker, closed_at) == [] and worker.poll() is None


def settle(client, receiver):
    """Does what an operator would with whatever waits for a person, by the receiver's records."""
    slowly(lambda: not under_way(client))
    for action in list(client.actions(status="awaiting_approval")):
        client.approve(action.action_id, by="ana")
    effects = effects_at(receiver)
    for action in list(client.actions(status="running,unknown")):
        if action.status == "running" and not action.pending_id:
            continue
        if action.args["fate"] == "fail":
            client.resolve(action.action_id, "failed", note="The receiver turns it down.")
        elif effects[action.action_id]:
            client.resolve(action.action_id, "succeeded", note="The receiver has it.")
        else:
            client.resolve(action.action_id, "failed", note="The receiver does not have it.")
            client.retry(action.action_id)
    slowly(lambda: not under_way(client))


def account_for(client, answers, effects):
    status = {action.action_id: action.status for action in client.actions()}
    assert {told["action_id"] for told in answers if "action_id" in told} <= status.keys()
    outcomes = {"fail": ("failed", 0), "cancel": ("cancelled", 0), "invalid": ("refused", 0)}
    for id_, said in status.items():
        expected = outcomes.get(id_.rpartition("-")[2], ("succeeded", 1))
        if expected[0] == "cancelled" and {"cancelled": id_} not in answers:
            expected = ("succeeded", 1)  # Its program was shut out before it could cancel it.
        assert (said, effects[id_]) == expected, id_
    assert {id_ for id_ in effects if id_.startswith(client.tenant)} <= status.keys()
    budget = client.budget("all")
    assert budget.spent == {"usd": 1.5 * Counter(status.values())["succeeded"]}
    assert not any(budget.held.values())
    print(f"At the end, {client.tenant!r} has {dict(Counter(status.values()))}.")


@pytest.mark.timeout(900)
def test_both_releases_share_a_store_until_a_new_feature_shuts_the_old_one_out(
    tmp_path, server, receiver
):
    receiver.default = answer
    old = Deployment(tmp_path / "old", server.url, receiver, unpack(tmp_path / "release"))
    new = Deployment(tmp_path / "new", server.url, receiver)
    with old.exits, new.exits:
        assert "No such command" in old.cli("pause").err  # So it really is the first release.
        clients = paused, attached = [new.client(tenant) for tenant in TENANTS]
        fill(old, clients)

        # The workers are upgraded first, and then the programs. One old worker is left behind.
        starts = {client: head(server, client) for client in clients}
        old_worker, old_traffic = old.start_worker(), old.start_traffic("old")
        new_worker, new_traffic = new.start_worker(), new.start_traffic("new")
        each_performs_what_both_admit(clients, starts, old=old_worker, new=new_worker)
        new.succeeds("doctor")
        can_still_go_back(old, paused)
        new.finds_the_store_sound()
        assert old.complaints() + new.complaints() == []

        # A pause closes one tenant, while the old worker has an attempt in hand.
        stop(new_worker)
        paused.submit_many([request("paused-held", "hold")])
        eventually(lambda: receiver.effects()["paused-held"])
        paused.pause(by="ana")
        paused_at = head(server, paused)
        receiver.release()
        new_worker = new.start_worker()
        reaches(paused, "paused-held", "unknown")
        assert not logged(paused, "action.dispatched", paused_at)
        paused.resume(by="ana")
        is_shut_out(old, paused, paused_at, old_worker, old_traffic)
        still_open_at = head(server, attached)
        slowly(lambda: dispatches(attached, old_worker, still_open_at))
        assert old_traffic["attached"].poll() is None

        # A history closes the other.
        new.set_up(history="sqlite:///history.db")
        stop(new_worker, *new_traffic.values())
        new_worker, new_traffic = new.start_worker(), new.start_traffic("newer")
        clients = paused, attached = [new.client(tenant) for tenant in TENANTS]
        (attachment,) = slowly(lambda: logged(attached, "history.attached", still_open_at))
        is_shut_out(old, attached, attachment.seq, old_worker, old_traffic)
        evicted = new.succeeds("archive", "--before", "0s", "--all-tenants", "--json").records
        assert [tenant["subjects"] > 1_000 for tenant in evicted] == [True, True]
        stop(old_worker, *new_traffic.values())

        for client in clients:
            assert client.submit_many([request(f"{client.tenant}-a-0-0")])[0].replayed
            assert deliver(client, f"{client.tenant}-a-0-call").duplicate
            settle(client, receiver)
            answers = old.answers(client.tenant) + new.answers(client.tenant)
            account_for(client, answers, effects_at(receiver))
        stop(new_worker)
        new.finds_the_store_sound()
        assert set(effects_at(receiver).values()) == {1}
        said = Counter(record["message"] for record in old.complaints())
        print(f"The old worker said {dict(said)}.")
        assert all("Upgrade Counterfoil here." in message for message in said)
        assert not any("stack" in record for record in old.complaints() + new.complaints())
