"""`ledger/store/lua/commit.lua` on a real server, given batches that are written out here."""

import asyncio
import json
import uuid

import pytest

from counterfoil.ledger.errors import LogDamaged, StoreError
from counterfoil.ledger.store.connection import Connection
from counterfoil.ledger.store.log import (
    PROJECTION_FORMAT,
    Log,
    Paused,
    ProjectionsBehind,
    parse_count,
    split_count,
)
from counterfoil.ops.bench.local_server import LocalServer

BASE = 10**12  # A counter is stored in two parts, which meet at this number.
HUGE = 2**62 + 1  # No Lua number holds this exactly.


def event(subject, type_="action.admitted", data="{}", body="", number=0):
    """`number` counts from 1 among the batch's bodies."""
    return ("1", type_, subject, "agent", data, body and body + "-digest", body, number)


def change(*events, read=None, guards=(), state="new", counts=None, removed=(), added=(), needs=1):
    """One command. An event can be given as its subject alone."""
    events = [event(item) if isinstance(item, str) else item for item in events]
    return (
        [part for pair in (read or {}).items() for part in pair],
        guards,
        events,
        [part for subject in dict.fromkeys(e[2] for e in events) for part in (subject, state)],
        [part for name, delta in (counts or {}).items() for part in (name, *split_count(delta))],
        removed,
        added,
        needs,
    )


def at_most(bound, *counters, answer=True):
    return (counters, *split_count(bound), answer)


class Tenant:
    def __init__(self, run, connection, redis):
        self.run, self.redis = run, redis
        self.log = Log(connection, uuid.uuid4().hex)
        self.keys = self.log.keys

    def send(self, batch):
        return self.run(self.log.commit(batch))

    def commit(self, *changes, bodies=()):
        """Which of the commands landed."""
        return self.send(self.log.batch(changes, bodies)).changes

    def entries(self):
        return self.run(self.log.entries(0, 10_000))

    def field(self, name):
        return self.redis.hget(self.keys.state, name)

    def index(self):
        return self.redis.zrange(self.keys.index, 0, -1)

    def everything(self):
        return {key: self.redis.dump(key) for key in self.redis.keys(f"{self.keys.prefix}*")}

    def refuses(self, error, *changes, match=None, bodies=()):
        before = self.everything()
        with pytest.raises(error, match=match):
            self.commit(*changes, bodies=bodies)
        assert self.everything() == before


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("redis")
    with LocalServer(folder, "--appendonly", "no") as server, asyncio.Runner() as runner:
        connection = Connection(server.url)
        yield runner.run, connection, server.redis
        runner.run(connection.close())


@pytest.fixture
def tenant(store):
    return Tenant(*store)


def test_events_are_numbered_without_gaps_and_each_names_the_one_before_it(tenant):
    assert tenant.send(tenant.log.batch([change("a", "b", "a")], [])).first_seq == 1
    assert tenant.send(tenant.log.batch([change("b"), change("a")], [])).first_seq == 4
    chain = [(entry.seq, entry.fact.subject, entry.prev) for entry in tenant.entries()]
    assert chain == [(1, "a", 0), (2, "b", 0), (3, "a", 1), (4, "b", 2), (5, "a", 3)]
    assert (tenant.field("a"), tenant.field("b")) == (b"5 new", b"4 new")


def test_an_event_is_stored_as_it_was_sent_with_its_own_body(tenant):
    first = event("a", data=f'{{"n":{HUGE}}}', body="one", number=1)
    tenant.commit(change(first, "a", event("b", body="two", number=2)), bodies=[b"1st", b"2nd"])
    fact = tenant.entries()[0].fact
    assert fact == ("action.admitted", "a", "agent", {"n": HUGE}, "one-digest")
    assert tenant.redis.hgetall(tenant.keys.bodies) == {b"one": b"1st", b"two": b"2nd"}


