"""Checks that a store's servers are set up to keep what they acknowledge."""

import asyncio
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from ..errors import StoreUnavailable
from .connection import Connection, script
from .errors import CommandRefused, cannot_evict, unavailable
from .node import Node

_ACCEPT = "or accept the risk with `store: {durability: relaxed}`."


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    text: str


async def inspect_server(connection: Connection, wait_replicas: int = 0) -> list[Finding]:
    """Checks every primary. A shard that is down is only a warning, so other tenants can start."""
    if connection.in_memory:
        return [Finding("ok", "memory:// is a throw-away store: it keeps nothing.")]
    inspections = (_inspect(connection, n, wait_replicas) for n in await connection.primaries())
    results = await asyncio.gather(*inspections, return_exceptions=True)
    some_answered = any(isinstance(result, list) for result in results)
    findings: list[Finding] = []
    for result in results:
        if isinstance(result, StoreUnavailable) and some_answered:
            findings.append(Finding("warning", f"A shard could not be checked. {result}"))
        elif isinstance(result, BaseException):
            raise result
        else:
            findings += result
    return list(dict.fromkeys(findings))


async def inspect_replicas(connection: Connection, wanted: int) -> list[Finding]:
    """Checks that each primary is up, and has the replicas that `wait_replicas` asks for."""
    findings = []
    for node in [] if connection.in_memory else await connection.primaries():
        store = f"The store at {connection.name_of(node)}"
        try:
            online = _replicas_online(await _info(connection, node))
        except StoreUnavailable as error:
            findings.append(Finding("error", str(error)))
            continue
        if wanted and online is not None:
            text = f"{store} has {online} of the {wanted} replicas that store.wait_replicas needs."
            if online < wanted:
                remedy = "It acknowledges nothing. Bring a replica back, or lower the setting."
                findings.append(Finding("error", f"{text} {remedy}"))
            else:
                findings.append(Finding("ok", text))
    return findings


async def inspect_crash_recovery(connection: Connection) -> list[Finding]:
    """Warns of a primary that would load a file torn by a crash. `aof.py` explains the harm."""
    findings = []
    for node in [] if connection.in_memory else await connection.primaries():
        try:
            if await _setting(connection, node, "appendonly") != "yes":
                continue  # `inspect_server` reports that, and a server that hides its settings.
            loads_torn_files = await _setting(connection, node, "aof-load-truncated") == "yes"
        except StoreUnavailable:
            continue
        if loads_torn_files:
            findings.append(
                Finding(
                    "warning",
                    f"The store at {connection.name_of(node)} has aof-load-truncated yes, so a "
                    "crash during a commit can lose acknowledged actions at a later restart, and "
                    'repeat effects. Set it to no and run BGREWRITEAOF. "After a crash" in '
                    "docs/deployment.md shows how the server can still restart by itself.",
                )
            )
    return findings


async def inspect_eviction_rights(connection: Connection) -> list[Finding]:
    """Only a store with a history needs these rights, and it can copy without them."""
    findings = []
    for node in await connection.primaries():
        with suppress(StoreUnavailable):  # `inspect_replicas` reports that.
            source = script("forbidden").source
            if commands := await _ask(connection, node, "EVAL", source, 0, "evict"):
                refusal = cannot_evict(connection.name_of(node), [c.decode() for c in commands])
                findings.append(Finding("error", str(refusal)))
    return findings


async def _inspect(connection: Connection, node: Node, wait_replicas: int) -> list[Finding]:
    info = await _info(connection, node)
    if info.get("loading") == "1":  # While it loads, it wrongly says that appendonly is off.
        raise unavailable(connection.name_of(node), "it is still loading its data")
    store = f"The store at {connection.name_of(node)}"
    findings = [
        _version(store, info.get("redis_version"), info.get("valkey_version")),
        _eviction(store, info.get("maxmemory_policy")),
        _durability(
            store,
            info.get("aof_enabled"),
            await _setting(connection, node, "appendfsync"),
            await _setting(connection, node, "no-appendfsync-on-rewrite"),
        ),
    ]
    # A server that refuses this has no ACLs to ask about, or refuses every script before it writes.
    if commands := await _ask(connection, node, "EVAL", script("forbidden").source, 0):
        forbidden = b", ".join(commands).decode()
        remedy = "so a commit could stop halfway. Allow that in its ACL."
        findings.append(
            Finding("error", f"{store} forbids this user {forbidden} on the keys cf:*, {remedy}")
        )
    if _replicas_online(info) and not wait_replicas:
        risk = "so a failover can lose acknowledged actions and repeat effects"
        remedy = f"Set `store: {{wait_replicas: 1}}`, {_ACCEPT}"
        findings.append(
            Finding("warning", f"{store} has replicas that nothing waits for, {risk}. {remedy}")
        )
    return findings


async def _ask(connection: Connection, node: Node, *command: object) -> Any:
    """Returns None if the command is refused, as managed servers refuse CONFIG."""
    try:
        return await connection.call(*command, on=node)
    except CommandRefused:
        return None


async def _info(connection: Connection, node: Node) -> dict[str, str]:
    text = (await _ask(connection, node, "INFO") or b"").decode(errors="replace")
    return dict(line.split(":", 1) for line in text.splitlines() if ":" in line)


def _replicas_online(info: dict[str, str]) -> int | None:
    if "connected_slaves" not in info:
        return None
    return sum(name.startswith("slave") and "state=online" in said for name, said in info.items())


async def _setting(connection: Connection, node: Node, name: str) -> str | None:
    reply = await _ask(connection, node, "CONFIG", "GET", name)
    return reply[1].decode() if reply else None


def _version(store: str, version: str | None, valkey: str | None) -> Finding:
    if valkey is not None:  # Every Valkey also calls itself Redis 7.2.4.
        return Finding("ok", f"{store} is Valkey {valkey}.")
    if version is None:
        return Finding("ok", "The server does not tell its version.")
    if int(version.partition(".")[0]) < 7:
        return Finding("error", f"{store} is Redis {version}. Use Redis 7.0 or later, or Valkey.")
    return Finding("ok", f"{store} speaks Redis {version}.")


def _eviction(store: str, policy: str | None) -> Finding:
    if policy is None:
        return Finding(
            "warning",
            f"{store} hides INFO, so Counterfoil could not check maxmemory-policy. "
            f"Allow INFO, {_ACCEPT}",
        )
    if policy != "noeviction":
        return Finding(
            "error",
            f"{store} has maxmemory-policy {policy}, so it may drop the record of an action, "
            "which could then run twice. Set maxmemory-policy to noeviction.",
        )
    return Finding("ok", "maxmemory-policy is noeviction.")


def _durability(
    store: str, append_only: str | None, fsync: str | None, lapses: str | None
) -> Finding:
    if append_only == "0":
        cause = "has appendonly no, so a crash can lose acknowledged actions"
    elif append_only is None or fsync is None:
        cause = "hides its settings, so Counterfoil could not check appendfsync"
    elif fsync != "always":
        cause = f"has appendfsync {fsync}, so a crash can lose acknowledged actions"
    elif lapses == "yes":
        return Finding(
            "warning",
            f"{store} has no-appendfsync-on-rewrite yes, so a crash during a rewrite can lose "
            f"acknowledged actions. Set it to no, {_ACCEPT}",
        )
    else:
        return Finding("ok", "appendonly is on, with appendfsync always.")
    return Finding(
        "warning", f"{store} {cause}. Set appendonly yes and appendfsync always, {_ACCEPT}"
    )
