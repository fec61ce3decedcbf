"""How commands are loaded, and how they read the files that they are given."""

import json
import subprocess
import sys

from counterfoil.ops.cli.app import COMMANDS, _help_of, load


def test_the_list_of_commands_shows_the_help_that_each_command_has():
    assert {name: _help_of(name) for name in COMMANDS} == {
        name: load(name).help for name in COMMANDS
    }


def test_a_command_imports_no_other_command(tmp_path):
    script = (
        "import atexit, sys; from counterfoil.ops.cli import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    command = [sys.executable, "-c", script, "get", "budgets", "--url", "memory://"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    modules = {f"counterfoil.ops.cli.{module}" for _, module, _ in COMMANDS.values()}
    assert (modules | {"fastapi"}) & set(done.stderr.split()) == {"counterfoil.ops.cli.queries"}


def test_replay_can_read_the_other_config_from_a_pipe(project):
    project.configure({"id": "pay", "http": {"url": "http://127.0.0.1:1/"}})
    project.client().submit("pay", {}, action_id="first")
    same = project.config.read_bytes()
    result = project.cli("replay", "--with", "/dev/stdin", "--all", "--json", stdin=same)
    assert json.loads(result.out)["would_be"] == "allowed"
