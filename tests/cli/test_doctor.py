"""What `doctor` says of a config that loads, and would not do what its author meant."""

import pytest

from counterfoil.ledger.config.capabilities import Capability
from counterfoil.ops.doctor.config import reply_warnings


def test_an_approval_that_looks_for_a_name_which_never_exists_is_pointed_out(project):
    approval = "override exists or amount > 5 or args.note exists"
    project.configure({"id": "pay", "http": {"url": "https://a.invalid"}, "approval": approval})
    warnings = [
        r["detail"] for r in project.cli("doctor", "--json").records if "never" in r["detail"]
    ]
    assert sorted(text.split()[-1] for text in warnings) == [
        "args.amount?",
        "args.override?",
    ]


@pytest.mark.parametrize(
    ("key", "condition", "warning"),
    [
        ("retry", 'http.status == 429 or error == "busy"', "502 or 504"),
        ("failed", "http.status == 400 or error exists", "502 or 504"),
        ("failed", "http.status >= 400", "502 or 504"),
        ("retry", "http.status == 403 and http.headers.x-left == 0", "a header is text"),
        ("retry", 'http.status in [403, 503] and http.headers.x-left == "0"', None),
        ("failed", "error exists", None),
        ("succeeded", "http.status >= 200", None),
    ],
)
def test_a_condition_that_would_misread_a_reply_is_pointed_out(key, condition, warning):
    http = {"url": "https://a.invalid", key: condition}
    found = reply_warnings(Capability.model_validate({"id": "pay", "http": http}))
    assert [warning in text for text in found] == [True] * bool(warning)
