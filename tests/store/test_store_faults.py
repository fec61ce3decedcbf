"""Acknowledged means stored, whatever happens to the store and the queue."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from counterfoil.ledger import LogDamaged, StoreError, StoreUnavailable
from counterfoil.ops.bench.local_server import LocalServer, free_port
from support import eventually
from support.project import reaches, story
from support.receiver import Reply


def refunds(orders):
    return [{"action_id": f"r{n}", "capability": "refund", "args": {"order": n}} for n in orders]


@pytest.fixture
def shop(project, receiver):
    project.configure({"id": "refund", "http": {"url": receiver.url, "receipt": "id"}})
    return project


def test_workers_ride_out_a_restart_and_record_the_results_that_they_held(shop, receiver, server):
    receiver.default = Reply(hold=True)
    worker, client = shop.worker_process(), shop.client()
    client.submit_many(refunds(range(20)))
    eventually(lambda: len(receiver.seen) == 20)
    server.kill()
    receiver.release()
    with pytest.raises(StoreUnavailable, match="Nothing was acknowledged"):
        client.submit_many(refunds([20]))
    server.start()
    client.submit_many(refunds(range(20, 30)))
    ended = client.wait_many(f"r{n}" for n in range(30))
    assert {(action.status, action.attempts) for action in ended} == {("succeeded", 1)}
    assert (receiver.effects(), worker.poll()) == (dict.fromkeys(range(30), 1), None)


def test_work_goes_on_when_everything_but_the_record_is_deleted(shop, receiver, server):
    client = shop.client("acme")
    client.submit_many(refunds(range(100)))
    client.close()
    server.redis.delete(*(k for k in server.redis.keys("*") if not k.startswith(b"cf:{acme}:log")))
    shop.worker()
    eventually(lambda: len(receiver.seen) == 100)
    assert all(action.replayed for action in shop.client("acme").submit_many(refunds(range(100))))
    assert receiver.effects() == dict.fromkeys(range(100), 1)


def test_a_token_taken_by_a_worker_that_died_is_replaced(shop, receiver, server):
    client = shop.client()
    client.submit_many(refunds([1]))
    assert server.redis.blpop("rq:queue:counterfoil.refund", 4)
    server.redis.rpush("rq:queue:counterfoil.refund", "no-such-job", "junk")
    server.redis.hset("rq:job:junk", "data", b"\x80\x04not a token")
    shop.worker()
    assert client.wait("r1").status == "succeeded"


@pytest.mark.parametrize("lost", ["state", "index"])
def test_lost_state_never_reads_as_never_seen(shop, receiver, server, lost):
    shop.worker()
    client = shop.client()
    client.submit_many(refunds([1]))
    done = client.wait("r1")
    server.redis.delete(f"cf:{{default}}:{lost}")
    assert client.submit_many(refunds([1]))[0].replayed
    assert (list(client.actions()), receiver.effects()) == ([done], {1: 1})


def test_a_lost_log_stops_all_writing(shop, server):
    client = shop.client()
    client.submit_many(refunds([1, 2]))
    server.redis.delete("cf:{default}:log")
    with pytest.raises(LogDamaged, match="lost events 1 to 3"):
        client.submit_many(refunds([1]))
    assert shop.cli("rebuild").code == 1


def test_a_key_of_the_wrong_type_fails_a_commit_before_its_first_write(shop, server):
    server.redis.set("cf:{default}:log:bodies", "text")
    with pytest.raises(StoreError, match="WRONGTYPE"):
        shop.client().submit_many(refunds([1]))
    assert not server.redis.exists("cf:{default}:log")


def test_a_full_store_acknowledges_nothing_and_starts_no_effect(shop, receiver, server):
    client = shop.client()
    client.submit_many(refunds([1]))
    shop.worker_process()
    client.wait("r1")
    server.redis.config_set("maxmemory", 1)
    result = shop.cli("execute", shop.lines(refunds(range(2, 500))), "--json")
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert "is full" in result.err
    assert [action.action_id for action in client.actions()] == ["r1"]
    server.redis.config_set("maxmemory", 0)
    client.submit_many(refunds([2]))
    assert (client.wait("r2").status, receiver.effects()) == ("succeeded", {1: 1, 2: 1})


def test_a_store_that_is_down_gives_one_error_without_the_password(shop):
    url = f"redis://:hunter2@127.0.0.1:{free_port()}"
    result = shop.cli("submit", shop.lines(refunds([1])), "--url", url)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert "unavailable" in result.err and "hunter2" not in result.err
    assert "not a store URL" in shop.cli("get", "actions", "--url", "localhost:6379").err


def test_an_evicting_store_is_refused_by_name(shop, server):
    server.redis.config_set("maxmemory-policy", "allkeys-lru")
    result = shop.cli("submit", shop.lines(refunds([1])))
    assert (result.code, server.redis.keys()) == (2, [])
    assert "maxmemory-policy allkeys-lru" in result.err
    assert shop.cli("doctor").code == 1


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (("--appendfsync", "everysec"), "appendfsync everysec"),
        (("--appendonly", "no"), "appendonly no"),
        (("--rename-command", "CONFIG", ""), "could not check appendfsync"),
    ],
)
def test_weak_or_hidden_durability_warns_until_the_config_accepts_it(
    bare, tmp_path, options, warning
):
    with LocalServer(tmp_path / "weak", *options) as weak:
        bare.configure()
        assert warning in bare.cli("get", "actions", "--url", weak.url).err
        bare.configure(store={"durability": "relaxed"})
        assert bare.cli("get", "actions", "--url", weak.url).err == ""


def test_the_store_is_reached_over_tls(bare, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ("-keyout", key, "-out", certificate)
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    tls = f"--tls-port {port} --tls-auth-clients no --tls-cert-file {certificate}"
    with LocalServer(tmp_path / "tls", *tls.split(), "--tls-key-file", str(key)):
        bare.cli("init")
        url = f"rediss://127.0.0.1:{port}"
        assert bare.cli("execute", "actions.jsonl", "--url", url).code == 2  # Not trusted.
        trusted = f"{url}?ssl_ca_certs={certificate}"
        assert bare.cli("execute", "actions.jsonl", "--url", trusted).code == 0


def test_the_queue_can_live_on_a_server_of_its_own(project, receiver, server, tmp_path):
    with LocalServer(tmp_path / "queue") as queue:
        capability = {"id": "refund", "http": {"url": receiver.url}}
        project.configure(capability, store={"queue_url": queue.url})
        assert project.cli("execute", project.lines(refunds([1]))).code == 0
        assert queue.redis.keys("rq:*") and not server.redis.keys("rq:*")


def test_sigterm_drains_what_is_in_hand_and_takes_nothing_new(shop, receiver):
    receiver.default = Reply(hold=True)
    client = shop.client()
    client.submit_many(refunds([1, 2]))
    worker = shop.worker_process("--concurrency", 1, stderr=subprocess.PIPE)
    eventually(lambda: receiver.seen)
    worker.send_signal(signal.SIGTERM)
    eventually(lambda: "finishing" in worker.stderr.readline())
    receiver.release()
    assert worker.wait() == 0
    assert [action.status for action in client.actions()] == ["succeeded", "queued"]


def test_a_worker_that_cannot_drain_in_time_exits_and_leaves_unknown(project):
    project.handlers("def stuck(args): note('in'); until('never')")
    project.configure(
        {"id": "refund", "handler": "handlers:stuck"}, workers={"drain": 0, "lease": 2}
    )
    worker, client = project.worker_process(), project.client()
    client.submit_many(refunds([1]))
    eventually(project.notes)
    worker.terminate()
    assert worker.wait() == 0
    project.worker()
    reaches(client, "r1", "unknown")
    assert story(client, "r1") == ["admitted", "dispatched", "unknown"]


def test_rq_info_shows_the_true_queues_and_workers(project, receiver, server):
    project.configure(*({"id": name, "http": {"url": receiver.url}} for name in ("refund", "old")))
    project.client().submit("old", action_id="stranded")
    project.configure({"id": "refund", "http": {"url": receiver.url}})
    project.worker_process()

    def info():
        command = [Path(sys.executable).with_name("rq"), "info", "--raw", "--url", server.url]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return "worker w-" in text and text

    assert "queue counterfoil.old 1," in (text := eventually(info))
    assert "idle counterfoil.refund" in text
    doctor = project.cli("doctor")
    assert doctor.code == 1 and "'old' are stranded" in doctor.out
