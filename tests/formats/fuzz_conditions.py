"""Fuzzes the condition parser and evaluator. It needs atheris, and pytest does not collect it.

pip install atheris && python tests/formats/fuzz_conditions.py -max_total_time=120 -max_len=256
"""

import sys

import atheris

with atheris.instrument_imports(include=["counterfoil"]):
    from counterfoil.ledger.errors import InputError
    from counterfoil.ledger.formats.conditions import MAX_CHARS, Condition

# Random bytes seldom parse, so half of the inputs are spelt from these.
TOKENS = (
    *("and", "OR", "not", "in", "not in", "==", "!=", "<", "<=", ">", ">="),
    *("(", ")", "[", "]", ",", "true", "False", "null", "0", "-1", "2.5", "9" * 400 + ".0"),
    *("''", '"true"', "'x'", "x", "n", "s", "a", "a.b", "a.c", "a.c.0", "a.d", "a.e", "s.title"),
)
WORDS = {"n": 10**400, "s": "x"}
FULL = WORDS | {"a": {"b": 2.5, "c": [1, "x", [True]], "d": None, "e": False}}
PARTIAL = WORDS | {"a": {"c": FULL["a"]["c"]}}


def try_source(source):
    try:
        condition = Condition(source)
    except InputError:
        return
    for context in (FULL, PARTIAL, {}, None, [1]):
        truth = condition.test(context)
        assert truth is None or type(truth) is bool
        assert set(condition.missing(context)) <= set(condition.resolved(context))
    # More data may decide a condition, but never overturn it.
    if "a" not in condition.resolved(FULL):
        assert condition.test(PARTIAL) in (None, condition.test(FULL))
    if len(condition.source) < MAX_CHARS // 2 - 10:
        doubled = Condition(f"{condition.source} or {condition.source}")
        assert doubled.test(FULL) is condition.test(FULL)


def try_bytes(data):
    if data[:1] < b"\x80":
        try_source(data.decode(errors="surrogateescape"))
    else:
        try_source(" ".join(TOKENS[byte % len(TOKENS)] for byte in data[1:]))


if __name__ == "__main__":
    atheris.Setup(sys.argv, try_bytes)
    atheris.Fuzz()
