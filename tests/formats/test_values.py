"""Canonical JSON, over which digests are taken."""

import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

from counterfoil.ledger.formats import values

PLAIN = st.none() | st.booleans() | st.integers() | st.text()
JSON = st.recursive(
    PLAIN | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def whole(literal):
    return int(number) if (number := float(literal)).is_integer() else number


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(JSON)
@example({"\U00010000": 1e16, "\uffff": 2**64, "": "\x00\x1f\x7f\u2028/"})
@example({"\U00010000": 1, "\uffff": -(2**63), "": "\b\f\x00\x1f\x7f\u2028/"})
@example([1e-7, -0.0])
@example({"amount": 19.99, "least": 0.0001, "id": "9e1", "at": "12:30:00.0,"})
@example({"small": -0.00001})
@example([19.99, 20.0])
@example(20.0)
def test_canonical_bytes_are_the_standard_librarys_with_sorted_keys_and_whole_numbers(value):
    plain = json.loads(json.dumps(value), parse_float=whole)
    expected = json.dumps(plain, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    assert values.canonical(value) == expected.encode()


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(JSON)
@example([2**64, -(2**63) - 1, 10**18 - 1, 1e22, 5e-324, -0.0])
def test_a_value_is_read_back_exactly(value):
    assert repr(values.decode(values.encode(value))) == repr(value)
