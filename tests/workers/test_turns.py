"""A worker's turn on a real server: which actions it starts, and what their executor is given."""

import asyncio
import time

import pytest

from counterfoil.ledger.errors import StoreError
from counterfoil.ledger.formats.units import local_clock
from counterfoil.ledger.queue import Token
from counterfoil.producers.actions import admission, pauses
from counterfoil.projections.queries.actions import get_action
from counterfoil.workers.actions.due_reader import DueReader
from support.tracing import REMOTE


def test_the_executor_gets_the_stored_args_and_a_deadline_from_before_the_commit(scene):
    scene = scene(timeout="100s")
    scene.submit("a: 1", run="ticket")
    before = local_clock()
    scene.turn()
    after = local_clock()
    assert scene.started() == ["a: 1"]
    (task,) = scene.executor.tasks
    context = task.context
    assert (task.args, context.tenant, context.attempt) == ({"order": "a: 1"}, scene.name, 1)
    assert (context.capability, context.run, context.pending_id) == (scene.name, "ticket", None)
    assert before + 100 <= task.start_by == task.deadline <= after + 100


@pytest.mark.parametrize(("key_ttl", "start_within"), [("50s", 50), ("500s", 100)])
def test_a_second_sending_must_start_while_the_receiver_remembers_the_key(
    scene, key_ttl, start_within
):
    scene = scene(effect="idempotent", timeout="100s", key_ttl=key_ttl, retry={"backoff": 0})
    scene.submit("a")
    before = local_clock()
    scene.turn()
    scene.end("unclear", receipt_id="re_1")
    scene.turn()
    scene.started()
    first, second = scene.executor.tasks
    assert first.start_by == first.deadline
    assert before + start_within - 20 <= second.start_by <= local_clock() + start_within
    assert (second.context.run, second.context.pending_id) == (None, "re_1")


def test_of_two_workers_that_find_the_same_action_due_one_performs_it(scene):
    scene = scene()
    scene.submit("a", "b")
    rival = scene.worker("w2", scene.capacity)

    async def both():
        return await asyncio.gather(*(d.take_turn(scene.name) for d in (scene.dispatcher, rival)))

    assert [turn.due for turn in scene.run(both())] == [2, 2]
    assert scene.started() == ["a", "b"]


def test_an_action_that_is_cancelled_in_place_of_its_dispatch_is_not_performed(scene):
    scene = scene(start_within="0.001s")
    scene.submit("a")
    scene.run(asyncio.sleep(0.002))
    scene.turn()
    assert (scene.capacity.busy, scene.started()) == (False, [])
    assert scene.run(get_action(scene.tenant, "a")).status == "cancelled"


def test_nothing_is_performed_if_the_dispatch_cannot_be_committed(scene, monkeypatch):
    async def refuse(_batch):
        raise StoreError("The store is full.")

    scene = scene()
    scene.submit("a")
    monkeypatch.setattr(scene.tenant.log, "commit", refuse)
    with pytest.raises(StoreError, match="full"):
        scene.turn()
    assert (scene.started(), scene.dispatcher.room()) == ([], 10)


@pytest.mark.parametrize(("size", "most_at_once"), [(2, None), (2, 5), (5, 2)])
def test_a_turn_starts_the_oldest_that_it_has_room_for_and_passes_the_token_on(
    scene, size, most_at_once
):
    scene = scene(size=size)
    scene.executor.most_at_once = most_at_once
    scene.submit("a", "b", "c", "d")
    scene.hold_token()
    assert (scene.turn(), scene.started()) == ((3, False), ["a", "b"])
    assert (scene.tokens(), scene.dispatcher.room()) == (1, 0)
    scene.end("happened")
    scene.hold_token()
    assert (scene.turn(), scene.started()) == ((2, True), ["a", "b", "c", "d"])
    assert scene.tokens() == 0
    scene.end("happened")
    assert scene.dispatcher.room() == 2


