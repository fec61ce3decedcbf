"""Budgets, circuits, concurrency limits and fairness."""

from support import eventually
from support.project import reaches
from support.receiver import Reply


def pay(action_id, amount=0, **more):
    return {"action_id": str(action_id), "capability": "pay", "args": {"amount": amount, **more}}


def budgeted(project, *budgets, **keys):
    project.handlers("""
        def do(args):
            if args.get("then") == "fail": raise Failed("no")
            if args.get("then") == "crash": 1 / 0
            return Receipt(usage=args.get("usage"))
    """)
    capability = {"id": "pay", "handler": "handlers:do", "cost": {"usd": "args.amount"}, **keys}
    project.configure(capability, budgets=budgets)
    return project.client()


def test_levels_follow_the_fullest_limit_and_a_free_action_passes_at_the_cap(project):
    client = budgeted(project, {"id": "b", "limits": {"usd": 1, "actions": 100}})
    steps = [(0.1, "NORMAL"), (0.2, "NORMAL"), (0.4, "SOFT"), (0.18, "HARD"), (0.12, "EMERGENCY")]
    for number, (amount, level) in enumerate(steps):
        assert client.submit_many([pay(number, amount)])[0].status == "queued"
        assert client.budget("b").level == level
    free, tiny = client.submit_many([pay("free"), pay("tiny", 1e-9)])
    assert (free.status, tiny.reason) == ("queued", "budget_exceeded")
    assert client.budget("b").left == {"usd": 0, "actions": 94}


def test_amounts_stay_exact_past_what_a_double_can_hold(project):
    client = budgeted(project, {"id": "b", "limits": {"usd": 10**12}})
    amounts = [10**12 - 1, 0.999999, 0.000002, 0.000001]
    statuses = [client.submit_many([pay(n, a)])[0].status for n, a in enumerate(amounts)]
    assert statuses == ["queued", "queued", "refused", "queued"]


def test_every_ending_settles_its_hold_and_a_replay_agrees(project):
    budget = {"id": "b", "limits": {"usd": 1000}}
    client = budgeted(project, budget, approval="args.amount == 7", timeout="2s")
    client.submit_many(
        [
            pay("plain", 10),
            pay("corrected", 10, usage={"usd": 12.5}),
            pay("bad usage", 10, usage={"usd": -1}),
            pay("failed", 10, then="fail"),
            pay("found", 10, then="crash"),
            pay("not found", 10, then="crash"),
            pay("denied", 7),
            pay("cancelled", 10),
        ]
    )
    client.deny("denied")
    client.cancel("cancelled")
    project.worker()
    client.wait_many([action.action_id for action in client.actions()], stop_for_person=True)
    assert client.budget("b").held == {"usd": 20}
    client.resolve("found", "succeeded", note="seen")
    client.resolve("not found", "failed", note="checked")
    budget = client.budget("b")
    assert (budget.held, budget.spent, budget.left) == ({"usd": 0}, {"usd": 42.5}, {"usd": 957.5})
    assert project.cli("rebuild", "--check").code == 0


def test_a_concurrency_limit_holds_across_workers(project, receiver):
    project.configure({"id": "pay", "http": {"url": receiver.url}, "concurrency": 3})
    receiver.default = Reply(hold=True)
    for _ in range(3):
        project.worker()
    client = project.client()
    client.submit_many(map(pay, range(60)))
    eventually(lambda: len(receiver.seen) == 3)
    assert client.wait("59", timeout=0.7).status == "queued"
    receiver.release()
    assert {action.status for action in client.wait_many(map(str, range(60)))} == {"succeeded"}
    assert receiver.most_at_once == 3


def with_circuit(project, receiver, cooldown):
    circuit = {"failures": 2, "cooldown": cooldown}
    capability = {"id": "pay", "http": {"url": receiver.url}, "circuit": circuit, "timeout": "2m"}
    project.configure(capability, workers={"lease": "2s"})
    return project.client()


def one_by_one(client, names):
    for name in names:
        client.submit_many([pay(name)])
        client.wait(name, stop_for_person=True)


def test_only_consecutive_faults_open_a_circuit_and_then_actions_wait_for_free(project, receiver):
    client = with_circuit(project, receiver, "1h")
    project.worker()
    receiver.script = [Reply(200), Reply(402), Reply(500), Reply(402), Reply(500), Reply(500)]
    one_by_one(client, "ab")
    assert not [event for event in client.events() if event.type.startswith("circuit")]
    one_by_one(client, "cde")
    assert client.circuit("pay").state == "CLOSED"
    one_by_one(client, "f")
    client.submit_many([pay("held")])
    held = client.wait("held", timeout=0.7)
    assert (client.circuit("pay").state, held.status, held.attempts) == ("OPEN", "queued", 0)


def test_one_probe_goes_and_when_its_worker_dies_another_action_probes(project, receiver):
    client = with_circuit(project, receiver, "500ms")
    worker = project.worker_process()
    receiver.script = [Reply(500), Reply(500), Reply(hold=True), Reply(500)]
    one_by_one(client, "ab")
    client.submit_many(map(pay, range(20)))
    eventually(lambda: len(receiver.seen) == 3)
    project.worker(), project.worker()
    client.wait("19", timeout=1)
    assert (len(receiver.seen), client.circuit("pay").state) == (3, "HALF_OPEN")
    worker.kill()
    ended = client.wait_many(map(str, range(20)), stop_for_person=True)
    assert [action.status for action in ended] == ["unknown"] * 2 + ["succeeded"] * 18
    assert (len(receiver.seen), client.circuit("pay").state) == (22, "CLOSED")


def test_one_tenants_backlog_is_one_token_and_does_not_starve_another(project, server):
    project.handlers("async def do(args, ctx): note(ctx.tenant)")
    project.configure({"id": "pay", "handler": "handlers:do"}, workers={"concurrency": 10})
    for tenant, count in (("big", 600), ("small", 1)):
        with project.client(tenant) as client:
            client.submit_many(map(pay, range(count)))
    assert server.redis.llen("rq:queue:counterfoil.pay") == 2
    project.worker()
    reaches(project.client("small"), "0", "succeeded")
    assert project.notes().index("small") <= 50
