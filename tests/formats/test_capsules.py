import pytest

from counterfoil.producers.runs.capsules import admit_alone

CAPSULE = {
    "capsule_id": "c1",
    "target_model": "light",
    "purpose": {"action": "tidy", "task_id": "t1"},
    "content": {"note": "café"},
    "limits": {"maximum_fresh_tokens": 100, "maximum_total_tokens": 500},
    "dependency_hash": "d1",
    "token_estimate": {"fresh_dynamic": 100, "total": 500},
    "acceptance": ["tests pass"],
    "stop_condition": "one patch",
}
ADMITTED = "request admitted"
DOWNROUTED = ("DOWNROUTE", "worker", "primary model not required for bounded implementation", True)


def estimate(fresh, total):
    return {"token_estimate": {"fresh_dynamic": fresh, "total": total}}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, ("ALLOW", "light", ADMITTED, True)),
        (estimate("12", 500.9), ("ALLOW", "light", ADMITTED, True)),
        (estimate(101, 501), ("REJECT", None, "fresh-token budget exceeded", False)),
        (estimate(0, "501"), ("REJECT", None, "total context budget exceeded", False)),
        ({"target_model": "primary"}, DOWNROUTED),
        ({"target_model": "primary", "requires_deep_reasoning": "no"}, DOWNROUTED),
        (
            {"target_model": "primary", "requires_deep_reasoning": True},
            ("ALLOW", "primary", ADMITTED, True),
        ),
    ],
)
def test_a_capsule_is_weighed_against_its_own_limits(change, expected):
    verdict = admit_alone(CAPSULE | change)
    assert (verdict.status, verdict.model, verdict.reason, verdict.admitted) == expected


@pytest.mark.parametrize(
    ("change", "reason", "field"),
    [
        ({"target_model": "huge", "acceptance": []}, "schema invalid", "target_model"),
        ({"purpose": {"action": "tidy"}}, "schema invalid", "task_id"),
        (
            {"limits": {"maximum_fresh_tokens": 0, "maximum_total_tokens": 5}},
            "schema invalid",
            "limits.maximum_fresh_tokens",
        ),
        ({"acceptance": [], "stop_condition": ""}, "missing acceptance criteria", "acceptance"),
        ({"stop_condition": ""}, "missing stop condition", "stop_condition"),
        ({"token_estimate": None}, "missing token estimate", "token_estimate"),
        ({"token_estimate": {"total": 5}}, "missing token estimate", "estimate.fresh_dynamic"),
        ({"token_estimate": 5}, "invalid token estimate", "token_estimate"),
        *(
            (estimate(1, total), "invalid token estimate", "token_estimate.total")
            for total in (-0.5, "-3", "many", True, [1], float("nan"), float("inf"))
        ),
    ],
)
def test_a_faulty_capsule_needs_repair(change, reason, field):
    verdict = admit_alone(CAPSULE | change)
    assert (verdict.status, verdict.model, verdict.reason) == ("REQUIRE_REPAIR", None, reason)
    assert field in verdict.detail and not verdict.admitted


@pytest.mark.parametrize("value", [None, [], {}, "text"])
def test_what_is_no_capsule_needs_repair(value):
    verdict = admit_alone(value)
    assert (verdict.status, verdict.reason) == ("REQUIRE_REPAIR", "schema invalid")