@pytest.mark.parametrize(("size", "most_at_once"), [(3, None), (9, 3)])
def test_room_is_taken_while_a_dispatch_is_being_committed(scene, size, most_at_once):
    scene, seen = scene(size=size), []

    async def prepare(_attempts):
        seen.append(scene.dispatcher.room())

    scene.executor.most_at_once, scene.executor.prepare = most_at_once, prepare
    for action_id in "ab":
        scene.submit(action_id)
        scene.turn()
    assert (seen, scene.dispatcher.room()) == ([2, 1], 1)


@pytest.mark.parametrize(
    ("share", "most_at_once", "limit"),
    [(0.5, None, 5), (0.5, 3, 3), (0.5, 8, 5), (0.01, None, 1), (1, None, None), (1, 30, 30)],
)
def test_an_executor_with_a_share_takes_only_that_part_of_the_worker(
    scene, share, most_at_once, limit
):
    scene = scene(size=10)
    scene.executor.share, scene.executor.most_at_once = share, most_at_once
    assert scene.dispatcher.own_limit == limit


def test_the_worker_knows_which_action_each_of_its_attempts_is_for(scene):
    scene = scene()
    scene.submit("a")
    scene.turn()
    assert scene.capacity.has_attempt(scene.name, "action:a")


def test_an_attempt_gets_the_span_of_the_caller_that_submitted_it(scene, monkeypatch):
    scene = scene()
    monkeypatch.setattr(admission.tracing, "current", lambda: REMOTE)
    scene.submit("a")
    scene.turn()
    scene.started()
    assert [task.trace for task in scene.executor.tasks] == [REMOTE]


def start_at_once(scene, action_id):
    submit = admission.Submit(scene.validated(action_id), scene.name, scene.ledger.config, "agent")
    return scene.run(scene.dispatcher.submit_and_start(scene.tenant, submit))[1]


@pytest.mark.parametrize(("size", "most_at_once"), [(3, None), (9, 3)])
def test_an_action_that_starts_with_its_admission_takes_one_place_until_it_ends(
    scene, size, most_at_once
):
    scene = scene(size=size)
    scene.executor.most_at_once = most_at_once
    ended = [start_at_once(scene, action_id) for action_id in "ab"]
    assert (scene.started(), scene.dispatcher.room()) == (["a", "b"], 1)
    assert scene.capacity.has_attempt(scene.name, "action:b")
    scene.end("happened")
    told = [(future.result().status, future.result().args) for future in ended]
    assert told == [("succeeded", {"order": "a"}), ("succeeded", {"order": "b"})]
    assert scene.dispatcher.room() == 3


def test_an_action_that_cannot_start_with_its_admission_is_queued(scene):
    scene = scene()
    scene.pause()
    assert (start_at_once(scene, "a"), scene.started(), scene.dispatcher.room()) == (None, [], 10)
    assert scene.run(get_action(scene.tenant, "a")).status == "queued"


def test_a_turn_without_the_token_leaves_it_to_its_holder(scene):
    scene = scene()
    scene.hold_token()
    scene.run(scene.dispatcher.take_turn(scene.name))
    scene.run(scene.ledger.store.tokens.issue(Token(scene.name, scene.name)))
    assert scene.tokens() == 0


def test_a_turn_ends_only_when_its_token_is_retired(scene, monkeypatch):
    scene, retiring = scene(), []

    def slowly(_token):
        retiring.append(asyncio.create_task(asyncio.sleep(0.05)))
        return retiring[0]

    monkeypatch.setattr(scene.ledger.store.tokens, "retire_soon", slowly)
    scene.turn()
    assert retiring[0].done()


def test_a_shared_token_is_booked_for_the_moment_when_a_rate_has_room(scene, monkeypatch):
    scene, booked = scene(rate={"limit": 1, "per": "1000s"}), []
    scene.submit("a", "b")
    scene.turn()
    monkeypatch.setattr(scene.ledger.store.tokens, "issue_soon", lambda *call: booked.append(call))
    scene.run(scene.worker("w2", scene.capacity, own_queue=True).look_again(scene.name))
    ((token, after_us),) = booked
    assert token == Token(scene.name, scene.name) and 900e6 < after_us < 1_100e6


