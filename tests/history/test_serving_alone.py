"""A server with no worker keeps history up to date by itself."""

import json

import httpx

from support import eventually
from support.project import COUNTERFOIL


def test_serve_seals_and_copies_while_it_runs(local):
    (made,) = local.cli("keys", "create", "--role", "agent", "--name", "bot", "--json").records
    serve = local.project.spawn(COUNTERFOIL, "serve", "--port", 0, "--json")
    url = json.loads(serve.stdout.readline())["url"]
    action = {"capability": "pay", "action_id": "a", "args": {"amount": 1}}
    headers = {"Authorization": f"Bearer {made['key']}"}
    assert httpx.post(f"{url}/v1/actions", json=action, headers=headers).is_success
    assert local.caught_up()
    events = local.redis.xlen("cf:{default}:log")
    eventually(lambda: int(local.redis.hget("cf:{default}:tree", "size")) == events)
    serve.terminate()
    assert serve.wait() == 0
