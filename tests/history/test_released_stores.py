"""A store with a history that a release left behind opens whole, and work goes on in it."""

from pathlib import Path

import pytest
from releases import with_history
from releases.with_history import FORWARD, submit, succeeds

from support import eventually, forwards

SAVED = sorted(Path(with_history.__file__).parent.glob("*/*/history.sql"))
EVICTED = {
    "paid": ("succeeded", None),
    "erased": ("succeeded", None),
    "amended": ("succeeded", None),
    "failed": ("failed", None),
    "refused": ("refused", None),
}
IN_REDIS = {
    "recent": ("succeeded", None),
    "unknown": ("unknown", None),
    "pending": ("running", None),
    "first-in-line": ("awaiting_approval", None),
    "second-in-line": ("queued", "order"),
    "follows": ("queued", "dependency"),
    "queued": ("queued", None),
}


def is_sound(project):
    (verdict,) = succeeds(project, "verify", "--json").records
    succeeds(project, "rebuild", "--check")
    return verdict["sealed"] > 30 and verdict["erased"] > 0


def opens_whole(client, server):
    found = {action.action_id: (action.status, action.held_by) for action in client.actions()}
    forwarded = [found.pop(action.action_id) for action in client.actions(capability=FORWARD)]
    assert (found, forwarded) == (EVICTED | IN_REDIS, [("succeeded", None), ("queued", "pause")])
    resident = {id_ for id_ in found if server.redis.hexists("cf:{default}:state", f"action:{id_}")}
    assert resident == IN_REDIS.keys()
    assert client.action("erased").args is None and client.action("amended").args["amount"] == 4
    assert [action.action_id for action in client.actions(search="memo of pai")] == ["paid"]
    assert list(client.sql("SELECT count(*) AS n FROM actions")) == [{"n": 14}]
    assert client.budget("all").spent == {"usd": 34}


def knows_what_was_evicted(client):
    paid, amended = submit(client, "paid"), submit(client, "amended", "ask")
    assert paid.replayed and paid.receipt.output["to"] == "Zoë"
    assert amended.replayed and amended.amended and submit(client, "erased").replayed
    assert forwards.arrive(client, forwards.event(1)).duplicate


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: "-".join(path.parts[-3:-1]))
def test_it_opens_whole_and_goes_on_with_no_effect_twice(
    saved, project, server, receiver, any_history
):
    history_url = any_history(saved.parent.name)
    with_history.load(saved.parent, project.url, history_url)
    with_history.set_up(project, history_url, receiver)
    client = project.client()
    opens_whole(client, server)
    knows_what_was_evicted(client)
    assert is_sound(project)

    project.worker()
    client.retry("failed")
    client.approve("first-in-line", by="ana")
    for action_id in ("unknown", "pending"):
        client.resolve(action_id, "succeeded", note="Found.")
    client.resume(capability=FORWARD, by="ana")
    submit(client, "new")
    eventually(lambda: not list(client.actions(status="queued,running")))
    performed = [note.split()[0] for note in project.notes()]
    line = ["first-in-line", "second-in-line"]
    assert sorted(performed) == sorted(["failed", "follows", "new", "queued", *line])
    assert [action_id for action_id in performed if action_id in line] == line
    assert [seen.body for seen in receiver.seen] == [forwards.event(2)]
    succeeds(project, "seal")
    assert client.archive("0s").subjects > len(IN_REDIS)
    assert submit(client, "new").replayed and is_sound(project)
