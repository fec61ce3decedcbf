"""An export of a period, in the hands of an auditor who trusts only the key."""

import asyncio
import json
import shutil
from datetime import timedelta

import pytest
from audit.independent_verifier import verify_extract as independently

from counterfoil.ledger import InputError
from counterfoil.ledger.audit import lines as event_lines
from counterfoil.ledger.audit import log_reader, seals
from counterfoil.ledger.audit.export_reader import read_checkpoint
from counterfoil.ledger.audit.extract_reader import mark_line, verify_extract
from counterfoil.ledger.audit.findings import Expected
from counterfoil.ledger.audit.keyring import add_key
from counterfoil.ledger.audit.merkle import Levels, Tree, leaf_hash, left_siblings
from counterfoil.ledger.audit.notes import PublicKey, to_base64
from counterfoil.producers.audit import extract
from counterfoil.producers.audit.erasure import erase

LOG = "cf:{default}:log"
TICK = timedelta(microseconds=1)


class Books:
    """Twelve events, each at a time of its own. Action `a5` is event 5."""

    def __init__(self, project):
        self.project, self.client, self.count = project, project.client(), 0
        for n in range(2, 13):
            self.client.submit("send", {"n": n, "text": "é"}, action_id=f"a{n}")

    def at(self, seq):
        return next(self.client.events(seq - 1)).at

    def export(self, **options):
        self.count += 1
        self.folder = self.project.folder / f"out{self.count}"
        self.made = self.client.export(self.folder, **options)
        return self.made

    def period(self):
        """It has events 5 to 8."""
        return self.export(since=self.at(5), until=self.at(9))

    def erase(self, action_id):
        self.client.cancel(action_id)
        self.client.erase("action", action_id)

    def check(self, **expected):
        expected.setdefault("keys", [PublicKey.parse(self.made.key)] if self.made.key else [])
        return asyncio.run(verify_extract(self.folder, Expected(**expected)))

    def problem(self, **expected):
        return self.check(**expected).problems[0].text

    def lines(self, name):
        return (self.folder / name).read_bytes().splitlines()

    def seqs(self, name):
        return [json.loads(line)["seq"] for line in self.lines(name)]

    def write(self, name, lines):
        (self.folder / name).write_bytes(b"".join(line + b"\n" for line in lines))

    def claim(self, **fields):
        path = self.folder / "manifest.json"
        path.write_text(json.dumps(json.loads(path.read_bytes()) | fields, default=str))

    def forge(self, seqs):
        """Keeps only these events, and mends all else as well as one with the whole log could."""
        size = read_checkpoint(self.folder).size
        whole = (self.project.export("whole") / "events.jsonl").read_bytes().splitlines()[:size]
        tree, first, last = Levels(list(map(leaf_hash, whole))), seqs[0], seqs[-1]
        self.write("events.jsonl", kept := [whole[seq - 1] for seq in seqs])
        self.write("marks.txt", [mark_line(leaf_hash(line)) for line in kept])
        bodies = self.lines("bodies.jsonl")
        self.write("bodies.jsonl", [line for line in bodies if json.loads(line)["seq"] in seqs])
        left = list(map(to_base64, left_siblings(first - 1, size, tree.path(first - 1))))
        self.claim(first=first, last=last, left=left, path=[*map(to_base64, tree.path(last - 1))])


@pytest.fixture
def books(audited):
    return Books(audited)


def test_a_path_holds_the_edge_of_the_leaves_before_it():
    leaves = [leaf_hash(b"%d" % n) for n in range(40)]
    for size in range(1, 41):
        levels, tree = Levels(leaves[:size]), Tree()
        for index in range(size):
            assert left_siblings(index, size, levels.path(index)) == tree.edge
            tree.add(leaves[index])


def test_a_period_verifies_alone_and_cannot_be_imported(books, audited, bare, server):
    out, period = bare.folder / "out", ("--since", books.at(5), "--until", books.at(9))
    (made,) = audited.cli("export", out, *period, "--json").records
    assert (made["events"], made["first"], made["last"], made["sealed"]) == (4, 5, 8, 4)
    result = bare.cli("verify", "out", "--key", made["key"])
    assert result.code == 0 and "Shown: No event of the period was changed or left" in result.out
    assert "Not shown: The rest of the log" in result.out
    held = b"".join(path.read_bytes() for path in out.iterdir())
    assert to_base64(server.redis.get(f"{LOG}:people-key")).encode() not in held
    assert [n for n in range(13) if b'"n":%d,' % n in held] == [5, 6, 7, 8]
    assert independently(out, made["key"]) == 4
    refused = bare.cli("import", "out")
    assert refused.code == 2 and "only a part of a log" in refused.err


