"""What someone with no key can hold of a server: its memory, its connections and its time."""

import asyncio
import gc
import http.client
import json
import select
import socket
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from counterfoil.ops.http.limits import MIB, Limits, WaitingRoom
from support import eventually
from support.api import Api, problem, server_events
from support.signing import SECRET, signed

HOOK = "POST /v1/webhooks/github"
HEALTH = b"GET /healthz HTTP/1.1\r\n\r\n"


def connect(api, data=b""):
    link = api.exits.enter_context(socket.create_connection(("127.0.0.1", api.port), 30))
    link.sendall(data)
    return link


def upload(api, size, request_line=HOOK):
    """Sends all of a body but its last byte."""
    link = api.begin(request_line, f"Content-Length: {size + 1}")
    link.sendall(b" " * size)
    return link


def answer(link):
    response = http.client.HTTPResponse(link)
    response.begin()
    response.json = json.loads(response.read())
    return response


def until_closed(link):
    received = b""
    with suppress(ConnectionResetError):
        while more := link.recv(2**16):
            received += more
    return received


def is_readable(link, seconds=0):
    return bool(select.select([link], [], [], seconds)[0])


def ordinary_delivery(api, size=100):
    return api.deliver("github", "github", {"action": "opened", "text": "x" * size})


def holds_nothing(api):
    return eventually(lambda: api.server.room.unverified_bytes == 0)


def now(api):
    """On the clock of the server's deadlines."""

    async def read():
        return asyncio.get_running_loop().time()

    return api.run(read())


def skip_to(api, moment):
    async def drop():
        api.server.room.drop_overdue(moment)

    api.run(drop())


class Sender:
    def __init__(self, room, size):
        self.room, self.arriving_bytes, self.dropped = room, size, None
        room.unverified_bytes += size
        room.begin_wait(self, 0)

    def drop(self, reason):
        self.room.unverified_bytes -= self.arriving_bytes
        self.arriving_bytes, self.dropped = 0, reason


def test_those_who_have_waited_longest_give_way_until_there_is_room():
    room = WaitingRoom(Limits(unverified_bytes=100))
    idle, first, second, third, new = (Sender(room, size) for size in (0, 10, 50, 30, 5))
    assert room.make_room(new, 20)
    assert [sender.dropped for sender in (first, second)] == ["memory", "memory"]
    assert [sender.dropped for sender in (idle, third, new)] == [None] * 3
    assert not room.make_room(third, 70) and new.dropped is None


def test_large_requests_that_wait_to_be_read_leave_room_for_an_ordinary_one():
    room = WaitingRoom(Limits(unverified_bytes=100, ordinary_bytes=10))
    room.unverified_bytes = 70
    assert not room.make_room(Sender(room, 0), 11)
    assert room.make_room(Sender(room, 0), 10)


@pytest.mark.parametrize(
    ("request_line", "count", "size"),
    [(HOOK, 8, 1_500_000), (HOOK, 150, 30_000), ("POST /sign-in", 200, 8_000)],
)
def test_stalled_uploads_stay_within_the_bound_and_an_ordinary_delivery_gets_in(
    shop, request_line, count, size
):
    api = Api(shop, Limits(unverified_bytes=4 * MIB))
    links = [upload(api, size, request_line) for _ in range(count)]
    refusal = answer(links[0])
    assert (refusal.status, refusal.json["code"]) == (503, "busy")
    assert refusal.headers["Retry-After"] == "1"
    assert ordinary_delivery(api, 500_000).status_code == 200
    assert 0 < sum(size for link in links if not is_readable(link)) <= 4 * MIB
    for link in links:
        link.close()
    assert holds_nothing(api)


def test_a_long_query_counts_for_what_it_takes_once_it_is_parsed(shop):
    api = Api(shop, Limits(unverified_bytes=4 * MIB))
    links = [upload(api, 1, "POST /sign-in?" + "a=b&" * 5_000) for _ in range(10)]
    assert answer(links[0]).status == 503


def test_a_chunked_upload_that_finds_no_room_is_told_so_though_it_goes_on_sending(shop):
    api = Api(shop, Limits(unverified_bytes=4 * MIB))
    link = api.begin(HOOK, "Transfer-Encoding: chunked")
    link.sendall((b"100000\r\n" + b" " * MIB + b"\r\n") * 20)
    assert "Send it again" in answer(link).json["detail"]
    metrics = api.anonymous.get("/metrics").text
    assert 'counterfoil_http_dropped_requests_total{reason="memory"} 1.0' in metrics
    assert 'requests_total{route="/v1/webhooks/{source}",status="503"} 1.0' in metrics


