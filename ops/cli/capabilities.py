"""The `capabilities` command, which lists what is declared and how much of it is built."""

import os
from collections import Counter

from ...ledger.config.file import load_config
from ...ledger.config.handlers import Builds
from ...ledger.config.schema import Config
from ...ledger.errors import StoreError
from ...projections.queries.configs import with_logged_tools
from ..output.terminal import notice
from .invocation import Invocation

_SHOWN_FIELDS = ("description", "handler", "effect", "enabled", "required_outputs")


async def config_with_tools(invocation: Invocation) -> Config:
    """Returns the config together with the tools that a Toolbox has logged in the store.

    No handler is ever loaded from the store. With neither a file nor such tools, it fails.
    """
    config = invocation.config()
    named = invocation.url or os.environ.get("COUNTERFOIL_URL", "").strip()
    if named or (config.folder / ".counterfoil").is_dir():  # Looking must not create a store.
        try:
            async with invocation.unchecked_ledger(config) as ledger:
                config = await with_logged_tools(ledger.tenant(invocation.tenant), config)
        except StoreError as error:
            if config.document is None:
                raise
            notice(f"warning: Tools of a Toolbox, if any, are left out. {error}")
    return load_config(required=True) if config.document is None else config


async def capabilities(invocation: Invocation) -> bool:
    """List the declared capabilities, and whether each is built."""
    config, out = await config_with_tools(invocation), invocation.out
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
