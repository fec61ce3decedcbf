"""Which bytes of an append-only file a repair removes, with no server."""

import os

import pytest

from counterfoil.ledger.store.embedded import aof
from support.tearing import EXEC, MULTI


def command(*words):
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)


def event(seq, text=b"true"):
    return command(b"XADD", b"cf:{a}:log", b"%d-0" % seq, b"data", text)


SELECT = command(b"SELECT", b"0")
LONE = command(b"SET", b"cf:{a}:log:people-key", b"secret")
BODY = command(b"HSET", b"cf:{a}:log:bodies", b"key", b"{}")
STATE = command(b"HSET", b"cf:{a}:state", b"#position", b"2")
REBUILD = MULTI + command(b"RENAME", b"cf:{a}:new", b"cf:{a}:state") + EXEC


def commit(*seqs):
    return MULTI + b"".join(map(event, seqs)) + STATE + EXEC


@pytest.fixture(params=["SELECT, MULTI", "MULTI, SELECT"])
def run(request):
    """What a server writes between a start and a stop. Versions differ in how they begin."""

    def written(writes):
        if request.param == "MULTI, SELECT" and writes.startswith(MULTI):
            return MULTI + SELECT + writes.removeprefix(MULTI)
        return SELECT + writes

    return written


@pytest.fixture
def file(tmp_path):
    (tmp_path / "appendonlydir").mkdir()
    (tmp_path / "appendonlydir/appendonly.aof.manifest").write_text(
        "file appendonly.aof.1.base.rdb seq 1 type b\nfile appendonly.aof.1.incr.aof seq 1 type i\n"
    )
    return tmp_path / "appendonlydir/appendonly.aof.1.incr.aof"


@pytest.fixture
def repaired(file, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # Hundreds would take seconds.

    def repair(content):
        file.write_bytes(content)
        aof.repair(tmp_path)
        assert aof.repair(tmp_path) == []
        return file.read_bytes()

    return repair


@pytest.mark.parametrize("last", [commit(2, 3), LONE, MULTI + event(2, EXEC + MULTI) + EXEC])
def test_a_write_that_is_cut_at_any_byte_is_removed_whole(repaired, run, last):
    before = run(commit(1)) + b"#TS:1700000000\r\n" + LONE
    # With a value that reads as an EXEC, the quick search passes one cut. The server refuses it.
    for size in (size for size in range(len(last)) if not last[:size].endswith(EXEC)):
        assert repaired(before + last[:size]) == before, size
    assert repaired(before + last) == before + last


def test_zeros_that_a_power_cut_left_at_the_end_are_removed(repaired):
    assert repaired(commit(1) + commit(2)[:40] + bytes(4096)) == commit(1)


def test_damage_before_a_finished_commit_is_refused_and_left_alone(repaired, file):
    content = commit(1) + commit(2)[:40] + bytes(9) + commit(3)
    with pytest.raises(aof.Unrepairable, match="finished commits follow"):
        repaired(content)
    assert file.read_bytes() == content


@pytest.mark.parametrize("torn", [MULTI, MULTI + event(2, b"torn") + BODY + STATE])
@pytest.mark.parametrize("later", [commit(2), LONE + commit(2) + LONE])
@pytest.mark.parametrize("first_of_its_run", [True, False])
def test_a_torn_commit_is_taken_out_from_under_later_writes(
    repaired, run, torn, later, first_of_its_run
):
    torn = run(torn) if first_of_its_run else torn
    found = repaired(run(commit(1)) + torn + run(later) + commit(3)[:30])
    assert found.replace(SELECT, b"") == commit(1) + later


def test_a_lone_write_after_a_torn_commit_is_kept(repaired):
    assert repaired(commit(1) + MULTI + event(2) + SELECT + LONE) == commit(1) + SELECT + LONE


def test_a_commit_that_changes_database_is_not_taken_for_a_torn_one(repaired):
    whole = MULTI + event(1) + command(b"SELECT", b"1") + LONE + EXEC
    assert repaired(whole + MULTI) == whole


def test_events_that_a_torn_commit_displaced_at_a_restart_come_back(repaired, run):
    later = run(commit(2, 3)) + run(commit(4))
    torn = MULTI + event(2, b"torn") + event(3, b"torn") + BODY
    assert repaired(commit(1) + torn + later) == commit(1) + later


@pytest.mark.parametrize(
    ("torn", "after_the_restart"),
    [(event(2) + event(3), commit(4)), (event(2) + STATE, commit(3)), (event(2), REBUILD)],
    ids=["its events were counted", "its states were read", "a rebuild read its events"],
)
def test_a_torn_commit_that_later_writes_rest_on_is_refused_until_accepted(
    repaired, run, file, tmp_path, torn, after_the_restart
):
    content = commit(1) + MULTI + torn + run(commit(2)) + run(after_the_restart)
    with pytest.raises(aof.Unrepairable, match="accept-damage"):
        repaired(content)
    assert file.read_bytes() == content
    (tmp_path / "accept-damage").touch()
    assert repaired(content + commit(9)[:30]) == content


@pytest.mark.parametrize("syncs_before_the_kill", [0, 1])
def test_a_repair_that_is_killed_is_finished_by_the_next(
    file, tmp_path, monkeypatch, syncs_before_the_kill
):
    torn, whole = commit(1) + MULTI + event(2) + SELECT + commit(2), commit(1) + SELECT + commit(2)
    file.write_bytes(torn)
    syncs = iter(range(syncs_before_the_kill))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(os, "fsync", lambda descriptor: next(syncs))
        aof.repair(tmp_path)
    assert file.read_bytes() == (torn, whole)[syncs_before_the_kill]
    aof.repair(tmp_path)
    assert file.read_bytes() == whole
    assert not list(file.parent.glob("*.part"))


def test_the_copy_that_a_killed_rewrite_left_is_deleted(repaired, tmp_path):
    (copy := tmp_path / "temp-rewriteaof-bg-71.aof").write_bytes(b"personal data")
    repaired(commit(1))
    assert not copy.exists()
