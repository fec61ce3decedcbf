"""A new kind of executor is one file and one line, as `workers/executors/base.py` says.

The tests follow that docstring to the letter, in a copy of the source.
"""

import asyncio
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from counterfoil import Sandbox
from counterfoil.ledger.config.executors import EXECUTORS
from counterfoil.ledger.config.fields import Section
from counterfoil.ledger.config.file import load_config
from counterfoil.ledger.errors import ConfigError
from counterfoil.ledger.events.evidence import Evidence
from counterfoil.workers.executors import base
from support import eventually

ROOT = Path(__file__).parents[2]
GREET = {"id": "greet", "echo": {"greeting": "greeting.txt"}, "effect": "none"}


@pytest.fixture(scope="module")
def source_with_echo(tmp_path_factory):
    package = tmp_path_factory.mktemp("source") / "counterfoil"
    shutil.copytree(ROOT / "front_door", package)
    for folder in ("ledger", "projections", "producers", "workers", "ops"):
        shutil.copytree(ROOT / folder, package / folder)
    file, line = re.findall(r"\n\n((?:    .*\n+)+)", base.__doc__)
    (package / "workers/executors/echo.py").write_text(textwrap.dedent(file))
    registry = package / "ledger/config/executors.py"
    registry.write_text(registry.read_text().replace("\n}\n", f"\n{line}}}\n", 1))
    return package.parent


@pytest.fixture
def extended(bare, source_with_echo):
    bare.env |= {"PYTHONPATH": str(source_with_echo), "COUNTERFOIL_URL": "memory://"}
    bare.configure(GREET)
    bare.write("greeting.txt", "Hello")
    return bare


def python(project, script):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    options = {"cwd": project.folder, "env": project._environment(), "text": True}
    return subprocess.check_output(command, **options).strip()


def test_a_worker_performs_an_action_of_the_new_kind(extended):
    actions = extended.lines([{"capability": "greet", "args": {"name": "Ada"}, "action_id": "a"}])
    (action,) = extended.cli("execute", actions, "--json").records
    assert (action["status"], action["receipt"]["output"]) == ("succeeded", "Hello, Ada!")


def test_the_new_kind_is_built_and_is_offered_to_what_is_not(extended):
    extended.configure(GREET, {"id": "later"})
    built, unbuilt = extended.cli("capabilities", "--json").records
    assert (built["state"], built["detail"]) == ("ready", "echo")
    assert "Give it a `handler`, `http`, `models` or `echo`." in unbuilt["detail"]
    assert "1 capability is built" in extended.cli("doctor").out


def test_faults_in_its_settings_are_reported_like_any_others(extended):
    extended.configure(
        {"id": "a", "echo": {}},
        {"id": "b", "echo": {"greetings": "Hi"}},
        {"id": "c", "ecko": {}},
        GREET | {"handler": "handlers:greet"},
    )
    faults = " ".join(extended.cli("capabilities").err.split())
    assert "capabilities[0].echo.greeting: is required" in faults
    assert "capabilities[1].echo.greetings: unknown key 'greetings'. Did you mean" in faults
    assert "unknown key 'ecko'. Did you mean 'echo'?" in faults
    assert "`echo` takes the place of `handler`, `http` or `models`. Remove one." in faults


def test_a_sandbox_runs_it_or_a_stand_in(extended):
    script = """
        from counterfoil import Sandbox

        with Sandbox() as box:
            for action_id in ("real", "replaced"):
                box.client.submit("greet", {"name": "Ada"}, action_id=action_id)
                box.drain()
                print(box.client.wait(action_id).receipt.output)
                box.replace("greet", lambda args: "A stand-in")
    """
    assert python(extended, script).splitlines() == ["Hello, Ada!", "A stand-in"]


def test_a_client_that_only_submits_imports_neither_httpx_nor_a_worker(extended):
    extended.configure(GREET, {"id": "pay", "http": {"url": "https://pay.example"}})
    script = """
        import sys
        from counterfoil import Client

        with Client() as client:
            print(*(client.submit(name, action_id=name).status for name in ("greet", "pay")))
        print("httpx" in sys.modules, "counterfoil.workers.loop" in sys.modules)
    """
    assert python(extended, script).splitlines() == ["queued queued", "False False"]


