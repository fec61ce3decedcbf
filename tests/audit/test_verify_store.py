"""Tampering with the live store."""

import json
from itertools import pairwise

import pytest

from counterfoil.ledger import InputError
from counterfoil.ledger.audit.export_reader import read_checkpoint
from counterfoil.ledger.audit.keyring import public_keys

LOG = "cf:{default}:log"


def rewrite(redis, change):
    entries = [list(entry) for entry in redis.xrange(LOG)]
    change(entries)
    redis.delete(LOG)
    for entry_id, fields in entries:
        redis.xadd(LOG, fields, id=entry_id)


def body_of(redis, seq):
    return redis.xrange(LOG, seq, seq)[0][1][b"body"][:16]


def swap(entries):
    entries[4][1], entries[5][1] = entries[5][1], entries[4][1]


def close_the_gap(entries):
    for entry, later in pairwise(entries[4:]):
        entry[1] = later[1]
    entries.pop()


def test_a_change_to_any_field_is_found_at_its_event(audited, server):
    audited.queue(9)
    ((_, original),) = server.redis.xrange(LOG, 5, 5)
    for name, value in original.items():
        changed = b"0" if name == b"v" else value[:-1] + (b"1" if value[-1:] != b"1" else b"2")
        rewrite(server.redis, lambda es, n=name, c=changed: es[4][1].update(original | {n: c}))
        assert {problem.seq for problem in audited.verify().problems} == {5}, name


@pytest.mark.parametrize(
    ("change", "first_bad", "cause"),
    [
        (lambda entries: entries.pop(4), 5, "Event 5 is missing"),
        (close_the_gap, 5, "Event 5 was changed"),
        (swap, 5, "Event 5 was changed"),
        (lambda entries: entries.insert(4, [b"4-1", entries[3][1]]), 5, "inserted"),
        (lambda entries: entries[4].__setitem__(1, {"a": "b"}), 5, "no readable event"),
        (lambda entries: entries.__delitem__(slice(7, None)), 8, "Events 8 to 10 are missing"),
        (list.clear, 1, "cut short"),
    ],
)
def test_removed_inserted_moved_and_cut_events_are_found(audited, server, change, first_bad, cause):
    audited.queue(9)
    rewrite(server.redis, change)
    server.redis.delete("cf:{default}:state", "cf:{default}:tree")
    first = audited.verify().problems[0]
    assert first.seq == first_bad and cause in first.text


def test_a_trimmed_log_has_every_missing_position_named(audited, server):
    audited.set_up().queue(9)
    server.redis.xdel(LOG, "5-0", "10-0")
    server.redis.xtrim(LOG, minid="3-0", approximate=False)
    result = audited.cli("verify")
    assert result.code == 1 and "first bad position is 1" in result.out
    assert all(f"{span} missing" in result.out for span in ("1 to 2 are", "5 is", "10 is"))


def test_altered_unreadable_and_missing_bodies_are_found(audited, server):
    audited.queue(9)
    bodies, key = f"{LOG}:bodies", body_of(server.redis, 3)
    server.redis.hset(bodies, key, server.redis.hget(bodies, key).replace(b"3,", b"4,"))
    server.redis.hset(bodies, body_of(server.redis, 5), b"z" + bytes(40))
    server.redis.hdel(bodies, body_of(server.redis, 7))
    problems = audited.verify().problems
    assert [problem.seq for problem in problems] == [3, 5, 7]
    assert "altered" in problems[0].text and "no erasure" in problems[2].text


def test_the_unsealed_tail_is_reported(audited):
    audited.queue(2)
    audited.client().submit("send", action_id="late")
    findings = audited.verify()
    assert (findings.problems, findings.events, findings.last.checkpoint.size) == ([], 4, 3)


def test_history_that_the_key_holder_rewrote_is_found_only_with_an_earlier_checkpoint(
    audited, server
):
    audited.queue(5)
    saved = audited.write("checkpoint", audited.cli("seal").out)
    audited.queue(2, "b")
    assert audited.verify(since=read_checkpoint(saved)).problems == []
    rewrite(server.redis, lambda entries: entries[2][1].update({b"actor": b"someone"}))
    server.redis.delete(f"{LOG}:seals", "cf:{default}:tree")
    key = audited.seal().key
    assert audited.verify(keys=[key]).problems == []
    result = audited.cli("verify", "--since", saved, "--key", key)
    assert result.code == 1 and "History was rewritten" in result.out


def test_a_log_that_a_stranger_sealed_again_is_not_trusted(audited, server):
    audited.queue(2)
    server.redis.delete(f"{LOG}:seals", "cf:{default}:tree")
    audited.set_up(seal_key="stranger.key").seal(take_over=True)
    result = audited.set_up(seal_key="seal.key").cli("verify")
    assert result.code == 1 and "neither an expected key" in result.out


def test_an_empty_store_is_not_a_pass(audited, server):
    assert "no events" in audited.verify().problems[0].text and not server.redis.keys("cf:{*")


def test_a_checkpoint_reads_the_same_however_it_was_saved(audited):
    audited.queue(1)
    checkpoint = audited.seal().checkpoint
    note = checkpoint.note
    for content in (
        note.replace("\n", " \r\n").encode("utf-16"),
        note.strip().encode("utf-8-sig"),
        json.dumps({"checkpoint": note}).encode(),
    ):
        assert read_checkpoint(audited.write("saved", content)) == checkpoint


def test_what_is_not_a_key_or_a_checkpoint_is_named(tmp_path):
    (tmp_path / "junk").write_text("{")
    for given in ("counterfoil+00+AAAA", "", "\0", str(tmp_path), str(tmp_path / "junk")):
        with pytest.raises(InputError, match="not a public key"):
            public_keys(given)
    with pytest.raises(InputError, match="holds no checkpoint"):
        read_checkpoint(tmp_path / "junk")
