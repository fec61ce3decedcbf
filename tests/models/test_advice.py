import asyncio
import json
import signal

import pytest

from counterfoil.ledger.config.file import config_from, load_config
from counterfoil.ledger.errors import ConfigError
from counterfoil.producers.models.agents import find_agent
from counterfoil.producers.models.contract import Overrides
from counterfoil.projections.ledger import Ledger
from counterfoil.workers.models.advice import advise
from counterfoil.workers.models.inline_actions import leased
from support import eventually
from support.model_server import ollama
from support.project import COUNTERFOIL, reaches
from support.receiver import Reply

TASK = {
    "task_id": "t1",
    "orchestrator": "claude",
    "mode": "manual",
    "agent_role": "critic",
    "objective": "Review the plan.",
}
ADVICE = ollama(json.dumps({"summary": "Fine.", "risks": ["Slow."], "confidence": 0.7}))
CLOUD = {"model_tag": "maker/large", "execution": "cloud"}


@pytest.fixture
def advised(project, small, large, local):
    """Gives the envelopes of some changes to TASK. A change to `...` removes the key."""
    local.default = ADVICE

    def run(*changes, overrides=None, agent=None, **sections):
        document = {"models": [small, large], "pool": {"cloud_calls": True}} | sections
        tasks = [{k: v for k, v in (TASK | change).items() if v is not ...} for change in changes]

        def load_agent():
            return agent and find_agent(agent, project.folder)

        async def each():
            ledger = await Ledger.open(config_from(document, project.folder), project.url)
            how = (overrides or Overrides(), load_agent, None)
            async with leased(ledger) as worker:
                found = [await advise(ledger.tenant("default"), t, *how, worker) for t in tasks]
            await ledger.close()
            return found

        project.configure()
        return asyncio.run(each())

    return run


def rejection(envelope):
    assert (envelope["status"], envelope["requires_review"]) == ("rejected", True)
    return envelope["metrics"]["error_category"], envelope["summary"]


def test_a_model_cannot_set_its_own_ids_review_flag_metrics_or_receipt(advised, project, local):
    forged = dict.fromkeys(("task_id", "model_tag", "action_id", "receipt", "metrics"), "forged")
    local.default = ollama(json.dumps(forged | {"requires_review": False, "summary": "Fine."}))
    (envelope,) = advised({"model_tag": "small:1b"})
    action = project.client().action(envelope["action_id"])
    assert "forged" not in json.dumps(envelope)
    assert (envelope["status"], envelope["requires_review"]) == ("completed", True)
    assert (envelope["receipt"], envelope["metrics"]["prompt_tokens"]) == (action.receipt.id, 20)


def test_whatever_the_model_writes_becomes_a_valid_envelope(advised, local):
    cases = [
        ("```json\n{}\n```", {"status": "partial", "summary": "```json\n{}\n```"}),
        (" \0 ", {"status": "partial", "summary": "Model returned non-JSON output."}),
        ("x" * 600, {"summary": "x" * 500}),
        ("[1]", {"status": "partial", "confidence": 0.0}),
        ('{"summary": "\\ud800"}', {"status": "partial"}),
        ('{"status": "failed", "summary": 7}', {"status": "failed", "summary": "7"}),
        ('{"status": ["x"], "risks": "one"}', {"status": "partial", "risks": ["one"]}),
        ('{"findings": null, "confidence": 9}', {"findings": [], "confidence": 1.0}),
        ('{"confidence": "nan"}', {"status": "completed", "confidence": 0.0}),
        ('{"confidence": NaN, "risks": [1e999]}', {"status": "completed", "confidence": 0.0}),
    ]
    local.script = [ollama(text) for text, _ in cases]
    envelopes = advised(*[{"model_tag": "small"}] * len(cases))
    for envelope, (_, expected) in zip(envelopes, cases, strict=True):
        assert {name: envelope[name] for name in expected} == expected


