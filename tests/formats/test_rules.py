import json

import pytest

from counterfoil.ledger.config.rule_packs import Rule, RulePack
from counterfoil.ledger.formats.conditions import Condition
from counterfoil.producers.actions.rules import evaluate, judge_action

CONTEXT = {"args": {"amount": 4242, "note": "UNKNOWN"}, "capability": "refund.issue"}
TRUE, FALSE, UNDECIDED = "args.amount > 100", "args.amount < 0", "args.country == KP"


def pack(*rules, name="P"):
    numbered = enumerate(rules, 1)
    made = (Rule(f"R{n}", n, Condition(when), action, "MEDIUM") for n, (when, action) in numbered)
    return RulePack(name, 1, tuple(made))


@pytest.mark.parametrize(
    ("rules", "passed", "outcome", "deciding"),
    [
        ([(FALSE, "REJECT"), (TRUE, "ACCEPT"), (TRUE, "REJECT")], True, "allow", ["P/R2"]),
        ([(TRUE, "WARN"), (UNDECIDED, "REJECT")], True, "allow", ["P/R1"]),
        ([(UNDECIDED, "WARN"), (TRUE, "ACCEPT")], True, "allow", ["P/R2", "P/R1"]),
        ([(UNDECIDED, "ACCEPT")], False, "allow", ["P/R1"]),
        ([(TRUE, "DENY_ACTION")], False, "block", ["P/R1"]),
        ([(UNDECIDED, "ACCEPT"), (TRUE, "STOP")], False, "block", ["P/R2"]),
        ([(UNDECIDED, "HUMAN_REVIEW"), (TRUE, "STOP")], False, "block", ["P/R2"]),
        ([(TRUE, "HUMAN_REVIEW"), ("true", "REJECT")], False, "ask", ["P/R1"]),
        ([(UNDECIDED, "REJECT"), (TRUE, "ACCEPT")], False, "ask", ["P/R1"]),
        ([(UNDECIDED, "REJECT"), (FALSE, "ACCEPT")], False, "ask", ["P/R1"]),
    ],
)
def test_the_first_true_rule_decides_unless_a_blocking_rule_ahead_might_hold(
    rules, passed, outcome, deciding
):
    verdict = judge_action([pack(*rules)], CONTEXT)
    assert (verdict.outcome, verdict.rules) == (outcome, deciding)
    assert evaluate(pack(*rules), CONTEXT).passed is passed


def test_all_rules_false_is_no_objection_at_admission_but_no_pass_on_its_own():
    all_false = pack((FALSE, "REJECT"), (FALSE, "ACCEPT"))
    assert judge_action([all_false, pack()], CONTEXT) is None
    assert not evaluate(all_false, CONTEXT).passed


def test_an_empty_context_never_passes():
    evaluation = evaluate(pack(("true", "ACCEPT")), {})
    assert not evaluation.passed and evaluation.detail.startswith("The context is empty")


def test_a_block_in_any_pack_beats_what_the_others_say():
    actions = {"A": "ACCEPT", "B": "HUMAN_REVIEW", "C": "REJECT"}
    packs = [pack((TRUE, action), name=name) for name, action in actions.items()]
    assert judge_action(packs, CONTEXT)[:3] == ("block", "Rule C/R1 (REJECT) blocks it.", ["C/R1"])
    assert judge_action(packs[:2], CONTEXT).outcome == "ask"


def test_the_detail_names_what_is_missing_and_only_the_trace_holds_values():
    rules = pack((FALSE, "STOP"), (f"{TRUE} and {UNDECIDED}", "STOP"), ("args.note > 1", "STOP"))
    verdict = judge_action([rules], CONTEXT)
    assert verdict.detail == (
        "Rule P/R2 (STOP) cannot be decided without args.country. "
        "Rule P/R3 (STOP) cannot be decided: check the types of args.note."
    )
    assert verdict.trace[0] == {
        "pack": "P",
        "version": 1,
        "action": "STOP",
        "rule": "R2",
        "when": "args.amount > 100 and args.country == KP",
        "resolved": {"args.amount": 4242, "args.country": "UNKNOWN", "KP": "KP"},
        "result": "UNKNOWN",
        "missing": ["args.country"],
    }
    assert "missing" not in verdict.trace[1]


def test_the_trace_stays_small_and_keeps_the_deciding_rule_however_large_the_input():
    args = {"text": "x" * 500_000, "rows": [["y" * 150] * 3] * 900, "n": 10**4000, "few": [1]}
    when = "args.absent and args and args.text and args.rows and args.n and args.few"
    verdict = judge_action([pack(*[(when, "REJECT")] * 500, ("true", "STOP"))], {"args": args})
    assert (verdict.outcome, verdict.trace[0]["rule"]) == ("block", "R501")
    assert verdict.trace[1]["resolved"] == {
        "args.absent": "UNKNOWN",
        "args": "<an object of 4 keys>",
        "args.text": "x" * 197 + "...",
        "args.rows": "<a list of 900 items>",
        "args.n": "<a long number>",
        "args.few": [1],
    }
    assert len(json.dumps(verdict)) < 16_000
