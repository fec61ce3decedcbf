"""Finds paid models for which a limit in dollars has nothing to hold."""

from collections.abc import Iterator

from ...ledger.config.schema import Config
from ...ledger.store.server_checks import Finding


def price_findings(config: Config) -> Iterator[Finding]:
    if "usd" not in config.runs.limits and not any("usd" in b.limits for b in config.budgets):
        return
    for model in config.models:
        if model.unpriced and model.in_use:
            yield Finding(
                "warning",
                f"Model {model.id!r} has no price, so a limit in usd learns its cost only from "
                "replies that carry a bill, and calls made at the same time can pass that limit. "
                "Give it a `price`.",
            )
