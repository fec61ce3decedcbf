"""An export about one person holds all that erasure would reach, and nothing of anybody else."""

import json

import pytest
import yaml

from counterfoil import InputError, NotFound


@pytest.fixture
def client(audited):
    audited.worker()
    return audited.client(actor="clerk-carla")


def perform(client, action_id, text, capability="send", **more):
    client.submit(capability, {"text": text}, action_id=action_id, **more)
    assert client.wait(action_id).status == "succeeded"


def exported(client, folder, person):
    made = client.export(folder, about=person)
    records = list(map(json.loads, (folder / "records.jsonl").read_bytes().splitlines()))
    assert list(yaml.safe_load_all((folder / "report.txt").read_bytes()))[1:] == records
    return made, records, "".join(path.read_text() for path in folder.iterdir())


def test_it_holds_what_erasure_reaches_and_afterwards_only_the_events(audited, client, tmp_path):
    audited.deliver(client, "call_started", "c1", from_number="ann")
    client.wait_many(audited.deliver(client, "call_analyzed", "c1", transcript="Ann's").triggered)
    client.submit("undeclared", {"text": "Ann's"}, action_id="refused", about="ann")
    perform(client, "looked", "Ann's\n---\n# é", "read", about="ann")
    perform(client, "copied", "Ann's\n---\n# é", "read")
    perform(client, "bobs", "Bob's", about="bob")
    made, records, text = exported(client, tmp_path / "before", "ann")
    assert made.withheld == [] and "bob" not in text.lower() and "carla" not in text
    held = {f"{r['kind']}:{r['id']}": sum("content" in e for e in r["events"]) for r in records}
    erased = audited.cli("erase", "person", "ann", "--json").records
    assert held == {"call:c1": 0} | {record["subject"]: record["bodies"] for record in erased}
    assert len(held) == 7
    _, records, text = exported(client, tmp_path / "after", "ann")
    assert len(records) == 7 and "Ann's" not in text and "erased: true" in text


def test_whatever_also_concerns_another_is_withheld_and_named_apart(audited, client, tmp_path):
    perform(client, "own", "Ann's own", about="ann")
    client.submit("send", {"text": "Bob's try"}, action_id="own", about="bob")
    perform(client, "ann-and-bob", "Bob's too", about=["ann", "bob"])
    perform(client, "looked", "the same", "read", about="ann")
    perform(client, "bobs-copy", "the same", "read", about="bob")
    audited.deliver(client, "call_started", "c1", from_number="ann", transcript="Ann's call")
    audited.deliver(client, "call_ended", "c1", from_number="bob")
    client.wait_many(audited.deliver(client, "call_analyzed", "c1", transcript="Bob's").triggered)
    made, records, text = exported(client, tmp_path / "ann", "ann")
    assert "bob" not in text.lower() and "Ann's own" in text and "Ann's call" in text
    assert len(records) == 3 and len(made.withheld) == 7
    assert {"action:own", "action:ann-and-bob", "action:bobs-copy", "call:c1"} < {*made.withheld}
    result = audited.cli("export", tmp_path / "bob", "--about", "bob")
    text = (tmp_path / "bob/report.txt").read_text()
    assert "action:ann-and-bob" in result.out and "Bob's try" in text and "Ann's" not in text


def test_it_is_no_ledger_and_takes_no_period(audited, client, tmp_path):
    perform(client, "a", "Ann's", about="ann")
    with pytest.raises(NotFound, match="exact spelling"):
        client.export(tmp_path / "out", about="Ann")
    with pytest.raises(InputError, match="holds all that there is"):
        client.export(tmp_path / "out", about="ann", since="1h")
    client.export(tmp_path / "out", about="ann")
    with pytest.raises(InputError, match="not an empty folder"):
        client.export(tmp_path / "out", about="ann")
    result = audited.cli("verify", tmp_path / "out")
    assert result.code == 2 and "about one person" in result.err
