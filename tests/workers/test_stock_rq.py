"""Stock `rq worker` processes perform actions, with every promise kept."""

import asyncio
import os
import re
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
import redis
from rq import Queue, Worker
from rq.registry import FailedJobRegistry
from rq.serializers import JSONSerializer
from rq.suspension import resume, suspend

from counterfoil.ledger.config.file import load_config
from counterfoil.ops.bench.local_server import LocalServer, free_port
from counterfoil.ops.monitoring.presence import live_workers
from counterfoil.projections.ledger import Ledger
from support import eventually, has_ended
from support.least_rights import IN_A_URL, ROOT, denied, restrict
from support.project import RQ, reaches, story
from support.replication import ask, certificate

JSON = ("--serializer", "rq.serializers.JSONSerializer")
SIMPLE = ("--worker-class", "rq.SimpleWorker")
PAY = {"id": "pay", "handler": "handlers:pay"}
REPLY_COMES_FIRST = """
import time
from redis.client import PubSub

unsubscribe = PubSub.unsubscribe
PubSub.unsubscribe = lambda self: (unsubscribe(self), time.sleep(0.3))
"""


def configure(project, *capabilities, **store):
    project.handlers("""
        def pay(args, ctx):
            note(f"{ctx.action_id} {os.getpid()}")
            if args.get("hold"):
                until("go")
            if args.get("busy") and ctx.attempt == 1:
                raise Retry("busy")
            if args.get("doubt"):
                raise OSError("The reply was lost.")

        def find(args):
            return Receipt("found")
    """)
    project.configure(
        *capabilities,
        workers={"lease": "600ms", "grace": "100ms", "drain": "1ms"},
        store={"durability": "relaxed", "seal_key": "seal.key", **store},
    )


@pytest.fixture
def shop(project):
    configure(project, PAY)
    return project


def start(project, *arguments, url=None, folder=None):
    """Starts a worker that is told its server by --url alone, and logs to rq.log."""
    process = project.spawn(
        *(RQ, "worker", "--name", uuid.uuid4().hex, "--url", url or project.url, *arguments),
        cwd=folder or project.folder,
        env=os.environ | project.env,
        stdout=project.exits.enter_context((project.folder / "rq.log").open("a")),
        stderr=subprocess.STDOUT,
    )
    project.exits.callback(kill_with_horse, process)
    return process


def kill_with_horse(process):
    """A work-horse is in a process group of its own, and would outlive the test."""
    horses = []
    if process.poll() is None:
        process.send_signal(signal.SIGSTOP)
        found = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True)
        horses = found.stdout.split()
    process.kill()
    for horse in horses:
        with suppress(ProcessLookupError):
            os.kill(int(horse), signal.SIGKILL)


def has_quit(project, process):
    """After its last line, RQ 3.1 may wait a minute for its own pub/sub thread. This does not."""
    if quit := f"unsubscribing from channel rq:pubsub:{process.args[3]}" in log(project):
        process.kill()
    return quit


def burst(project, *arguments, **options):
    process = start(project, "--burst", *JSON, *arguments, **options)
    eventually(lambda: has_quit(project, process))
    assert "Traceback" not in log(project), log(project)


def log(project):
    return (project.folder / "rq.log").read_text()


def submit(project, action_id, capability="pay", tenant="default", **args):
    """Returns when the token has been issued too."""
    with project.client(tenant) as client:
        client.submit(capability, args, action_id=action_id)


def performed(project):
    return sorted(note.split()[0] for note in project.notes())


def performer(project):
    return int(eventually(project.notes)[-1].split()[1])


def lose_tokens(server, capability="pay"):
    server.redis.delete(f"rq:queue:counterfoil.{capability}")


def hold_work_back(project):
    configure(project, PAY | {"rate": {"limit": 1, "per": "400ms"}}, PAY | {"id": "tip"})
    with project.client() as client:
        client.pause(capability="tip")
        client.submit("tip", action_id="paused")
        client.submit("pay", action_id="far", not_before="30d")
        client.submit_many([{"capability": "pay", "action_id": id_} for id_ in "abc"])
    return "counterfoil.pay", "counterfoil.tip"


def test_a_burst_waits_briefly_for_a_rate_and_leaves_paused_and_scheduled_work(project):
    burst(project, *SIMPLE, *hold_work_back(project))
    assert performed(project) == ["a", "b", "c"]


