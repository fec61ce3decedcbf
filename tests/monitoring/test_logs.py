import json
import sys
from subprocess import PIPE

import httpx
import pytest

from support.project import COUNTERFOIL

FAULTS = """
import logging, sys
from counterfoil.ledger.config.environment import Environment
from counterfoil.ops.output import logs

(environment := Environment()).expand("${PAY_KEY}")
logs.begin(sys.argv[1], environment.redact_secrets)
logger, card = logging.getLogger("counterfoil"), "4242" * 4
try:
    int(card + "x")
except ValueError as error:
    logger.error("Cannot work: %s", error, exc_info=error)
logger.warning("pay-0123456789 redis://me:hunter2@db cf_acme_0123456789ab_%s", "f" * 48)
logger.warning("an id\\n\\x1b[2J\\x9bof two lines")
"""


def test_up_logs_json_lines_that_name_what_went_wrong_and_hold_no_body_or_key(shop):
    up = shop.spawn(COUNTERFOIL, "up", "--port", 0, "--json", stderr=PIPE)
    address, card = json.loads(up.stdout.readline()), "4242 4242 4242 4242"
    headers = {"Authorization": f"Bearer {address['key']}"}
    with httpx.Client(base_url=address["url"], headers=headers, timeout=90, verify=False) as web:
        action = {"action_id": "a", "capability": "refund", "args": {"then": "crash", "card": card}}
        assert card in web.post("/v1/actions?wait=60&stop_for_person=1", json=action).text
        for _ in range(20):
            web.post("/v1/webhooks/calls?token=in-the-query", json={"card": card})
    up.terminate()
    log = up.communicate()[1]
    for private in (card, address["key"][-48:], "in-the-query"):
        assert private not in log
    entries = [json.loads(line) for line in log.splitlines()]
    assert all({"time", "level", "message", "pid"} <= entry.keys() for entry in entries)
    (attempt,) = (entry for entry in entries if entry.get("event") == "attempt_unsuccessful")
    assert (attempt["action_id"], attempt["reason"]) == ("a", "handler_raised")
    refused = [entry for entry in entries if entry.get("event") == "request_failed"]
    assert (refused[0]["source"], refused[0]["status"]) == ("calls", 401) and len(refused) < 20


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_a_fault_is_logged_by_type_and_place_and_secrets_are_masked(bare, log_format):
    bare.env["PAY_KEY"] = "pay-0123456789"
    log = bare.spawn(sys.executable, "-c", FAULTS, log_format, stderr=PIPE).communicate()[1]
    assert len(log.splitlines()) == 3 and log.isascii()
    assert "Cannot work: ValueError" in log and "<string>:10" in log and "${PAY_KEY}" in log
    for private in ("42424242", "pay-0123456789", "hunter2", "ffffffff", "\x1b"):
        assert private not in log


def test_an_unknown_log_format_is_a_plain_error(shop):
    shop.env["COUNTERFOIL_LOG"] = "xml"
    result = shop.cli("work")
    assert result.code == 2 and "Set it to json or to text" in result.err