def test_the_time_of_an_event_is_the_servers_and_never_goes_back(tenant):
    seconds, _ = tenant.redis.time()
    tenant.commit(change("a"))
    assert tenant.entries()[0].at_us >= seconds * 10**6
    ((_, fields),) = tenant.redis.xrange(tenant.keys.log)
    ahead_us = (seconds + 10**6) * 10**6
    tenant.redis.delete(tenant.keys.log)
    tenant.redis.xadd(tenant.keys.log, fields | {b"at": ahead_us}, id="1-0")
    tenant.commit(change("a"))
    assert tenant.entries()[1].at_us == ahead_us


@pytest.mark.parametrize(("read", "lands"), [(0, False), (11, False), (12, True), (13, False)])
def test_a_command_lands_only_on_the_version_that_it_read(tenant, read, lands):
    tenant.commit(change(*["a"] * 12))
    assert tenant.commit(change("a", read={"a": read})) == [lands]


def test_every_read_is_checked_whether_or_not_its_subject_is_written(tenant):
    tenant.commit(change("c"))
    assert tenant.commit(change("a", read={"a": 0, "b": 0, "c": 0})) == [False]
    assert tenant.commit(change("a", read={"a": 0, "c": 0, "b": 0})) == [False]
    assert tenant.commit(change("a", read={"a": 0, "b": 0, "c": 1})) == [True]


def test_of_two_commands_in_a_batch_that_read_one_version_only_the_first_lands(tenant):
    assert tenant.commit(change("a", read={"a": 0}), change("a", read={"a": 0})) == [True, False]


def test_a_command_that_was_decided_on_an_earlier_one_in_its_batch_shares_its_fate(tenant):
    tenant.commit(change("a"))
    stale, follower = change("a", read={"a": 0}), change("a", read={"a": -1})
    assert tenant.commit(stale, follower) == [False, False]
    assert tenant.commit(stale, change("a", read={"a": 1}), follower) == [False, True, False]
    second = change("a", read={"a": -2})
    assert tenant.commit(change("a", read={"a": 2}), follower, second) == [True] * 3


def test_a_stale_command_leaves_no_trace_and_its_neighbours_land(tenant):
    tenant.commit(change("a", added=["kept"]))
    written = event("a", body="key", number=1)
    stale = change(
        written, read={"a": 0}, state="stale", counts={"+n": 1}, removed=["kept"], added=["stale"]
    )
    assert tenant.commit(change("b"), stale, change("c"), bodies=[b"x"]) == [True, False, True]
    assert [entry.fact.subject for entry in tenant.entries()] == ["a", "b", "c"]
    assert (tenant.field("a"), tenant.field("+n")) == (b"1 new", None)
    assert (tenant.index(), tenant.redis.hlen(tenant.keys.bodies)) == ([b"#", b"kept"], 0)


def test_a_batch_in_which_nothing_lands_writes_nothing(tenant):
    assert tenant.commit(change("a", read={"a": 7})) == [False]
    assert tenant.everything() == {}


