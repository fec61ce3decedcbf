"""Who can have something signed as a forward, and what governs one."""

import pytest

from counterfoil import ConfigError, CounterfoilError, Toolbox
from counterfoil.ledger.config.file import load_config
from counterfoil.ops.doctor.secrets import secret_findings
from support.api import Api, action_path, problem
from support.forwards import NEW, OLD, arrive, event, source, to
from support.project import reaches
from support.receiver import Reply

BILLING = "forward.pay.billing"
NOTE = {"id": "note", "handler": "builtins:dict"}


def test_rules_and_budgets_apply_only_if_they_name_the_forward(project, receiver):
    def rule(number, when):
        return {"id": f"r{number}", "priority": number, "when": when, "action": "REJECT"}

    named = f'capability == "{BILLING}" and args.event == "invoice.void"'
    rules = [rule(1, "args.amount > 5"), rule(2, "true"), rule(3, named)]
    project.configure(
        NOTE,
        sources=[source(to(receiver), to(receiver, "audit"))],
        rules=[{"rulepack": {"id": "P", "version": 1, "rules": rules}}],
        budgets=[
            {"id": "all", "limits": {"actions": 0}},
            {"id": "wild", "limits": {"actions": 0}, "capabilities": "forward.*"},
            {"id": "named", "limits": {"actions": 1}, "capabilities": BILLING},
        ],
    )
    client = project.client()
    bodies = event(1, "invoice.void"), event(2), event(3)
    reasons = [[client.action(id_).reason for id_ in arrive(client, b).forwarded] for b in bodies]
    assert reasons == [["rule_blocked", None], [None, None], ["budget_exceeded", None]]
    assert client.submit("note", action_id="n").reason == "rule_blocked"
    (again,) = client.redeliver("pay", forward="billing", event="invoice.void")
    assert again.outcome == "refused" and "P/r3" in again.detail
    assert project.cli("replay", "--with", project.config, "--json").records == []


def test_no_request_can_name_a_forward_and_no_role_reads_the_payload_through_one(project, receiver):
    forward = to(receiver, in_order="{data.customer}")
    project.configure(NOTE, sources=[source(forward)])
    receiver.script = [Reply(400, {"echo": "Zebra"})]
    receiver.default, api = Reply(200, {"echo": "Zebra"}), Api(project)
    project.worker()
    agent, client = api.caller(), project.client()
    webhook = api.deliver("pay", "stripe", event(1, customer="Zebra")).json()
    (action_id,) = webhook["forwarded"]
    args = reaches(client, action_id, "succeeded").args

    request = {"capability": BILLING, "args": args, "action_id": "mine"}
    assert "capability_reserved" in agent.post("/v1/actions", json=request).text
    assert client.submit(BILLING, args, action_id="mine").reason == "capability_reserved"
    sheet = project.write("rows.csv", f"action_id,webhook\nrow,{webhook['id']}\n")
    assert "capability_reserved" in project.cli("submit", sheet, "--capability", BILLING).out
    for role in ("agent", "approver", "auditor"):
        problem(api.caller(role).post("/v1/sources/pay/redeliver"), 403)
    assert len(receiver.seen) == 2

    shown = agent.get(action_path(action_id))
    assert shown.json()["args"]["webhook"] == webhook["id"]
    assert "Zebra" not in shown.text + agent.get(f"/v1/webhooks/{webhook['id']}").text
    events = client.history(action_id, bodies=True)
    assert "Zebra" not in "".join(each.model_dump_json() for each in events)


def test_a_tool_cannot_take_a_forwards_name(project, receiver):
    project.configure(sources=[source(to(receiver))])
    with pytest.raises(ConfigError, match="which exists"):
        tools = Toolbox(config=project.config, url=project.url)
        tools.tool(id=BILLING, effect="none")(lambda: None)()


def test_nobody_can_amend_a_forward(project, receiver):
    project.configure(sources=[source(to(receiver, approval=True))])
    receiver.default, client = Reply(410), project.client()
    project.worker()
    (action_id,), other = arrive(client, event(1)).forwarded, arrive(client, event(2)).id
    with pytest.raises(CounterfoilError, match="takes no other request"):
        client.approve(action_id, args={"webhook": other}, by="ana")
    client.approve(action_id, by="ana")
    args = reaches(client, action_id, "failed").args | {"webhook": other}
    with pytest.raises(CounterfoilError, match="takes no other request"):
        client.retry(action_id, args=args, by="ana")
    assert client.submit(BILLING, args, action_id=action_id).reason == "arguments_changed"
    assert [seen.body for seen in receiver.seen] == [event(1)]