def test_a_job_ends_with_only_paused_or_distant_work_and_a_resume_starts_one(project, server):
    start(project, *JSON, *SIMPLE, *hold_work_back(project))
    eventually(lambda: len(performed(project)) == 3)
    eventually(lambda: [one.get_state() for one in Worker.all(server.redis)] == ["idle"])
    project.client().resume(capability="tip")
    eventually(lambda: performed(project) == ["a", "b", "c", "paused"])


def test_a_burst_performs_all_that_is_due_on_its_queues_and_leaves_no_job_behind(project, server):
    project.cold = True  # Here each work-horse has to import the product for itself.
    configure(project, PAY, PAY | {"id": "tip"}, PAY | {"id": "other"})
    submit(project, "a", tenant="acme")
    submit(project, "b", "tip")
    lose_tokens(server, "tip")
    submit(project, "c")
    submit(project, "d", "other")
    burst(project, "counterfoil.pay", "counterfoil.tip")
    assert performed(project) == ["a", "b", "c"]
    assert story(project.client("acme"), "a") == ["admitted", "dispatched", "succeeded"]
    assert int(server.redis.hget("cf:{acme}:tree", "size")) == server.redis.xlen("cf:{acme}:log")
    jobs = [key for key in server.redis.keys("rq:job:*") if b"reminder" not in key]
    assert [server.redis.hget(job, "origin") for job in jobs] == [b"counterfoil.other"]

    submit(project, "e")
    assert server.redis.llen("rq:queue:counterfoil.pay") == 1
    lose_tokens(server)
    burst(project, *SIMPLE, "counterfoil.pay")
    assert performed(project) == ["a", "b", "c", "e"]


def test_alone_it_retries_looks_up_and_expires_and_lets_other_jobs_through(project, server):
    late = "2s"  # Later than the job that follows the letter would stay, if nothing were to come.
    configure(
        project,
        PAY
        | {"retry": {"backoff": "10ms"}, "reconcile": {"handler": "handlers:find", "after": late}},
        PAY | {"id": "ask", "approval": True, "approval_ttl": late},
    )
    submit(project, "retried", busy=True)
    submit(project, "doubted", doubt=True)
    submit(project, "unanswered", "ask")
    client, mail = project.client(), Queue("mail", connection=server.redis, serializer="json")
    start(project, *JSON, *SIMPLE, "mail", "counterfoil.pay")
    reaches(client, "retried", "succeeded")
    letter = mail.enqueue("os.getpid")
    eventually(lambda: letter.is_finished)
    reaches(client, "doubted", "succeeded")
    reaches(client, "unanswered", "cancelled")
    assert performed(project) == ["doubted", "retried", "retried"]
    (worker,) = Worker.all(server.redis)
    eventually(lambda: server.redis.hget(worker.key, "state") == b"idle")

    async def live():
        ledger = await Ledger.open(load_config(project.config), server.url)
        try:
            return [(each.name, each.capabilities) for each in await live_workers(ledger.store)]
        finally:
            await ledger.close()

    Worker(mail, connection=server.redis).register_birth()
    assert asyncio.run(live()) == [(worker.name, ["pay"])]


def test_a_killed_work_horse_leaves_unknown_and_a_killed_worker_lets_its_horse_finish(shop, server):
    client = shop.client()
    submit(shop, "a", hold=True)
    worker = start(shop, *JSON, "--job-monitoring-interval", "1", "counterfoil.pay")
    os.kill(performer(shop), signal.SIGKILL)
    assert reaches(client, "a", "unknown").reason == "worker_lost"

    submit(shop, "b", hold=True)
    eventually(lambda: len(shop.notes()) == 2)
    job = Worker.all(server.redis)[0].get_current_job()
    beat = server.redis.hget(job.key, "last_heartbeat")
    eventually(lambda: server.redis.hget(job.key, "last_heartbeat") != beat)
    worker.kill()
    shop.touch("go")
    eventually(lambda: has_ended(performer(shop)))
    assert client.action("b").status == "succeeded"
    assert performed(shop) == ["a", "b"]


def test_the_next_worker_finds_the_attempt_that_a_cold_shutdown_cut_short(shop, server):
    submit(shop, "a", hold=True)
    worker = start(shop, *JSON, *SIMPLE, "counterfoil.pay")
    eventually(shop.notes)
    (registered,) = Worker.all(server.redis)
    worker.terminate()
    eventually(lambda: registered.shutdown_requested_date)
    time.sleep(1)  # RQ ignores a second signal that comes within a second of the first.
    worker.terminate()  # A third could end RQ in its clean-up, before it logs its last line.
    eventually(lambda: has_quit(shop, worker))
    eventually(lambda: not server.redis.keys("cf:alive:*"))
    shop.write("rq.log", "")  # RQ logs a cold shutdown as the job's exception.
    burst(shop, *SIMPLE, "counterfoil.pay")
    assert story(shop.client(), "a") == ["admitted", "dispatched", "unknown"]
    assert performed(shop) == ["a"]