def test_every_period_holds_its_events_and_their_two_neighbours(books):
    for start, stop in ((3, 4), (3, 12), (8, 9), (9, 12)):
        assert books.export(since=books.at(start), until=books.at(stop)).ok
        assert books.seqs("events.jsonl") == list(range(start - 1, stop + 1))
        assert books.seqs("bodies.jsonl") == list(range(start, stop))
        assert independently(books.folder, books.made.key) == stop - start
    assert books.export(until=books.at(4)).events == 3 and books.export(since=books.at(4)).ok
    with pytest.raises(InputError, match="later than `since`"):
        books.export(since="1h", until="2h")


def test_an_empty_period_is_shown_to_be_empty(books):
    for since, until, held in (
        (books.at(5) + TICK, books.at(6), [5, 6]),
        (None, "2001-01-01", [1]),
        (books.at(12) + TICK, None, [12]),
    ):
        assert books.export(since=since, until=until).events == 0
        assert books.seqs("events.jsonl") == held and books.check().problems == []


@pytest.mark.parametrize(
    ("kept", "problem"),
    [
        ([5, 6, 7, 8, 9], "first events may be left out"),
        ([6, 7, 8, 9], "first events may be left out"),
        ([4, 6, 7, 8, 9], "Event 5 is missing"),
        ([4, 5, 6, 8, 9], "Event 7 is missing"),
        ([4, 5, 6, 7, 9], "Event 8 is missing"),
        ([4, 5, 6, 7, 8], "last events may be left out"),
        ([4, 5, 6, 7], "last events may be left out"),
    ],
)
def test_no_event_can_be_left_out_even_with_a_new_proof(books, kept, problem):
    books.period()
    books.forge(kept)
    assert problem in books.problem()


def test_the_claimed_period_cannot_be_shifted(books):
    books.period()
    since, until = books.at(5), books.at(9)
    for claim in (
        (books.at(4), until),
        (None, until),
        (since + TICK, until),
        (since, until + TICK),
        (since, books.at(8)),
        (since, None),
    ):
        books.claim(since=claim[0], until=claim[1])
        assert books.check().problems, claim
    books.claim(since=since, until=until)
    assert books.check().problems == []


def test_a_period_that_no_event_closes_claims_only_what_is_sealed(books):
    assert "No event has been logged" in books.export(since=books.at(9), until="0s").warnings[0]
    shown = books.project.cli("verify", books.folder).out
    assert "Not shown: That nothing came after event 12" in shown
    books.forge([8, 9, 10, 11])
    assert "Event 12 is missing" in books.problem()


def test_a_changed_event_is_found_with_or_without_its_mark(books):
    books.period()
    events = books.lines("events.jsonl")
    for place in range(len(events)):
        changed = [*events[:place], events[place].replace(b"client", b"x"), *events[place + 1 :]]
        books.write("marks.txt", [mark_line(leaf_hash(line)) for line in events])
        books.write("events.jsonl", changed)
        assert f"Event {place + 4} was changed" in books.problem()
        books.write("marks.txt", [mark_line(leaf_hash(line)) for line in changed])
        assert "not what was sealed" in books.problem()


def test_a_body_can_be_neither_changed_nor_removed(books):
    books.period()
    bodies = books.lines("bodies.jsonl")
    books.write("bodies.jsonl", [bodies[0].replace(b'"n":5', b'"n":6'), *bodies[1:]])
    assert books.problem() == "The body of event 5 was altered."
    books.write("bodies.jsonl", bodies[:-1])
    assert books.problem() == "The body of event 8 is gone, and no erasure is logged."


def test_a_later_erasure_accounts_for_its_own_bodies_and_no_others(books):
    books.erase("a6"), books.erase("a11")
    assert books.period().ok and books.check().erased == 1
    assert independently(books.folder, books.made.key) == 4
    (erasure,) = books.lines("erasures.jsonl")
    books.write("erasures.jsonl", [])
    assert "event 6 is gone" in books.problem()
    books.write("bodies.jsonl", books.lines("bodies.jsonl")[1:])
    books.write("erasures.jsonl", [forged := erasure.replace(b"[6,", b"[5,6,")])
    assert "is not a logged erasure" in books.check().problems[-1].text
    books.write("erasures.jsonl", [forged.replace(b":14,", b":99,")])
    assert "no key vouches" in books.problem()