def test_a_whole_request_counts_until_it_is_answered_even_if_its_sender_has_left(shop, server):
    api = Api(shop, Limits(unverified_bytes=100_000))
    server.redis.set("cf:{default}:pause", 1)  # As a long rebuild does.
    body = json.dumps({"text": "x" * 50_000}).encode()
    headers = [f"{name}: {value}" for name, value in signed("github", SECRET, body).items()]
    with api.begin(HOOK, f"Content-Length: {len(body)}", *headers) as link:
        link.sendall(body)
        room = api.server.room
        eventually(lambda: room.unverified_bytes > len(body) and not room.deadlines)
        api.run(asyncio.sleep(0))  # The route takes the last of the body.
    eventually(lambda: not api.server.server_state.connections)
    assert "too many requests in hand" in problem(ordinary_delivery(api, 50_000), 503)
    server.redis.delete("cf:{default}:pause")
    assert holds_nothing(api) and ordinary_delivery(api, 50_000).status_code == 200


def test_the_sign_in_form_is_too_small_to_keep_the_server_busy(api):
    response = api.anonymous.post("/sign-in", content=b"key=" + b"%41" * 5_000)
    assert response.status_code == 413 and "limit of 8 KiB" in response.text


@pytest.mark.parametrize("size", [200_000, 1_000_000])
def test_a_refused_body_is_freed_at_once_without_the_garbage_collector(shop, size):
    api, body = Api(shop), b"a=%" + b"a" * size
    wrong = ("X-Hub-Signature-256: sha256=00", "X-Twilio-Signature: AA==")

    def refuse_each():
        for route in ("v1/webhooks/github", "v1/webhooks/twilio", "v1/webhooks/other"):
            with api.begin(f"POST /{route}", f"Content-Length: {len(body)}", *wrong) as link:
                link.sendall(body)
                assert link.recv(10) == b"HTTP/1.1 4"
            upload(api, size, f"POST /{route}").close()
        eventually(lambda: not api.server.server_state.connections and holds_nothing(api))

    refuse_each()  # The first requests fill caches.
    api.exits.callback(gc.enable)
    api.exits.callback(tracemalloc.stop)
    gc.disable()
    tracemalloc.start()
    refuse_each()
    eventually(lambda: all(t.size < size / 2 for t in tracemalloc.take_snapshot().traces), 5)


def test_half_a_request_times_out_however_steadily_it_trickles(shop):
    api = Api(shop, Limits(header_seconds=100, body_seconds=1_000))
    start, room = f"{HOOK} HTTP/1.1\r\n".encode(), api.server.room
    for beginning, drop, seconds in (
        (start + b"X-Slow: ", b"a", 100),
        (start + b"Content-Length: 999999\r\n\r\n", b" ", 1_000),
        (start + b"Transfer-Encoding: chunked\r\n\r\n", b"1\r\n \r\n", 1_000),
        (b"POST /sign-in HTTP/1.1\r\nContent-Length: 999\r\n\r\n", b"a", 1_000),
    ):
        link = connect(api, beginning)
        eventually(lambda: room.unverified_bytes)
        began, held = now(api), room.unverified_bytes
        skip_to(api, began + seconds / 2)
        link.sendall(drop)
        eventually(lambda held=held: room.unverified_bytes > held)
        skip_to(api, began + seconds)
        refusal = answer(link)
        assert (refusal.status, refusal.json["code"]) == (408, "too_slow")
        assert holds_nothing(api)
    eventually(lambda: not api.server.server_state.connections)


def test_a_new_connection_that_sends_nothing_is_closed(shop):
    assert until_closed(connect(Api(shop, Limits(header_seconds=0.1)))) == b""


def test_a_connection_that_has_had_its_answer_is_closed_without_another(api):
    idle, blank_lines = connect(api, HEALTH), connect(api, HEALTH + b"\r\n")
    never_read = upload(api, 500_000, "POST /v1/actions")
    links = (idle, blank_lines, never_read)
    assert [answer(link).status for link in links] == [200, 200, 401]
    skip_to(api, now(api) + 50)
    assert until_closed(never_read) == b"" and not is_readable(idle)
    skip_to(api, now(api) + 75)
    assert until_closed(idle) == until_closed(blank_lines) == b""
    assert holds_nothing(api)


def test_a_connection_goes_on_after_a_body_that_no_route_read(shop):
    api = Api(shop, Limits(unverified_bytes=2 * MIB))
    link = upload(api, 5 * MIB, "POST /v1/actions")
    assert answer(link).status == 401
    link.sendall(b" " + HEALTH)
    assert answer(link).status == 200 and holds_nothing(api)


