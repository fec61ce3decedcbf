"""Whether a server keeps what it acknowledges."""

from typing import Literal, NamedTuple

from .connection import CommandRefused, Connection

_ACCEPT = "or accept the risk with `store: {durability: relaxed}`."


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    text: str


async def inspect_server(connection: Connection) -> list[Finding]:
    if connection.in_memory:
        return [Finding("ok", "memory:// is a throw-away store: it keeps nothing.")]
    info = await _info(connection)
    store = f"The store at {connection.name}"
    return [
        _version(store, info.get("redis_version"), info.get("valkey_version")),
        _eviction(store, info.get("maxmemory_policy")),
        _durability(
            store,
            info.get("aof_enabled"),
            await _setting(connection, "appendfsync"),
            await _setting(connection, "no-appendfsync-on-rewrite"),
        ),
    ]


async def _info(connection: Connection) -> dict[str, str]:
    try:
        text = (await connection.call("INFO")).decode(errors="replace")
    except CommandRefused:
        return {}
    return dict(line.split(":", 1) for line in text.splitlines() if ":" in line)


async def _setting(connection: Connection, name: str) -> str | None:
    try:
        reply = await connection.call("CONFIG", "GET", name)
    except CommandRefused:  # Managed servers hide CONFIG.
        return None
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