def test_a_warm_shutdown_waits_for_an_attempt_on_which_rq_sets_no_time_limit(shop, server):
    submit(shop, "a", hold=True)
    # RQ watches its work-horse with an alarm, and forgets a SIGTERM whose handler that interrupts.
    worker = start(shop, *JSON, "--job-monitoring-interval", "600", "counterfoil.pay")
    eventually(shop.notes)
    (registered,) = Worker.all(server.redis)
    assert registered.get_current_job().timeout == -1
    worker.terminate()
    eventually(lambda: registered.shutdown_requested_date)
    assert not has_quit(shop, worker)
    shop.touch("go")
    eventually(lambda: has_quit(shop, worker))
    assert shop.client().action("a").status == "succeeded"
    assert "Traceback" not in log(shop)


def test_it_takes_what_our_own_worker_has_no_room_for_and_obeys_a_suspension(shop, server):
    own, client = shop.worker_process("--concurrency", 1), shop.client()
    submit(shop, "a", hold=True)
    assert performer(shop) == own.pid
    stock = start(shop, *JSON, *SIMPLE, "counterfoil.pay")
    orders = [{"capability": "pay", "action_id": f"b{n:02}"} for n in range(50)]
    client.submit_many(orders)
    eventually(lambda: len(shop.notes()) == 51)
    assert performer(shop) == stock.pid

    suspend(server.redis)
    submit(shop, "c")
    shop.touch("go")
    eventually(lambda: {w.get_state() for w in Worker.all(server.redis)} == {"suspended"})
    assert story(client, "c") == ["admitted"]
    resume(server.redis)
    reaches(client, "c", "succeeded")
    assert performed(shop) == ["a", *(order["action_id"] for order in orders), "c"]


def test_in_the_wrong_folder_it_says_so_and_leaves_the_work_to_others(shop, server, tmp_path):
    submit(shop, "a")
    start(shop, *JSON, *SIMPLE, "counterfoil.pay", folder=tmp_path)
    eventually(lambda: "There is no config at counterfoil.yaml" in log(shop))
    assert f"Cannot perform counterfoil.pay in {tmp_path}" in log(shop)
    assert "COUNTERFOIL_CONFIG" in log(shop)
    assert "--config" not in log(shop)  # That flag of `rq worker` names RQ's own settings.
    burst(shop, *SIMPLE, "counterfoil.pay")
    assert performed(shop) == ["a"]
    assert log(shop).count("Cannot perform") < 5


def test_a_queue_that_it_cannot_serve_is_named_and_holds_up_no_other(project, server):
    configure(project, PAY, PAY | {"id": "moved"}, PAY | {"id": "removed"})
    for name in ("moved", "removed", "pay"):
        submit(project, name, name)
    configure(project, PAY, {"id": "moved", "handler": "handlers:gone"})
    burst(project, *SIMPLE, "counterfoil.moved", "counterfoil.removed", "counterfoil.pay")
    assert "defines no 'gone'" in log(project)
    assert "declares no capability 'removed'" in log(project)
    statuses = {action.action_id: action.status for action in project.client().actions()}
    assert statuses == {"moved": "queued", "removed": "queued", "pay": "succeeded"}


def test_a_token_that_failed_for_want_of_the_serializer_does_not_block_the_next(shop, server):
    submit(shop, "a")
    worker = start(shop, "--burst", *SIMPLE, "counterfoil.pay")
    eventually(lambda: has_quit(shop, worker))
    queue = Queue("counterfoil.pay", connection=server.redis, serializer=JSONSerializer)
    assert (FailedJobRegistry(queue=queue).count, queue.count) == (1, 0)
    submit(shop, "b")
    (token,) = queue.jobs
    assert (token.get_status(), server.redis.ttl(token.key)) == ("queued", -1)