def test_the_oldest_waiting_connections_make_way_for_a_new_one(shop):
    api = Api(shop, Limits(waiting_connections=5))
    links = [upload(api, 1) for _ in range(20)]
    eventually(lambda: sum(map(is_readable, links)) == 15)
    assert ordinary_delivery(api).status_code == 200
    statuses = [until_closed(link)[9:12] for link in links if is_readable(link)]
    assert len(statuses) == 16 and set(statuses) <= {b"503", b""}


def test_headers_past_their_limit_are_refused_before_they_end(api):
    start, chunked = f"{HOOK} HTTP/1.1\r\n".encode(), b"Transfer-Encoding: chunked\r\n\r\n"
    for request in (
        b"GET /" + b"a" * 70_000,
        start + b"X-Long: " + b"a" * 70_000,
        start + b"X-Long: " + b"a" * 70_000 + b"\r\n\r\n",
        start + b"a: b\r\n" * 200,
        start + b"a: b\r\n" * 200 + b"\r\n",
        start + chunked + b"0\r\nTrailer: " + b"a" * 400_000,
        start + chunked + b"0\r\n" + b"a: b\r\n" * 200 + b"\r\n",
    ):
        assert "64 KiB" in answer(connect(api, request)).json["detail"]
    head = b"GET /healthz HTTP/1.1\r\nContent-Length: 9000\r\nX-Long: " + b"a" * 60_000
    assert answer(connect(api, head + b"\r\n\r\n" + b" " * 9_000)).status == 200
    assert holds_nothing(api)


def test_what_is_not_http_gets_a_problem_and_no_line_in_the_log(api, caplog):
    assert "TLS" in answer(connect(api, b"\x16\x03\x01 hello")).json["detail"]
    upgrade = api.begin("GET /healthz", "Connection: Upgrade", "Upgrade: h2c")
    assert answer(upgrade).status == 200
    assert not [record for record in caplog.records if record.name.startswith("uvicorn")]


def test_pipelined_requests_are_answered_in_order_up_to_a_limit(api):
    last = b"GET /nowhere HTTP/1.1\r\nConnection: close\r\n\r\n"
    answers = until_closed(connect(api, HEALTH * 2 + last)).split(b"HTTP/1.1 ")[1:]
    assert [text[:3] for text in answers] == [b"200", b"200", b"404"]
    assert until_closed(connect(api, HEALTH * 100)).count(b"HTTP/1.1 200") == 32
    connect(api, HEALTH * 20).close()
    assert holds_nothing(api)


def test_a_sender_that_reads_no_answers_is_not_given_more_and_is_closed(api):
    link = api.exits.enter_context(socket.socket())
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    api.listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
    link.connect(("127.0.0.1", api.port))
    link.sendall(b"GET /openapi.json HTTP/1.1\r\n\r\n" * 30)
    state = api.server.server_state
    eventually(lambda: is_readable(link) and holds_nothing(api) and not state.tasks)
    assert sum(each.transport.get_write_buffer_size() for each in state.connections) < 200_000
    eventually(lambda: skip_to(api, now(api) + 75) or not state.connections)


def test_a_signed_in_callers_wait_and_stream_outlast_every_limit(shop):
    api = Api(shop, Limits(unverified_bytes=MIB, waiting_connections=3))
    agent, approver = api.caller(), api.caller("approver")
    request = {"capability": "payout", "action_id": "a", "args": {"text": "x" * 600_000}}
    with ThreadPoolExecutor() as pool, agent.stream("GET", "/v1/events?follow=true") as stream:
        events = server_events(stream)
        waiting = pool.submit(api.using(agent.key).post, "/v1/actions?wait=60", json=request)
        next(event for event in events if event["data"]["subject"] == "action:a")
        assert holds_nothing(api)
        links = [upload(api, 1) for _ in range(6)]
        eventually(lambda: sum(map(is_readable, links)) == 3)
        skip_to(api, now(api) + 3_600)
        assert approver.post("/v1/actions/a/deny").status_code == 200
        assert waiting.result().json()["status"] == "cancelled"
        assert next(events)["data"]["subject"] == "action:a"


def test_a_server_raises_a_low_limit_on_open_files_and_keeps_half_for_its_work():
    script = """if True:
        import resource
        from counterfoil.ops.http.limits import Limits, allow_more_open_files
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 600))
        allow_more_open_files()
        print(Limits().waiting_connections)"""
    assert subprocess.check_output([sys.executable, "-P", "-c", script]) == b"300\n"
