import json
import os
import pty
import re
from contextlib import suppress

import pytest

from support.project import COUNTERFOIL

ID = "[red]a[/x]:smile:\x1b]0;title\x07\x9b2J\r\n\u202e\u200b\u2028é"
SHOWN = r"[red]a[/x]:smile:\x1b]0;title\x07\x9b2J\r\n\u202e\u200b\u2028é"


@pytest.fixture
def at_a_terminal(shop):
    shop.client().submit("refund", {ID: ID}, action_id=ID)
    shop.env |= {"COLUMNS": "400", "TERM": "xterm", "PYTHONIOENCODING": "utf-8"}

    def run(*arguments):
        ours, theirs = pty.openpty()
        process = shop.spawn(COUNTERFOIL, *arguments, stdout=theirs, stderr=theirs)
        os.close(theirs)
        output = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(65_536):
                output += chunk
        process.wait()
        return re.sub(r"\x1b\[[0-9;]*m|\r\n", "", output.decode())  # Our own colours and lines.

    return run


def test_tables_errors_and_json_show_an_id_and_obey_none_of_it(at_a_terminal):
    for arguments in (("get", "actions"), ("get", "actions", ID), ("approve", ID)):
        output = at_a_terminal(*arguments)
        assert SHOWN in output and output.isprintable(), arguments
    output = at_a_terminal("get", "actions", "--json")
    assert output.isprintable() and json.loads(output)["args"] == {ID: ID}