def test_what_another_config_admits_under_a_forwards_name_is_not_sent(project, receiver):
    project.configure({"id": BILLING, "handler": "builtins:dict"}, sources=[source()])
    client = project.client()
    stored = {"webhook": arrive(client, event(1)).id, "event": "invoice.paid"}
    ids = [client.submit(BILLING, args, run="r").action_id for args in (stored, {"amount": 1})]
    project.configure(sources=[source(to(receiver))])
    project.worker()
    assert [client.wait(id_).reason for id_ in ids] == ["not_a_forward"] * 2 and not receiver.seen


def test_the_id_of_a_forward_cannot_be_known_before_its_webhook_comes(project, receiver):
    project.configure(sources=[source(to(receiver), tenant="*")])
    one, another = (arrive(project.client(tenant), event(1)) for tenant in "ab")
    assert one.id == another.id and one.forwarded != another.forwarded


@pytest.mark.parametrize(
    ("keys", "sections", "message"),
    [
        ({"correctable": True}, {}, "unknown key 'correctable'"),
        ({"body": {}}, {}, "unknown key 'body'"),
        ({"secrets": []}, {}, r"forward\[0\].secrets"),
        ({"secrets": None}, {}, "secrets"),
        ({"url": "billing.internal"}, {}, "must be a URL"),
        ({"url": "https://billing.example/{args.customer}"}, {}, "args.customer has no value"),
        ({"url": "https://billing.example/{data.id}"}, {}, "Known: args.event, args.webhook"),
        ({"headers": {"X-Order": "{args.order?}"}}, {}, "args.order has no value"),
        ({"approval": "data.amount > 100"}, {}, "data.amount has no value"),
        ({"approval": "args.amount > 100"}, {}, "args.amount has no value"),
        ({"in_order": "data.customer"}, {}, "names nothing in the payload"),
        ({"in_order": {"data.customer": None}}, {}, "put quotes around"),
        ({"rate": {"limit": 1, "per": "1s", "key": "{args.event}"}}, {}, "Remove the key"),
        ({}, {"capabilities": [{"id": BILLING}]}, "which exists"),
        ({}, {"notify": [{"capability": BILLING}]}, "takes no other request"),
        ({}, {"triggers": [{"event": "*", "capability": BILLING}]}, "takes no other request"),
    ],
)
def test_a_faulty_forward_is_refused_with_its_cause(bare, keys, sections, message):
    forward = {"id": "billing", "url": "https://billing.example", "secrets": [NEW]} | keys
    pay = source(forward, triggers=sections.pop("triggers", []))
    bare.configure(sources=[pay], **sections)
    with pytest.raises(ConfigError, match=message):
        load_config(bare.config)


def test_doctor_warns_of_a_secret_that_is_not_base64(bare, receiver):
    forwards = (
        to(receiver, secrets=[NEW, "", "whsec_"]),
        to(receiver, "audit", secrets=["text!"]),
    )
    bare.configure(sources=[source(*forwards)])
    (finding,) = secret_findings(load_config(bare.config))
    assert "forward.pay.audit signs with a secret that is not Base64" in str(finding)


@pytest.mark.parametrize("spelling", [NEW, NEW.removeprefix("whsec_")], ids=["same", "no prefix"])
def test_doctor_warns_of_a_secret_that_an_agent_can_sign_with(bare, receiver, spelling):
    def tell(id_, secret):
        return {"id": id_, "http": {"url": receiver.url, "sign": {"secrets": [secret]}}}

    bare.configure(tell("own", OLD), tell("shared", spelling), sources=[source(to(receiver))])
    (finding,) = secret_findings(load_config(bare.config))
    assert f"shared signs with a secret of {BILLING}" in str(finding)


def test_a_webhooks_explanation_gives_a_search_that_finds_its_forwards(project, receiver):
    project.configure(sources=[source(to(receiver), to(receiver, "audit"))])
    client = project.client()
    webhook, _ = arrive(client, event(1)), arrive(client, event(2))
    text = client.webhook(webhook.id).explanation.partition("--search ")[2].partition("`")[0]
    assert {each.action_id for each in client.actions(search=text)} == set(webhook.forwarded)
