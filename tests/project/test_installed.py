"""The demo, and the package as users install it."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from support.project import COUNTERFOIL

ROOT = Path(__file__).parents[2]


def test_the_demo_passes_every_check_and_leaves_the_users_store_alone(project, server):
    project.env["COUNTERFOIL_HISTORY"] = f"sqlite:///{project.folder}/history.db"
    result = project.cli("demo", "--json")
    assert not (project.folder / "history.db").exists()
    assert (result.code, server.redis.keys("*")) == (0, [])
    assert len(result.records) >= 10 and all(record["passed"] for record in result.records)


def test_with_no_server_the_demo_runs_in_memory_and_says_so(bare):
    bare.env["PATH"] = os.path.dirname(COUNTERFOIL)
    result = bare.cli("demo")
    assert result.code == 0
    assert "memory://" in result.err and "SIGKILL" not in result.out


def test_init_prints_a_next_step_that_a_shell_can_run(bare):
    assert "cd 'my shop' && counterfoil execute" in bare.cli("init", "my shop").out


def test_the_version_is_the_installed_one(bare):
    assert bare.cli("--version") == (0, f"counterfoil {version('counterfoil')}\n", "")


def test_doctor_names_the_server_and_warns_of_an_fsync_that_lapses(project, server):
    project.configure()
    server.redis.config_set("no-appendfsync-on-rewrite", "yes")
    found = {
        record["detail"]: record["level"] for record in project.cli("doctor", "--json").records
    }
    info = server.redis.info()
    assert any(info.get("valkey_version", info["redis_version"]) in detail for detail in found)
    assert [level for detail, level in found.items() if "on-rewrite" in detail] == ["warning"]


TYPED_PROGRAM = """\
from typing import assert_type

from counterfoil import Action, ActionReceipt, Client, Tolbox

action = assert_type(Client().submit("refund.issue", {"order": 7}), Action)
assert_type(action.receipt, ActionReceipt | None)
action.statsu
"""
# To read the other libraries would take most of a minute, and the program uses none of their types.
MYPY_CONFIG = """\
[mypy]
follow_imports = skip
[mypy-counterfoil.*,pydantic.*,pydantic_core.*]
follow_imports = normal
"""


def test_a_built_wheel_has_types_and_works_beside_a_users_own_workers_and_ops(tmp_path):
    def run(*command, cwd=tmp_path, code=0):
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    source, environment, work = tmp_path / "source", tmp_path / "env", tmp_path / "work"
    source.mkdir()
    folders = ("front_door", "ledger", "projections", "producers", "workers", "ops")
    parts = (*folders, "pyproject.toml", "setup.py", "README.md")
    run("cp", "-R", *(ROOT / part for part in parts), source)
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = (sys.executable, "-m", "pip", "-q")
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", source)
    python = environment / "bin/python"
    run(*pip, "--python", python, "install", "--no-deps", "--no-compile", *tmp_path.glob("*.whl"))
    # The dependencies are borrowed. A path file does not run the editable install found there.
    (site,) = environment.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
    counterfoil = environment / "bin/counterfoil"
    run(counterfoil, "init", work)
    for name in ("workers", "ops"):
        (work / f"{name}.py").write_text("raise SystemExit('shadowed')")
    assert "3 succeeded" in run(counterfoil, "execute", "actions.jsonl", cwd=work)
    assert "Every check passed" in run(counterfoil, "demo", cwd=work)
    assert str(site) in run(python, "-c", "import counterfoil.ledger as m; print(m.__file__)")
    assert (site / "counterfoil/py.typed").exists()
    assert not (site / "counterfoil/ops/bench").exists()

    (tmp_path / "program.py").write_text(TYPED_PROGRAM)
    (tmp_path / "mypy.ini").write_text(MYPY_CONFIG)
    mypy = (sys.executable, "-m", "mypy", "--strict", "--python-executable", python)
    misspelt_name, misspelt_field, _summary = run(*mypy, "program.py", code=1).splitlines()
    assert 'Module "counterfoil" has no attribute "Tolbox"' in misspelt_name
    assert '"Action" has no attribute "statsu"' in misspelt_field