def test_an_erasure_during_the_export_is_sealed_and_included(books, monkeypatch):
    books.client.cancel("a6")
    copy = extract._copy

    async def interrupted(tenant, *more):
        await erase(tenant, "action", "a6", "ops")
        return await copy(tenant, *more)

    monkeypatch.setattr(extract, "_copy", interrupted)
    books.period()
    assert (books.check().problems, books.check().erased) == ([], 1)


def test_with_no_bodies_it_holds_none_and_says_so(books):
    books.erase("a6")
    assert books.export(no_bodies=True).events == 14
    assert books.lines("bodies.jsonl") == [] and books.check().problems == []
    assert "Not shown: What the bodies say" in books.project.cli("verify", books.folder).out
    books.claim(bodies=True)
    assert "is gone" in books.problem()


def test_what_is_unsealed_never_passes_with_a_key(books, audited, monkeypatch):
    monkeypatch.setattr(seals, "_WORKERS_SEAL_SECONDS", 0)
    audited.set_up()
    books.client = audited.client()
    assert books.period().ok and books.made.key is None
    assert "The log is unsealed" in audited.cli("verify", books.folder).out
    audited.set_up(seal_key="seal.key")
    key = audited.seal().key
    assert "nothing here is sealed" in books.problem(keys=[key])
    books.client.cancel("a2"), books.client.cancel("a3")
    assert books.export(since=books.at(11), until=books.at(14)).ok
    assert not books.check(keys=[]).period.is_sealed and "no key vouches" in books.problem()
    assert books.period().ok and books.check().problems == []


def test_the_key_the_tenant_and_an_earlier_checkpoint_are_checked(books, audited, elsewhere):
    earlier = audited.seal()
    audited.within(lambda tenant: add_key(tenant.ledger.store.seal_key))
    books.client.cancel("a2"), books.client.cancel("a3")
    books.export(since=books.at(11))
    assert books.check(keys=[earlier.key], since=earlier.checkpoint).problems == []
    assert "rewritten" in books.problem(since=earlier.checkpoint._replace(root=bytes(32)))
    with pytest.raises(InputError, match="no sealed event there"):
        books.check(since=earlier.checkpoint._replace(size=3))
    elsewhere.queue(1)
    assert "neither an expected key" in books.problem(keys=[elsewhere.seal().key])
    books.claim(tenant="acme")
    assert "another tenant" in books.problem()


def test_a_time_that_goes_back_is_reported(audited, server):
    audited.set_up()
    books = Books(audited)
    entries = server.redis.xrange(LOG)
    entries[6][1][b"at"] = entries[4][1][b"at"]
    server.redis.delete(LOG)
    for entry_id, fields in entries:
        server.redis.xadd(LOG, fields, entry_id)
    assert "The time goes back at event 7" in books.export(since=books.at(3)).problems[0]
    assert "The time goes back at event 7" in audited.verify().warnings[0]


def test_no_damaged_file_passes_or_crashes(books):
    books.erase("a6")
    books.period()
    sound = books.folder
    for path in sound.iterdir():
        content = path.read_bytes()
        for damaged in (b"", content[: len(content) // 2], b"[]\n", b"\xff\n", None):
            books.folder = shutil.copytree(sound, sound.with_name("copy"), dirs_exist_ok=True)
            target = books.folder / path.name
            target.unlink() if damaged is None else target.write_bytes(damaged)
            assert books.check().problems, (path.name, damaged)
    (sound / "manifest.json").write_text("{")
    assert "manifest.json cannot be used" in books.project.cli("verify", sound).out


def test_a_short_period_of_a_long_log_reads_little_of_it(audited, monkeypatch):
    audited.queue(2_000, "early")
    books = Books(audited)
    audited.queue(2_000, "late")
    read, stored_row = [], event_lines.stored_row
    for module in (event_lines, log_reader):
        monkeypatch.setattr(module, "stored_row", lambda *a: read.append(1) or stored_row(*a))
    assert books.export(since=books.at(2_005), until=books.at(2_009)).events == 4
    assert len(read) < 800 and independently(books.folder, books.made.key) == 4
