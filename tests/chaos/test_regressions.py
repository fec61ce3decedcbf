"""What the chaos run's faults brought to light, each reduced to the one fault that shows it."""

from concurrent.futures import ThreadPoolExecutor

from counterfoil.ops.http import server as http_server
from support import eventually
from support.api import Api, problem
from support.project import story
from support.proxy import LOSE, Proxy


def test_look_ups_that_hang_leave_room_for_other_work(project):
    project.handlers("""
        def accept(args):
            return Pending(id="job")

        async def find(args):
            note("asked")
            await asyncio.Event().wait()

        def other(args):
            return {}
    """)
    policy = {"handler": "handlers:find", "every": "50ms"}
    project.configure(
        {"id": "slow", "handler": "handlers:accept", "reconcile": policy, "timeout": "1h"},
        {"id": "other", "handler": "handlers:other"},
        workers={"concurrency": 4, "drain": "100ms"},
    )
    client = project.client()
    client.submit_many([{"capability": "slow", "action_id": f"s{n}"} for n in range(40)])
    project.worker()
    eventually(lambda: project.notes() and not list(client.actions(status="queued")))
    client.submit("other", action_id="o")
    assert client.wait("o").status == "succeeded"
    assert project.notes() == ["asked"]


def test_a_result_sent_again_after_its_commits_number_was_lost_is_no_second_receipt(
    project, server, receiver
):
    class Forgetting(Proxy):
        def _fate(self, request, reply):
            if (fate := super()._fate(request, reply)) == LOSE:
                server.redis.delete(*server.redis.keys("cf:{default}:commit:*"))
            return fate

    project.configure({"id": "refund", "http": {"url": receiver.url}})
    proxy = Forgetting(server.port)
    project.exits.callback(proxy.close)
    proxy.lose_reply_to = [b'"action.succeeded"']
    client, project.url = project.client(), proxy.url
    worker = project.worker_process()
    client.submit("refund", {"order": 1}, action_id="r")
    eventually(lambda: proxy.lost)
    worker.terminate()  # It records what it has in hand first.
    worker.wait()
    assert story(client, "r") == ["admitted", "dispatched", "succeeded"]


def test_a_request_that_outlasts_a_stopping_server_is_told_to_try_again(
    project, server, monkeypatch
):
    monkeypatch.setattr(http_server, "_GRACE_SECONDS", 0)
    project.configure({"id": "do", "handler": "builtins:dict"})
    api = Api(project)
    agent = api.caller()
    server.redis.set("cf:{default}:pause", 1)  # As a long rebuild does.
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(agent.post, "/v1/actions", json={"capability": "do", "action_id": "a"})
        eventually(lambda: api.server.server_state.tasks)
        api.stop()
        assert "Try again with the same ids" in problem(answer.result(), 503)
    assert answer.result().json()["code"] == "store_unavailable"
