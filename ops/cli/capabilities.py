"""`capabilities`: what is declared, and what of it is built."""

import os
from collections import Counter

from ...ledger.config.file import load_config
from ...ledger.config.handlers import Builds
from ...ledger.config.schema import Config
from ...ledger.errors import StoreError
from ...ledger.storage import Store
from ...projections.ledger import Ledger
from ...projections.queries.configs import with_logged_tools
from ..output.terminal import notice
from .invocation import Invocation


async def config_with_tools(invocation: Invocation) -> Config:
    """The file, and the tools that a Toolbox has logged. No handler comes from the store."""
    config = invocation.config()
    named = invocation.url or os.environ.get("COUNTERFOIL_URL", "").strip()
    if named or (config.folder / ".counterfoil").is_dir():  # Looking must not create a store.
        try:
            config = await _with_logged_tools(invocation, config)
        except StoreError as error:
            if config.document is None:
                raise
            notice(f"warning: Tools of a Toolbox, if any, are left out. {error}")
    return load_config(required=True) if config.document is None else config


async def _with_logged_tools(invocation: Invocation, config: Config) -> Config:
    store = await Store.open(config, invocation.url, check=False)
    ledger = Ledger(store, config, Builds(config.folder), patient=False)
    try:
        return await with_logged_tools(ledger.tenant(invocation.tenant), config)
    finally:
        await ledger.close()


async def capabilities(invocation: Invocation) -> bool:
    """List the declared capabilities, and whether each is built."""
    config, out = await config_with_tools(invocation), invocation.out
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
