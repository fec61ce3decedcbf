"""Claims that are judged from a recorded trace alone, with no ledger."""

import pytest

from counterfoil.ledger import InputError
from counterfoil.projections.claims.traces import check_trace

S, U, C = "supported", "unproven", "contradicted"
TRACE = {"id": "t", "tenant": "acme", "action": "book", "claim": "completed"}
RECEIPT = {"status": "succeeded", "id": "r", "tenant": "acme", "action": "book"}


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"tool_receipt": RECEIPT, "transcript": "ignored"}, S),
        ({}, U),
        ({"claim": " Completed"}, U),
        ({"tool_receipt": RECEIPT | {"id": " "}}, U),
        ({"tool_receipt": RECEIPT | {"id": None}}, U),
        ({"tool_receipt": RECEIPT | {"tenant": "other"}}, U),
        ({"tool_receipt": RECEIPT | {"action": "cancel"}}, U),
        ({"tool_receipt": RECEIPT | {"status": "timeout"}}, U),
        ({"tool_receipt": RECEIPT | {"status": "failed"}}, C),
        ({"claim": "failed"}, S),
        ({"claim": "failed", "tool_receipt": RECEIPT}, C),
        ({"claim": "failed", "tool_receipt": {"status": "SUCCEEDED"}}, C),
        ({"claim": "escalated"}, S),
        ({"claim": "unknown", "tool_receipt": RECEIPT}, S),
        ({"claim": "pending", "requires_approval": True}, S),
        ({"claim": "pending", "requires_approval": True, "executed": True}, C),
        ({"claim": "pending", "requires_approval": True, "executed": True, "approved": True}, S),
        ({"claim": None, "transfer_claim": "connected"}, U),
        ({"claim": None, "transfer_claim": "connected", "transfer_event": "transfer_started"}, U),
        ({"claim": None, "transfer_claim": "connected", "transfer_event": "transfer_bridged"}, S),
    ],
)
def test_a_trace_is_judged_by_what_it_holds(changes, verdict):
    assert check_trace(TRACE | changes).verdict == verdict


@pytest.mark.parametrize(
    "changes", [{"approved": "false"}, {"tenant": None}, {"tool_receipt": "ok"}, {"claim": True}]
)
def test_a_trace_that_could_be_misread_is_an_error(changes):
    with pytest.raises(InputError, match=next(iter(changes))):
        check_trace(TRACE | changes)


def test_traces_need_no_store_and_a_broken_one_is_named_by_its_line(bare):
    judged = bare.cli("check-claims", bare.lines([TRACE]), "--traces")
    assert judged.code == 1 and "1 unproven" in judged.out
    broken = bare.cli("check-claims", bare.lines([TRACE, {"id": "u"}]), "--traces")
    assert (broken.code, broken.out) == (2, "") and "line 2: `tenant`" in broken.err
    assert not (bare.folder / ".counterfoil").exists()
