from counterfoil.projections.engine import rebuild, replayer


def test_states_that_leave_memory_and_come_back_rebuild_the_same(audited, monkeypatch):
    client = audited.client()
    ids = [f"a{n}" for n in range(60)]
    client.submit_many({"action_id": id_, "capability": "send", "run": id_} for id_ in ids)
    audited.worker()
    client.wait_many(ids)
    monkeypatch.setattr(replayer, "HELD", 5)
    monkeypatch.setattr(rebuild, "_STEP", 7)
    assert audited.is_sound()
