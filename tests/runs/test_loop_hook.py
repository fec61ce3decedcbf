"""The Claude Code hook: it warns of a loop, and never grants, blocks or litters."""

import fcntl
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.ops.cli import loop_hook

CALL = {
    "hook_event_name": "PreToolUse",
    "session_id": "s1",
    "tool_name": "Bash",
    "tool_input": {"command": "make test", "env": {"a": 1}},
}
WARNING = (
    "Repeated tool call detected (3x with identical arguments): Bash. Consider a different "
    "approach instead of repeating this call, or checkpoint if you are stuck."
)


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/counterfoil/loop-hook"


def hook(project, *options, stdin=None):
    stdin = json.dumps(CALL).encode() if stdin is None else stdin
    return project.cli("check-loop-hook", *options, stdin=stdin)


def is_repeat(now=0, **changes):
    return loop_hook.warning_for(CALL | changes, 1, 60, now) is not None


def test_the_third_identical_call_gets_the_warning_and_no_permission(bare, state):
    first, second, third = (hook(bare) for _ in range(3))
    assert first == second == (0, "", "")
    assert third.code == 0
    assert third.records == [
        {"hookSpecificOutput": {"hookEventName": "PreToolUse", "additionalContext": WARNING}}
    ]
    assert list(bare.folder.iterdir()) == []
    assert b"make test" not in state.read_bytes() and state.stat().st_mode & 0o077 == 0


def test_volatile_keys_and_other_calls_in_between_do_not_hide_a_repeat():
    assert not is_repeat()
    assert not is_repeat(tool_name="Read")
    assert is_repeat(tool_input={"env": {"a": 1.0, "nonce": 7}, "command": "make test"})


@pytest.mark.parametrize(
    "change",
    [{"session_id": "s2"}, {"agent_id": "a"}, {"tool_name": "Read"}, {"tool_input": {"a": 1}}],
)
def test_sessions_subagents_tools_and_arguments_are_counted_apart(change):
    assert [is_repeat(), is_repeat(**change), is_repeat(**change)] == [False, False, True]


def test_a_call_may_be_spelt_tool_arguments_and_task_state():
    call = {"tool": "Bash", "arguments": CALL["tool_input"], "task_state": "s1"}
    assert not is_repeat()
    assert "2x" in loop_hook.warning_for(call, 1, 60, 0)


def test_calls_are_forgotten_after_the_window_and_leave_the_file(state):
    assert [is_repeat(now) for now in (0, 59, 120)] == [False, True, False]
    assert len(state.read_text().splitlines()) == 1


def test_the_file_is_bounded_and_keeps_the_newest_calls(state):
    state.parent.mkdir(parents=True)
    state.write_text("".join(f"99 {n:064x}\n" for n in range(6_000)))
    assert [is_repeat(), is_repeat()] == [False, True]
    assert len(state.read_text().splitlines()) == 5_000


@pytest.mark.parametrize("damage", [b"\xff\xfe\x00junk", b'{"a": "b"}', b"nan x\n99 torn"])
def test_a_damaged_file_only_restarts_the_counts(state, damage):
    state.parent.mkdir(parents=True)
    state.write_bytes(damage)
    assert [is_repeat(), is_repeat()] == [False, True]


def test_hooks_that_run_at_once_lose_no_count(bare):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: hook(bare, "--limit", "1"), range(8)))
    counts = sorted(result.out.partition("(")[2][:2] for result in results)
    assert counts == ["", *(f"{n}x" for n in range(2, 9))]


def test_a_lock_that_is_never_let_go_is_given_up_on(state, monkeypatch):
    is_repeat()
    monkeypatch.setattr(loop_hook, "_LOCK_SECONDS", 0)
    with state.open() as held, pytest.raises(TimeoutError, match="holds the lock"):
        fcntl.flock(held, fcntl.LOCK_EX)
        is_repeat()


@pytest.mark.parametrize(
    ("options", "stdin", "cause"),
    [
        ((), b"", "must be a JSON object"),
        ((), b"[1]", "must be a JSON object"),
        ((), b"\xff{", "must be a JSON object"),
        ((), b"[" * 100_000, "not checked"),
        ((), b'{"tool_name": 7}', "no tool_name"),
        ((), b'{"tool_name": "a", "hook_event_name": "PostToolUse"}', "PreToolUse only"),
        (("--limit",), None, "--limit"),
        (("--limit", "many"), None, "--limit"),
        (("--limit", "0"), None, "1 or more"),
        (("--window", "soon"), None, "not a duration"),
        (("--mistyped",), None, "Ignored '--mistyped'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_and_never_blocks_the_call(bare, options, stdin, cause):
    result = hook(bare, *options, stdin=stdin)
    assert (result.code, result.out) == (0, "")
    assert cause in result.err


def test_an_unusable_cache_folder_never_blocks_or_falls_back_on_the_project(bare, tmp_path):
    (tmp_path / "cache").touch()
    assert hook(bare)[:2] == (0, "")
    bare.env = {"XDG_CACHE_HOME": "relative", "HOME": "relative"}
    result = hook(bare)
    assert (result.code, list(bare.folder.iterdir())) == (0, [])
    assert "no cache folder" in result.err


def test_it_takes_the_shared_options_and_reads_neither_config_nor_store(bare):
    bare.write("counterfoil.yaml", "broken: [")
    options = ("--config", "none.yaml", "--url", "nonsense", "--tenant=acme", "--json")
    results = [hook(bare, *options, "--limit=1", "--window=1h") for _ in range(2)]
    assert [(r.code, len(r.records), r.err) for r in results] == [(0, 0, ""), (0, 1, "")]


def test_it_is_listed_in_help_and_has_its_own(bare):
    assert "check-loop-hook" in bare.cli("--help").out
    assert "--window" in hook(bare, "--help").out


def test_it_imports_nothing_outside_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); from counterfoil.ops.cli import main;"
        "sys.argv[1:] = ['check-loop-hook']; main(); print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output(
        [sys.executable, "-c", script], input=json.dumps(CALL).encode()
    )
    packages = {name.partition(".")[0] for name in loaded.decode().split()}
    assert packages - sys.stdlib_module_names == {"counterfoil"}
    assert "asyncio" not in packages