def test_a_credential_in_its_settings_follows_the_dotenv_file(bare, monkeypatch):
    class Settings(Section):
        api_key: str

    monkeypatch.setitem(EXECUTORS, "keyed", "keyed:Keyed")
    module = SimpleNamespace(Keyed=SimpleNamespace(Settings=Settings))
    monkeypatch.setitem(sys.modules, "keyed", module)
    bare.write(".env", "KEY=old")
    bare.configure({"id": "pay", "keyed": {"api_key": "${KEY}"}})
    config = load_config(bare.config)
    bare.write(".env", "KEY=newer")
    eventually(lambda: config.settings_of("a") and config.by_id["pay"].keyed.api_key == "newer")


def test_it_is_not_asked_to_perform_once_the_time_to_start_has_passed():
    class Careless(base.Executor):
        async def perform(self, task):
            raise AssertionError("Another worker may have taken the action by now.")

    async def attempt():
        return await Careless().start(base.Task({}, None, start_by=0, deadline=0))

    assert asyncio.run(attempt()) == base.TOO_LATE


@pytest.fixture
def toy(bare, monkeypatch):
    """Performs one action with an executor whose work, on a thread, is the given function."""

    def perform(work, **terms):
        class Toy(base.Executor):
            reaches_network = False
            Settings = bool

            def __init__(self, setup):
                self._threads = setup.threads

            def start(self, task):
                return self._threads.run(work)

        monkeypatch.setitem(EXECUTORS, "toy", "toy:Toy")
        monkeypatch.setitem(sys.modules, "toy", SimpleNamespace(Toy=Toy))
        bare.configure({"id": "do", "toy": True, "timeout": "5s", "cost": {"usd": 1}, **terms})
        with Sandbox(bare.config) as box:
            box.client.submit("do", action_id="a")
            box.drain()
            return box.client.wait("a", timeout=0)

    return perform


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (Evidence("happened", output=object()), "which JSON cannot hold"),
        (Evidence("failed", output=object()), "which JSON cannot hold"),
        (Evidence("happened", receipt_id="r" * 256), "longer than the limit"),
        (Evidence("happened", usage=[1]), "items"),
        (Evidence("done"), "'done'"),
        ({"sent": True}, "returned dict"),
        (None, "returned NoneType"),
    ],
)
def test_a_result_that_cannot_be_recorded_is_invalid_output(toy, result, cause):
    action = toy(lambda: result)
    assert (action.status, action.reason) == ("unknown", "output_invalid")
    assert cause in action.detail


def test_its_result_is_converted_as_a_handlers_is(toy, caplog):
    usage = {"usd": {1}, "calls": 2e6, "parts": float("nan"), "debt": -1}
    action = toy(lambda: Evidence("happened", receipt_id=7, output={1}, usage=usage))
    assert (action.receipt.id, action.receipt.output) == ("7", [1])
    assert re.findall(r"Ignored the usage of '(\w+)'", caplog.text) == ["usd", "parts", "debt"]


def test_a_reason_a_detail_or_a_delay_of_the_wrong_type_does_not_lose_a_failure(toy):
    evidence = Evidence("retry", 503, OSError("It is busy."), after_us="soon")
    action = toy(lambda: evidence, retry={"attempts": 2, "backoff": 0})
    assert (action.status, action.attempts) == ("failed", 2)
    assert "It is busy." in action.detail


@pytest.mark.parametrize("error", [OSError("It is gone."), StopIteration(), SystemExit()])
def test_what_its_blocking_call_raises_is_unclear_at_once(toy, error):
    def work():
        raise error

    action = toy(work)
    assert (action.status, action.reason) == ("unknown", "executor_raised")
    assert type(error).__name__ in action.detail


def test_it_cannot_be_given_an_isolation_that_it_would_ignore(toy):
    with pytest.raises(ConfigError, match="isolation: only a `handler` can run in a child process"):
        toy(dict, isolation="process")


@pytest.mark.parametrize("name", ["json:Misspelt", "no_such_module:Toy", "json:loads", "a b"])
def test_a_wrong_name_in_the_registry_is_blamed_on_the_registry(bare, monkeypatch, name):
    monkeypatch.setitem(EXECUTORS, "toy", name)
    bare.configure({"id": "do", "toy": {}})
    with pytest.raises(ConfigError, match=f"`EXECUTORS` in ledger/config/executors.py .*{name}"):
        load_config(bare.config)