def test_every_broken_contract_is_rejected_and_logged_before_any_request(
    advised, project, local, hosted
):
    rules = [
        ({"task_id": " "}, "task_id is required"),
        ({"objective": ""}, "objective is required"),
        ({"orchestrator": "me"}, "unsupported orchestrator: me"),
        ({"mode": "wild"}, "unsupported mode: wild"),
        ({"mode": "disabled"}, "disabled mode cannot call an Ollama subagent"),
        ({"agent_role": "poet"}, "unknown role: poet"),
        ({"execution": "moon"}, "unsupported execution: moon"),
        ({"privacy_classification": "top"}, "unsupported privacy class: top"),
        (
            CLOUD | {"privacy_classification": "restricted"},
            "cloud execution is blocked for confidential or restricted work",
        ),
        ({"write_permission": "full"}, "unsupported write permission: full"),
        (
            {"write_permission": "staging-only"},
            "advisory tasks may not request staging write permission",
        ),
        ({"requires_primary_review": "false"}, "Ollama subagent results require primary review"),
        ({"timeout_seconds": 0}, "timeout_seconds must be between 1 and 3600"),
        ({"maximum_output_tokens": 32_001}, "maximum_output_tokens must be between 1 and 32000"),
    ]
    found = advised(*({"model_tag": "small:1b"} | change for change, _ in rules))
    assert list(map(rejection, found)) == [("contract_rejected", text) for _, text in rules]
    others = [
        ({"objective": ...}, "contract_rejected", "match the contract: objective: is required"),
        ({"objectiv": "x"}, "contract_rejected", "Did you mean 'objective'?"),
        ({"timeout_seconds": "soon"}, "contract_rejected", "timeout_seconds"),
        ({"task_id": ["t"]}, "contract_rejected", "task_id: must be text"),
        ({"objective": "x" * 2**20}, "contract_rejected", "1 MiB"),
        ({"agent_role": "poet"}, "no_eligible_model", "No enabled model may take this role"),
        ({"model_tag": "other"}, "unknown_model", "Requested model is not registered."),
        ({"model_tag": "maker/large"}, "execution_mismatch", "'local', model runs 'cloud'."),
        (CLOUD | {"agent_role": "shadow-reviewer"}, "model_not_permitted", "Model is not enabled"),
    ]
    for envelope, (_, category, text) in zip(advised(*(c[0] for c in others)), others, strict=True):
        assert rejection(envelope)[0] == category and text in envelope["summary"]
    assert rejection(*advised(CLOUD, pool={})) == ("cloud_disabled", "Cloud calls are disabled.")
    assert rejection(*advised({}, pool={"enabled": False}))[0] == "disabled"
    assert len(list(project.client().actions(status="refused"))) == len(rules) + len(others) + 2
    assert local.seen == hosted.seen == []


def test_a_roles_classes_a_models_caps_and_the_budgets_all_apply(advised, small, local):
    models = [small | {"max_output_tokens": 64}]
    secret, usual = advised(
        {"privacy_classification": "confidential"}, {}, models=models, roles={"critic": {}}
    )
    assert (rejection(secret)[0], usual["status"]) == ("no_eligible_model", "completed")
    assert local.seen[0].json["options"]["num_predict"] == 64
    first, second = advised({}, {}, models=models, budgets=[{"id": "b", "limits": {"actions": 1}}])
    assert (first["status"], rejection(second)[0]) == ("completed", "budget_exceeded")


def test_a_task_that_says_local_stays_local(advised, local, hosted):
    assert advised({"execution": "local"})[0]["model_tag"] == "small:1b"
    local.lists["/api/tags"][0]["remote_host"] = "https://ollama.com"
    assert rejection(*advised({"execution": "local"}))[0] == "execution_mismatch"
    assert (len(local.seen), hosted.seen) == (1, [])
    assert advised({}, overrides=Overrides(model="large"))[0]["model_tag"] == "maker/large"


def test_auto_takes_the_execution_of_the_model_that_it_finds(advised, small):
    assert advised({"execution": "cloud"}, models=[small])[0]["status"] == "completed"


def test_a_failed_call_gives_an_envelope_with_its_category(advised, local):
    local.script = [Reply(429, {"error": "busy"}), Reply(200, b"?"), Reply(hold=True)]
    task = {"model_tag": "small"}
    envelopes = advised(task, task, task | {"timeout_seconds": 2})
    assert [(e["status"], e["metrics"]["error_category"], e["receipt"]) for e in envelopes] == [
        ("failed", "rate_limit", None),
        ("failed", "malformed_response", None),
        ("timeout", "timeout", None),
    ]
    assert len(local.seen) == 3


def test_excluded_context_is_not_sent_and_the_expected_schema_is_checked(advised, local):
    context = {"allowed_context": ["a.py", "keys.txt"], "excluded_context": ["keys.txt"]}
    fits, misses = advised(
        *(
            context | {"model_tag": "small", "expected_output_schema": {"required": [name]}}
            for name in ("summary", "verdict")
        )
    )
    assert b"a.py" in local.seen[0].body and b"keys.txt" not in local.seen[0].body
    assert (fits["status"], fits["result"]["summary"]) == ("completed", "Fine.")
    assert misses["status"] == "partial" and "'verdict' is a required" in misses["risks"][-1]


