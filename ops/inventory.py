"""`capabilities`: what is declared, and what of it is built."""

from collections import Counter

from ..ledger.handlers import Builds
from .invocation import Invocation
from .terminal import notice


def show_capabilities(invocation: Invocation) -> bool:
    config, out = invocation.config(required=True), invocation.out
    builds = Builds(config.folder)
    rows = []
    for capability in sorted(config.capabilities, key=lambda capability: capability.id):
        build = builds.of(capability)
        out.result(
            {
                "id": capability.id,
                "state": build.state,
                "detail": build.detail,
                "description": capability.description,
                "handler": capability.handler,
                "effect": capability.effect,
                "enabled": capability.enabled,
                "required_outputs": capability.required_outputs,
            }
        )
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