def test_turns_that_begin_together_share_one_read(scene, monkeypatch):
    scene, reader = scene(), DueReader()
    both = [scene.worker("w1", scene.capacity, due_reader=reader) for _ in range(2)]
    reads = reads_of(scene, monkeypatch)

    async def together():
        await asyncio.gather(*(dispatcher.take_turn(scene.name) for dispatcher in both))

    scene.run(together())
    assert len(reads) == 1


def test_a_retired_token_is_issued_again_only_if_an_action_is_due(scene):
    scene = scene()
    scene.hold_token()
    scene.turn()
    scene.run(scene.dispatcher.look_again(scene.name))
    assert scene.tokens() == 0
    scene.hold_token()
    scene.turn()
    scene.submit("a")
    scene.run(scene.dispatcher.look_again(scene.name))
    assert scene.tokens() == 1


def reads_of(scene, monkeypatch, delay=0):
    reads, read = [], scene.tenant.log.read

    async def counted(*arguments):
        reads.append(arguments)
        snapshot = await read(*arguments)
        await asyncio.sleep(delay)
        return snapshot

    monkeypatch.setattr(scene.tenant.log, "read", counted)
    monkeypatch.setattr("counterfoil.projections.engine.writer._GUESS_SECONDS", 60)
    return reads


@pytest.mark.parametrize(("count", "expected"), [(1, 1), (16, 1), (17, 2)])
def test_a_short_turn_reads_the_store_once(scene, monkeypatch, count, expected):
    scene, ids = scene(size=20), [f"an id/{number}" for number in range(count)]
    scene.submit(*ids)
    reads = reads_of(scene, monkeypatch)
    scene.turn()
    assert (scene.started(), len(reads)) == (ids, expected)
    assert [task.args for task in scene.executor.tasks] == [{"order": id_} for id_ in ids]


def test_a_pause_that_comes_after_the_turns_read_still_holds_the_action(scene):
    scene = scene()
    scene.submit("a")

    async def prepare(_attempts):
        await pauses.pause(scene.tenant, pauses.scope_of(None, None), None, None)

    scene.executor.prepare = prepare
    scene.turn()
    assert scene.started() == []


def test_a_slow_reply_does_not_put_off_the_deadline_that_the_worker_keeps(scene, monkeypatch):
    scene = scene(timeout="100s")
    scene.submit("a")
    reads_of(scene, monkeypatch, delay=0.2)
    scene.turn()
    scene.started()
    (task,) = scene.executor.tasks
    stored = task.action.dispatched_us / 1e6 + 100 - time.time()
    assert task.seconds_left() <= stored + 0.05


def test_a_turn_does_not_try_what_is_not_due(scene):
    scene = scene(retry={"backoff": "1h"})
    scene.submit("a")
    scene.turn()
    scene.end("retry")
    assert scene.turn().due == 0


def test_a_turn_tries_no_more_than_the_concurrency_leaves_room_for(scene):
    scene = scene(concurrency=2)
    scene.submit("a")
    scene.turn()
    scene.submit("b", "c", "d")
    assert [scene.turn().due, scene.turn().due] == [1, 0]


@pytest.mark.parametrize(
    ("failures", "cooldown", "tried"), [(2, "1h", 3), (1, "1h", 0), (1, "0.001s", 1)]
)
def test_a_turn_tries_what_the_circuit_would_let_through(scene, failures, cooldown, tried):
    scene = scene(circuit={"failures": failures, "cooldown": cooldown})
    scene.submit("a")
    scene.turn()
    scene.end("unclear")
    scene.submit("b", "c", "d")
    scene.run(asyncio.sleep(0.002))
    assert scene.turn().due == tried


def test_the_backoffs_of_a_turn_are_spread_by_a_quarter_either_way(scene):
    scene = scene(size=60)
    scene.submit(*map(str, range(60)))
    scene.turn()
    scene.started()
    backoffs = [task.action.backoff_us for task in scene.executor.tasks]
    assert 750_000 <= min(backoffs) < 1_000_000 < max(backoffs) <= 1_250_000