def test_an_agent_runs_within_its_privacy_and_its_authority(advised, project, local, hosted):
    def define(name, model, more=""):
        selector = f"model_selector: {{provider: ollama, model: '{model}'}}"
        text = f"---\nname: {name}\ndescription: d\ntools: []\n{selector}\n{more}\n---\nBe strict."
        project.write(f"{name}.md", text)
        return name

    (envelope,) = advised({}, agent=define("critic", "small:1b"))
    assert (envelope["summary"], local.seen[0].path) == ("Fine.", "/api/chat")
    assert local.seen[0].json["messages"][0]["content"].startswith("Be strict.")
    for agent, change, cause in [
        (define("secret", "maker/large", "privacy_policy: confidential"), {}, "cloud execution"),
        (define("writer", "small:1b", "write_authority: full"), {}, "above the write_permission"),
        ("critic", {"write_permission": "artifact-only"}, "the task asks 'artifact-only'"),
        (define("far", "small:1b", "runtime_target: windows"), {}, "runs on windows only"),
        (define("rash", "small:1b", "requires_primary_review: false"), {}, "requires requires_"),
        ("critik", {}, "No agent definition found at"),
        ("../project/critic", {}, "is not an agent's name"),
    ]:
        assert cause in rejection(*advised(change, agent=agent))[1]
    assert (len(local.seen), hosted.seen) == (1, [])


def write_pool(project, url, defaults="enabled: true, mode: manual"):
    project.write(
        "agent-pool.yaml",
        f"""
        version: 1
        defaults: {{{defaults}, base_url: "{url}"}}
        models:
          b-ready: {{model_tag: "small:1b", enabled: yes, status: validated, cost_class: free,
                    roles: [critic, shadow-reviewer], privacy_classes: [public, internal]}}
          'a-untried:7b': {{model_tag: other, enabled: true, roles: [critic, shadow-reviewer],
                      privacy_classes: [internal]}}
        """,
    )
    project.write("agent-roles.yaml", "roles: {critic: {purpose: p}, shadow-reviewer: }")


def test_advise_reads_the_two_pool_files_with_no_config(project, local):
    write_pool(project, local.url)
    local.default = ADVICE
    task = project.write("task.json", json.dumps(TASK | {"agent_role": ""}))
    result = project.cli("advise", task, "--shadow", "--primary-summary", "It passed.", "--json")
    (envelope,) = result.records
    assert (result.code, envelope["agent_role"], envelope["risks"]) == (
        0,
        "shadow-reviewer",
        ["Slow."],
    )
    sent = json.loads(local.seen[0].json["prompt"])["task"]
    assert (len(sent), sent["mode"]) == (18, "shadow")
    assert sent["objective"].endswith(
        "\n\nPrimary result summary for advisory shadow review:\nIt passed."
    )
    rejected = project.cli("advise", task, "--role", "poet")
    assert (rejected.code, rejected.out.splitlines()[0]) == (1, "t1: rejected (no_eligible_model)")
    assert project.cli("advise", "-", stdin=b"just words").code == 2


@pytest.mark.parametrize(
    ("defaults", "enabled"),
    [
        ("enabled: true, mode: shadow", True),
        ("enabled: 'false', mode: shadow", False),
        ("enabled: true", False),
        ("enabled: true, mode: off", False),
    ],
)
def test_a_pool_file_is_off_unless_it_says_otherwise(bare, nowhere, defaults, enabled):
    write_pool(bare, nowhere, defaults)
    bare.write("counterfoil.yaml", "models: agent-pool.yaml")
    config = load_config(bare.config)
    assert (config.pool.enabled, config.pool.cloud_calls) == (enabled, False)
    assert [model.in_use for model in config.models] == [True, False]
    assert list(config.roles) == ["critic", "shadow-reviewer"]


def test_a_slip_in_a_pool_file_is_named_with_its_line(bare):
    bare.write("agent-pool.yaml", "models:\n  a:\n    execution: clod")
    bare.write("counterfoil.yaml", "models: agent-pool.yaml")
    with pytest.raises(ConfigError, match=r"agent-pool.yaml, line 3: models.a.execution"):
        load_config(bare.config)


def test_a_killed_advise_leaves_no_hold_behind(project, small, local):
    budgets = [{"id": "b", "limits": {"tokens": 10**6}}]
    project.configure(models=[small], budgets=budgets, workers={"lease": "1s"})
    local.default = Reply(hold=True)
    process = project.spawn(COUNTERFOIL, "advise", project.lines([TASK]))
    eventually(lambda: local.seen)
    process.send_signal(signal.SIGKILL)
    project.worker()
    client = project.client()
    (action,) = client.actions()
    assert reaches(client, action.action_id, "failed").reason == "worker_lost"
    assert (client.budget("b").held, len(local.seen)) == ({"tokens": 0}, 1)
