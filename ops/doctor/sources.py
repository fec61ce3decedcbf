"""Finds settings of webhook sources that can never take effect."""

from collections.abc import Iterator

from ...ledger.config.schema import Config
from ...ledger.config.sources import ANY_TENANT, Source
from ...ledger.errors import suggest
from ...ledger.formats.paths import paths_in
from ...ledger.store.server_checks import Finding
from ...producers.webhooks.providers import PROVIDERS


def source_findings(config: Config) -> Iterator[Finding]:
    for source in config.sources:
        own = config.settings_of(source.tenant).sources.get(source.id)
        per_tenant = config.tenants if source.tenant == ANY_TENANT else own and own.secrets
        if not any(source.secrets) and not per_tenant:
            yield Finding(
                "warning",
                f"Source {source.id!r} has no secrets, so it refuses every webhook. Give it some.",
            )
        for settle in source.settles:
            if not any(paths_in(settle.action_id)):
                yield Finding(
                    "warning",
                    f"Source {source.id!r} settles only the action named {settle.action_id!r}. "
                    "To read the id from the payload, put braces and quotes around its path.",
                )
        yield from _event_findings(source)
    for tenant, settings in (config.tenants.all() if config.tenants else {}).items():
        for name in sorted(settings.sources.keys() - config.sources_by_id.keys()):
            yield Finding(
                "warning",
                f"Tenant {tenant} has settings for source {name!r}, which is not declared, so they "
                f"are not used. {suggest(name, config.sources_by_id)}",
            )


def _event_findings(source: Source) -> Iterator[Finding]:
    written = (name for reaction in (*source.triggers, *source.settles) for name in reaction.event)
    for name in dict.fromkeys(written):
        if correction := PROVIDERS[source.provider].correction(name):
            yield Finding(
                "warning",
                f"Source {source.id!r} waits for the event {name!r}, which {source.provider} never "
                f"sends. {correction}",
            )
