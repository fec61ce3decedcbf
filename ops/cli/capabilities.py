"""The `capabilities` command, which lists what is declared and how much of it is built."""

from collections import Counter

from ...ledger.config.handlers import Builds
from ..output.terminal import notice
from .invocation import Invocation

_SHOWN_FIELDS = ("description", "handler", "effect", "enabled", "required_outputs")


async def capabilities(invocation: Invocation) -> bool:
    """List the declared capabilities, and whether each is built."""
    config, out = await invocation.config_with_tools(), invocation.out
    builds = Builds(config.folder)
    rows = []
    for capability in sorted(config.capabilities, key=lambda capability: capability.id):
        build = builds.of(capability)
        declared = {name: getattr(capability, name) for name in _SHOWN_FIELDS}
        out.result({"id": capability.id, "state": build.state, "detail": build.detail} | declared)
        rows.append(
            {
                "state": build.state,
                "capability": capability.id + ("" if capability.enabled else " (disabled)"),
                "effect": capability.effect,
                "detail": build.detail,
            }
        )
    states = Counter(row["state"] for row in rows)
    summary = (
        f"{len(rows)} declared, {states['ready']} built, {states['unbuilt']} unbuilt, "
        f"{states['unresolvable']} unresolvable"
    )
    if out.json:
        notice(summary)
    elif rows:
        out.table(rows)
        out.say()
    out.say(summary)
    return not states["unresolvable"]
