"""The `replay` command, which shows what another config would have decided."""

from collections import Counter
from typing import Annotated

from ....ledger.config.file import load_config
from ....producers.audit.what_if import Redecision, redecide
from ..inputs import flag, option, require_file
from ..invocation import Invocation

_MAX_ROWS = 200


async def replay(
    invocation: Invocation,
    other: Annotated[str, option("The config to try.", "CONFIG", names=["--with"])],
    every: Annotated[bool, flag("--all", "List the unchanged ones too.")] = False,
) -> None:
    """List the admissions that another config would have decided otherwise. Nothing is written."""
    require_file(other)
    out, config = invocation.out, load_config(other, required=True)
    counts: Counter[str] = Counter()
    rows: list[Redecision] = []
    async with invocation.tenant_ledger() as tenant:
        with out.progress("Replaying") as progress:
            async for found in redecide(tenant, config, progress):
                counts.update(item.would_be if item.changed else "unchanged" for item in found)
                listed = [item for item in found if every or item.changed]
                if out.json:
                    out.records(listed)
                else:
                    rows += listed[: _MAX_ROWS + 1 - len(rows)]
    out.records(rows[:_MAX_ROWS])
    summary = ", ".join(f"{count} {what}" for what, count in counts.items()) or "none"
    hidden = " (--json lists every one)" if len(rows) > _MAX_ROWS else ""
    out.say(f"\nAdmissions under {other}: {summary}{hidden}. Nothing was written.", "bold")