def test_rqs_clean_up_after_a_job_spares_a_token_that_was_issued_meanwhile(shop, server):
    shop.write(
        "racer.py",
        f"""
        from rq import SimpleWorker
        from counterfoil import Client

        class Racer(SimpleWorker):
            def handle_job_success(self, **arguments):
                with Client(url="{server.url}") as client:
                    client.submit("pay", action_id="b")
                super().handle_job_success(**arguments)
    """,
    )
    submit(shop, "a")
    queue = Queue("counterfoil.pay", connection=server.redis, serializer=JSONSerializer)
    (token,) = queue.jobs
    burst(shop, "--worker-class", "racer.Racer", "--max-jobs", "1", "counterfoil.pay")
    assert token.id in queue.job_ids
    assert (token.get_status(), server.redis.ttl(token.key)) == ("queued", -1)


def test_our_own_worker_takes_a_copy_as_its_token_and_puts_a_reminder_back(shop, server, caplog):
    submit(shop, "a")
    burst(shop, *SIMPLE, "--max-jobs", "1", "counterfoil.pay")
    queue = Queue("counterfoil.pay", connection=server.redis, serializer=JSONSerializer)
    (reminder,) = queue.ready_job_registry.cleanup()
    assert (queue.count, shop.notes()) == (2, [])
    shop.worker()
    eventually(lambda: server.redis.zcard(queue.ready_job_registry.key))
    reaches(shop.client(), "a", "succeeded")
    eventually(lambda: server.redis.keys("rq:job:*") == [reminder.key.encode()])
    assert "Dropped" not in caplog.text


def test_the_job_uses_the_workers_tls_database_and_documented_user(bare, tmp_path):
    (options, query), port = certificate(tmp_path / "keys"), free_port()
    with LocalServer(tmp_path / "tls", "--tls-port", str(port), *options) as server:
        restrict(server)
        (rules,) = re.findall(r"^\+.*", (ROOT / "docs/rq.md").read_text(), re.MULTILINE)
        ask(server, "ACL", "SETUSER", "counterfoil", *rules.split())
        configure(bare, PAY)
        bare.url = f"rediss://counterfoil:{IN_A_URL}@127.0.0.1:{port}/3?{query}"
        bare.env["COUNTERFOIL_URL"] = "memory://"
        submit(bare, "a")
        burst(bare, "counterfoil.pay")
        assert performed(bare) == ["a"]
        assert denied(server) - {"client|setinfo"} == {"config|get"}  # Both are optional.


def test_the_job_uses_the_workers_socket_and_finds_config_and_dotenv(bare, tmp_path):
    short = bare.exits.enter_context(
        tempfile.TemporaryDirectory()
    )  # A socket's path must be short.
    with LocalServer(tmp_path / "unix", "--unixsocket", f"{short}/s"):
        bare.write(".env", "HANDLER=handlers:pay")
        configure(bare, {"id": "pay", "handler": "${HANDLER}"})
        bare.url, bare.env["COUNTERFOIL_CONFIG"] = f"unix://{short}/s?db=2", str(bare.config)
        submit(bare, "a")
        burst(bare, *SIMPLE, "counterfoil.pay", folder=tmp_path)
    assert performed(bare) == ["a"]


def test_with_a_server_for_the_queue_the_store_must_be_named(project, server, tmp_path):
    with LocalServer(tmp_path / "queue") as queue:
        configure(project, PAY, queue_url=queue.url)
        submit(project, "a")
        burst(project, *SIMPLE, "counterfoil.pay", url=queue.url)
        assert "COUNTERFOIL_URL must name the store" in log(project)
        project.env["COUNTERFOIL_URL"] = server.url
        burst(project, *SIMPLE, "counterfoil.pay", url=queue.url)
        assert performed(project) == ["a"]
        assert not queue.redis.keys("cf:{*")


@pytest.mark.skipif(redis.VERSION < (8, 2, 1), reason="The class is for the redis-py that waits.")
def test_the_documented_worker_class_exits_even_if_the_reply_to_unsubscribe_comes_first(shop):
    manual = (Path(__file__).parents[2] / "docs/rq.md").read_text()
    (documented,) = re.findall(r"```python\n(# prompt_worker.py.*?)```", manual, re.DOTALL)
    shop.write("prompt_worker.py", documented)
    shop.write("slow_settings.py", REPLY_COMES_FIRST)
    submit(shop, "a")
    options = ("--config", "slow_settings", "--worker-class", "prompt_worker.Worker")
    worker = start(shop, "--burst", *JSON, *options, "counterfoil.pay")
    eventually(lambda: "unsubscribing" in log(shop))
    assert (worker.wait(40), performed(shop)) == (0, ["a"])
