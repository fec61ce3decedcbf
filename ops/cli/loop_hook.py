"""`check-loop-hook`: a Claude Code PreToolUse hook that warns of repeated tool calls.

It runs before every tool call, so it uses no ledger and imports next to nothing. Claude Code
reads exit status 2 as "block the call", so every fault here ends in status 0.
"""

import fcntl
import json
import os
import sys
import time
from collections.abc import Sequence

from ...producers.actions.fingerprints import fingerprint

NAME = "check-loop-hook"
LIMIT = 2
WINDOW_SECONDS = 600

_MAX_SIGHTINGS = 5_000
_MAX_TOOL_CHARS = 200
_LOCK_SECONDS = 2


def run(arguments: Sequence[str]) -> None:
    try:
        limit, window = _options(arguments)
        if warning := warning_for(_read_call(), limit, window, time.time()):
            # It gives no `permissionDecision`, because an `allow` would skip the user's own prompt.
            answer = {"hookEventName": "PreToolUse", "additionalContext": warning}
            os.write(1, json.dumps({"hookSpecificOutput": answer}).encode() + b"\n")
    except Exception as error:
        print(f"warning: This call was not checked for a loop. {error}", file=sys.stderr)


def _options(arguments: Sequence[str]) -> tuple[int, float]:
    """Parses the options by hand, because importing argparse would take a third of the run time."""
    given, rest = {}, iter(arguments)
    for argument in rest:
        name, equals, value = argument.partition("=")
        if name in ("--limit", "--window", "--config", "--url", "--tenant"):
            given[name] = value if equals else next(rest, "")
        elif name != "--json":
            print(f"warning: Ignored {name!r}. See `counterfoil {NAME} --help`.", file=sys.stderr)
    limit = given.get("--limit", str(LIMIT))
    if not limit.isdecimal() or int(limit) < 1:
        raise ValueError("--limit must be a whole number, 1 or more.")
    if "--window" not in given:
        return int(limit), WINDOW_SECONDS
    from ...ledger.formats.units import SECOND, parse_duration

    return int(limit), parse_duration(given["--window"]) / SECOND


def _read_call() -> dict[str, object]:
    try:
        call = None if sys.stdin.isatty() else json.loads(sys.stdin.buffer.read())
    except ValueError:
        call = None
    if not isinstance(call, dict):
        raise ValueError("Standard input must be a JSON object with tool_name and tool_input.")
    return call


def warning_for(call: dict[str, object], limit: int, window: float, now: float) -> str | None:
    """Counts the call, and returns a warning if it has been seen more than `limit` times."""
    tool = call.get("tool_name") or call.get("tool")
    if not isinstance(tool, str):
        raise ValueError("The call has no tool_name.")
    if call.get("hook_event_name", "PreToolUse") != "PreToolUse":
        raise ValueError("Install this hook under PreToolUse only.")
    arguments = call.get("tool_input") or call.get("arguments") or {}
    # A subagent shares its parent's session but has not seen its results, so it is counted apart.
    caller = [call.get("session_id") or call.get("task_state"), call.get("agent_id")]
    count = _count(fingerprint(tool, arguments, json.dumps(caller, sort_keys=True)), window, now)
    if count <= limit:
        return None
    return (
        f"Repeated tool call detected ({count}x with identical arguments): "
        f"{tool[:_MAX_TOOL_CHARS]}. Consider a different approach instead of repeating this call, "
        "or checkpoint if you are stuck."
    )


def _state_file() -> str:
    cache = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(cache):  # A relative one would be inside the user's project.
        cache = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    if not os.path.isabs(cache):
        raise ValueError("There is no cache folder. Set HOME or XDG_CACHE_HOME.")
    folder = os.path.join(cache, "counterfoil")
    os.makedirs(folder, mode=0o700, exist_ok=True)
    return os.path.join(folder, "loop-hook")


def _count(call: str, window: float, now: float) -> int:
    """Records one sighting of the call, and returns how many of them have not expired.

    The file has a line "<expiry> <fingerprint>" for each sighting. A torn line is dropped.
    """
    mark = f" {call}".encode()
    with open(os.open(_state_file(), os.O_RDWR | os.O_CREAT, 0o600), "r+b") as state:
        _lock(state.fileno())
        lines = [line for line in state.read().splitlines() if _expiry(line) > now]
        lines = [*lines, b"%.3f%b" % (now + window, mark)][-_MAX_SIGHTINGS:]
        state.seek(0)
        state.write(b"\n".join(lines) + b"\n")
        state.truncate()
    return sum(line.endswith(mark) for line in lines)


def _expiry(line: bytes) -> float:
    try:
        return float(line.partition(b" ")[0])
    except ValueError:
        return 0


def _lock(descriptor: int) -> None:
    give_up = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > give_up:
                raise TimeoutError("Another process holds the lock on its counts.") from None
            time.sleep(0.002)
