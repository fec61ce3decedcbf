import asyncio
import gzip
import json
from unittest.mock import Mock

import pytest
from openrouter import components

from counterfoil.ledger.config.schema import Config
from counterfoil.ledger.errors import InputError
from counterfoil.ops.cli.models.probe import probe
from support.model_server import choice, decision
from support.receiver import Reply

KEY = "sk-or/probe-0123456789"
GOOD = decision(route=choice("m1"), effort=choice("low")).body


class Printed(list):
    def say(self, text, style=""):
        self.append(text)

    def result(self, record, text, style=""):
        self.extend([json.dumps(record), text])


def probed(monkeypatch, url, key=KEY, timeout="30s"):
    monkeypatch.setenv("PROBE_KEY", key)
    invocation = Mock(out=Printed(), config=Config, tenant="default")
    passed = asyncio.run(probe(invocation, endpoint=url, key_env="PROBE_KEY", timeout=timeout))
    return passed, invocation.out


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        (Reply(200, gzip.compress(json.dumps(GOOD).encode()), {"content-encoding": "gzip"}), "OK"),
        (Reply(400, {"error": {"message": KEY}}), "REQUEST REJECTED (HTTP 400)"),
        (Reply(529, b"x" * 290 + KEY.encode()), "REQUEST REJECTED (HTTP 529)"),
        (Reply(401, KEY.replace("/", "\\/").encode()), "KEY REFUSED (HTTP 401)"),
        (Reply(403, KEY.replace("/", "%2F").encode()), "KEY REFUSED (HTTP 403)"),
        (decision(route=choice("m1")), "ANSWER NOT READ for effort"),
        (decision(route={"value": "m1"}), "ANSWER NOT READ for route, effort"),
        (decision(route=choice(KEY), effort=choice("low")), "ANSWERED OUTSIDE THE OPTIONS"),
        (Reply(hang_up=True), "NO ANSWER (unreachable)"),
        (Reply(200, b"<html>\nverdict: OK"), "UNREADABLE RESPONSE"),
        (Reply(200, {"answers": []}), "UNREADABLE RESPONSE"),
        (Reply(200, b" " * 2_000_000), "UNREADABLE RESPONSE"),
    ],
)
def test_each_outcome_has_its_verdict_and_none_shows_the_key(monkeypatch, decider, reply, verdict):
    decider.default = reply
    ok, lines = probed(monkeypatch, decider.url)
    printed = "\n".join(lines)
    verdicts = [line for line in printed.splitlines() if line.startswith("verdict:")]
    assert (ok, verdicts, len(decider.seen)) == (verdict == "OK", [f"verdict: {verdict}"], 1)
    assert "sk-or" not in printed and "0123456789" not in printed


def test_a_closed_port_is_no_answer(monkeypatch, nowhere):
    assert probed(monkeypatch, nowhere)[1][-1] == "verdict: NO ANSWER (unreachable)"


def test_a_slow_server_is_not_cut_off_by_the_http_librarys_own_five_seconds(monkeypatch, decider):
    decider.default = Reply(hold=True)
    assert probed(monkeypatch, decider.url, timeout="5.5s")[1][-1] == "verdict: NO ANSWER (timeout)"


def test_a_key_that_cannot_be_sent_is_refused_and_not_shown(monkeypatch, decider):
    with pytest.raises(
        InputError, match=r"^The key in PROBE_KEY must be ASCII text without spaces.$"
    ):
        probed(monkeypatch, decider.url, "two\nlines")
    assert decider.seen == []


def test_probe_needs_only_a_key_and_sends_the_official_shape(bare, decider):
    bare.write("counterfoil.yaml", "not: [a config")
    command = ("probe", "--endpoint", f"{decider.url}/decisions", "--model", "jev", "--no-effort")
    bare.env["OPENROUTER_API_KEY"] = ""
    missing = bare.cli(*command)
    assert (missing.code, decider.seen) == (2, [])
    assert "OPENROUTER_API_KEY is not set" in missing.err
    bare.env["OPENROUTER_API_KEY"] = KEY
    result = bare.cli(*command, "--prompt", "Add 2 and 2.")
    assert (result.code, result.out.splitlines()[-1]) == (0, "verdict: OK")
    (seen,) = decider.seen
    request = components.DecisionsRequest.model_validate(seen.json)
    assert (request.model, list(request.questions)) == ("jev", ["route"])
    assert "Add 2 and 2." in request.state and "dec-1" in result.out
    assert seen.headers["authorization"] == f"Bearer {KEY}"
    assert not (bare.folder / ".counterfoil").exists()
