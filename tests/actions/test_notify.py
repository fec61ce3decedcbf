import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.ledger import ConfigError
from support import eventually
from support.project import reaches

HANDLERS = """
def tell(args):
    note(json.dumps(args))
    if args.get("crash"):
        raise OSError("lost")

def lose(args):
    raise OSError("lost")

def slow(args):
    until("go")
"""


@pytest.fixture
def declare(project):
    def made(pay, *notify, **sections):
        project.handlers(HANDLERS)
        tell = {"id": "tell", "handler": "handlers:tell"}
        pay = {"id": "pay", "handler": "handlers:lose", **pay}
        project.configure(pay, tell, notify=notify or [{"capability": "tell"}], **sections)
        return project.client()

    return made


def needs(client):
    return [action.args.get("need") for action in client.actions(capability="tell")]


def test_each_need_is_told_once_with_a_link_and_without_the_args(declare, project):
    first = declare({"approval": True}, console_url="https://ledger.example/")
    clients = [first, project.client()]
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda n: clients[n % 2].submit("pay", {"to": "private"}, action_id="a/1"), range(8)
            )
        )
    assert needs(first) == ["awaiting_approval"]
    project.worker()
    project.worker()
    first.approve("a/1", by="ops")
    eventually(lambda: len(project.notes()) == 2)
    assert needs(first) == ["awaiting_approval", "unknown"]
    for told in project.notes():
        assert "https://ledger.example/action?id=a%2F1" in json.loads(told)["text"]
        assert "private" not in told
    assert project.cli("rebuild", "--check").code == 0


def test_an_action_that_will_be_sent_again_needs_no_one_yet(declare, project):
    client = declare({"effect": "idempotent", "retry": {"attempts": 3, "backoff": "1ms"}})
    project.worker()
    client.submit("pay", action_id="a")
    assert client.wait("a", stop_for_person=True).attempts == 3
    assert needs(client) == ["unknown"]


def test_a_contradiction_is_told_to_those_who_asked(declare, project):
    only = {"when": "contradicted", "capability": "tell", "args": {"need": "{need}: {action_id}"}}
    elsewhere = {"capability": "tell", "tenant": "acme"}
    client = declare({"handler": "handlers:slow", "timeout": "200ms"}, only, elsewhere)
    project.worker()
    client.submit("pay", action_id="a")
    reaches(client, "a", "unknown")
    client.resolve("a", "failed", note="Not in the dashboard.")
    project.touch("go")
    eventually(lambda: client.action("a").contradicted)
    assert needs(client) == ["contradicted: a"]


def test_a_notification_never_notifies_about_itself(declare, project):
    client = declare({}, {"capability": "tell", "args": {"crash": True}})
    project.worker()
    client.submit("pay", action_id="a")
    eventually(lambda: len(list(client.actions(status="unknown"))) == 2)
    assert len(list(client.actions())) == 2


def test_notifying_through_an_undeclared_capability_is_a_config_error(declare):
    with pytest.raises(ConfigError, match=r"notify\[0\].capability.*Did you mean 'tell'"):
        declare({}, {"capability": "tel"})
