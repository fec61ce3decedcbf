import hashlib

import pytest

from counterfoil.producers.actions.fingerprints import fingerprint


def test_a_fingerprint_is_the_hash_of_the_calls_canonical_json():
    text = rb'{"arguments":{"a":1,"path":"\u00e9.py"},"task_state":"S","tool":"grep"}'
    found = fingerprint(" Grep", {"path": "é.py", "nonce": 7, "a": 1.0}, "S")
    assert found == hashlib.sha256(text).hexdigest()


@pytest.mark.parametrize(
    "key",
    ["timestamp", "timeStamp", "_timestamp", "request_id", "requestId", "X-Request-ID", "Nonce"],
)
def test_volatile_keys_are_ignored_at_any_depth(key):
    plain = fingerprint("t", {"rows": [{"n": 1}]})
    assert fingerprint("t", {key: 1, "rows": [{"n": 1.0, key: "x"}]}) == plain


@pytest.mark.parametrize("key", ["id", "pull_request_id", "start_timestamp", "time", "ts", "date"])
def test_keys_that_say_what_is_asked_for_count(key):
    assert fingerprint("t", {key: 1}) != fingerprint("t", {key: 2})


def test_values_that_only_look_alike_differ():
    values = [1, "1", True, 1.5, [1], None, 2**64, 2**64 + 1, [1, 2], [2, 1], "\ud800"]
    assert len({fingerprint("t", {"n": value}) for value in values}) == len(values)