@pytest.mark.parametrize("total", [0, 5, BASE - 1, BASE, BASE + 5, 3 * BASE, HUGE])
def test_a_guard_holds_only_while_its_answer_is_the_same_to_the_last_digit(tenant, total):
    tenant.commit(change("a", counts={"+held": total // 2, "+spent": total - total // 2}))
    for bound in (total - BASE, total - 1, total, total + 1, total + BASE - 1, total - BASE + 1):
        guards = [at_most(bound, "+held", "+spent", answer=answer) for answer in (True, False)]
        landed = tenant.commit(*(change("a", guards=[guard]) for guard in guards))
        assert landed == [total <= bound, total > bound], bound


def test_every_guard_of_a_command_must_hold(tenant):
    holds, broken = at_most(0, "+n"), at_most(-1, "+n")
    orders = ([holds, broken], [broken, holds], [holds, holds])
    assert tenant.commit(*(change("a", guards=order) for order in orders)) == [False, False, True]


def test_a_guard_sees_what_earlier_commands_of_its_batch_have_added(tenant):
    take_ten = change("a", guards=[at_most(25 - 10, "+held")], counts={"+held": 10})
    assert tenant.commit(take_ten, take_ten, take_ten) == [True, True, False]
    assert parse_count(tenant.field("+held")) == 20


def test_counters_stay_exact_through_carries_and_subtraction(tenant):
    total = 0
    for delta in (BASE - 1, 1, -1, HUGE, -HUGE, -BASE, 1):
        tenant.commit(change("a", counts={"+other": 1, "+n": delta}))
        total += delta
        assert tenant.field("+n") == b"%d %d" % split_count(total)


def test_the_last_word_in_a_batch_decides_whether_a_member_is_in_the_index(tenant):
    tenant.commit(change("a", added=["old", "back"]))
    tenant.commit(
        change("a", removed=["old", "back"], added=["brief", "new"]),
        change("a", removed=["brief"], added=["back"]),
    )
    assert tenant.index() == [b"#", b"back", b"new"]
    assert {score for _, score in tenant.redis.zscan_iter(tenant.keys.index)} == {0}


def test_a_batch_larger_than_lua_can_pass_to_one_call_lands_whole(tenant):
    names = [f"s{number}" for number in range(4_100)]
    events = [event(name, body=name, number=1) for name in names]
    tenant.commit(change(*events, added=names), bodies=[b"x"])
    assert tenant.redis.hlen(tenant.keys.bodies) == len(tenant.index()) - 1 == len(names)
    assert all(tenant.redis.hmget(tenant.keys.state, names))


def test_a_batch_that_is_sent_again_gets_its_first_answer_and_is_not_repeated(tenant):
    tenant.commit(change("b"))
    batch = tenant.log.batch([change("a", "c", counts={"+n": 1}), change("b", read={"b": 0})], [])
    assert tenant.send(batch) == ([True, False], 2)
    before = tenant.everything()
    assert tenant.send(batch) == ([True, False], 2)
    assert tenant.everything() == before


def test_a_batch_that_has_landed_says_so_even_while_writers_are_paused(tenant):
    batch = tenant.log.batch([change("a")], [])
    tenant.send(batch)
    tenant.redis.set(tenant.keys.pause, 1)
    assert tenant.send(batch).changes == [True]
    tenant.refuses(Paused, change("a"))


def test_a_batch_that_arrives_after_a_later_one_of_its_writer_is_not_committed(tenant):
    delayed = tenant.log.batch([change("a")], [])
    tenant.commit(change("b"))
    with pytest.raises(StoreError):
        tenant.send(delayed)
    assert tenant.field("a") is None


def test_a_writers_last_answer_is_kept_for_a_day(tenant):
    tenant.commit(change("a"))
    (key,) = tenant.redis.keys(tenant.keys.last_commit("*"))
    assert 86_000 < tenant.redis.ttl(key) <= 86_400


@pytest.mark.parametrize("lost", ["state", "index"])
def test_nothing_is_committed_on_projections_that_were_lost(tenant, lost):
    tenant.commit(change("a", added=["member"]))
    tenant.redis.delete(getattr(tenant.keys, lost))
    tenant.refuses(ProjectionsBehind, change("a", read={"a": 0}))


def test_nothing_is_committed_on_a_log_that_was_cut_short(tenant):
    tenant.commit(change("a", "a"))
    tenant.redis.xdel(tenant.keys.log, "2-0")
    tenant.refuses(LogDamaged, change("b"))


def test_nothing_is_committed_on_what_a_newer_release_has_written(tenant):
    tenant.commit(change("a"))
    tenant.redis.hset(tenant.keys.state, "#format", PROJECTION_FORMAT + 1)
    tenant.refuses(StoreError, change("b"), match="newer release")


def test_the_format_rises_only_when_a_command_that_needs_it_lands_and_never_falls(tenant):
    tenant.commit(change("a"), change("a", read={"a": 0}, needs=2))
    assert tenant.field("#format") == b"1"
    tenant.commit(change("a", needs=2), change("a"))
    tenant.commit(change("a"))
    assert tenant.field("#format") == b"2"


@pytest.mark.parametrize("key", ["bodies", "index"])
def test_a_key_of_the_wrong_type_stops_a_commit_before_its_first_write(tenant, key):
    tenant.redis.set(getattr(tenant.keys, key), "text")
    tenant.refuses(StoreError, change(event("a", body="key", number=1)), bodies=[b"x"])


class TestErasure:
    KEYS = (b"1" * 16, b"2" * 16, b"3" * 16)

    @pytest.fixture(autouse=True)
    def _three_bodies(self, tenant):
        events = [event("a", body=key.decode(), number=n) for n, key in enumerate(self.KEYS, 1)]
        tenant.commit(change(*events), bodies=[b"plain", b"afile-1", b"plain"])

    def erasure(self, *seqs, **more):
        return change(event("a", "body.erased", json.dumps({"events": seqs})), **more)

    def test_the_commit_that_logs_it_removes_the_bodies_and_lists_the_files_to_clean(self, tenant):
        tenant.commit(self.erasure(1, 2, 99))
        assert tenant.redis.hkeys(tenant.keys.bodies) == [self.KEYS[2]]
        assert tenant.redis.hgetall(tenant.keys.files_to_clean) == {b"#": b"3", b"file-1": b"3"}

    def test_a_stale_one_removes_nothing(self, tenant):
        tenant.commit(self.erasure(1, read={"a": 0}), change("b"))
        assert tenant.redis.hlen(tenant.keys.bodies) == 3

    def test_it_is_not_logged_if_the_files_to_clean_cannot_be_listed(self, tenant):
        tenant.redis.set(tenant.keys.files_to_clean, "text")
        tenant.refuses(StoreError, self.erasure(1))


class TestAfterAnEviction:
    """Redis has let go of whatever it liked up to event 5."""

    @pytest.fixture(autouse=True)
    def _evicted(self, tenant):
        tenant.commit(change("here"))
        tenant.redis.hset(tenant.keys.attachment, mapping={"id": "", "evicted_through": 5})

    def commit(self, tenant, command, position, looked_up, loaded_us=0):
        return tenant.send(
            tenant.log.batch([command], (), (position, looked_up, loaded_us))
        ).changes[0]

    @pytest.mark.parametrize(
        ("position", "found", "lands"), [(5, "", True), (4, "", False), (5, False, False)]
    )
    @pytest.mark.parametrize(
        ("field", "use"),
        [
            ("a", {"read": {"a": 0}}),
            ("+n", {"guards": [at_most(0, "+n")]}),
            ("+n", {"counts": {"+n": 1}}),
        ],
    )
    def test_an_absent_field_is_new_only_if_history_lacked_it_after_the_eviction(
        self, tenant, field, use, position, found, lands
    ):
        assert self.commit(tenant, change("here", **use), position, {field: found}) is lands

    def test_a_subject_and_a_counter_go_on_from_what_history_has(self, tenant):
        command = change("a", read={"a": 1}, counts={"+n": 2})
        assert self.commit(tenant, command, 5, {"a": "1 old", "+n": "0 40"})
        assert tenant.entries()[-1].prev == 1 and parse_count(tenant.field("+n")) == 42

    def test_what_redis_has_or_never_lets_go_of_needs_no_look_up(self, tenant):
        assert self.commit(tenant, change("here", read={"here": 1, "stays": 0}), 0, {"here": False})

    def test_an_erasure_deletes_the_bodies_that_it_names(self, tenant):
        tenant.redis.hset(tenant.keys.bodies, "key", "body")
        tenant.commit(change(event("here", "body.erased", '{"events":[],"bodies":["key"]}')))
        assert not tenant.redis.hexists(tenant.keys.bodies, "key")

    def test_a_process_without_the_tenants_history_commits_nothing(self, tenant):
        tenant.redis.hset(tenant.keys.attachment, "id", "another")
        tenant.refuses(StoreError, change("a"), match="this process has none")

    def test_a_decision_from_before_a_recovery_is_stale(self, tenant):
        tenant.redis.hset(tenant.keys.attachment, "recovery", 100)
        assert [self.commit(tenant, change("a"), 5, {}, at) for at in (99, 100)] == [False, True]
