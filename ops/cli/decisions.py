"""The commands with which a person decides about one action."""

from typing import Annotated, Literal

import typer

from ...producers.actions.decisions import Decision, apply
from .inputs import ActionId, flag, option
from .invocation import Invocation

By = Annotated[str | None, option("Who decides. Else your login name.")]
Note = Annotated[str | None, option("Why, for the record.")]
IfRevision = Annotated[
    int | None,
    option("Decide only if it was not dispatched or retried since this revision.", "N"),
]


async def _decide(invocation: Invocation, decision: Decision) -> None:
    async with invocation.tenant_ledger() as tenant:
        invocation.out.records([await apply(tenant, decision)])


async def approve(
    invocation: Invocation,
    action_id: ActionId,
    digest: Annotated[str | None, option("Approve only if this is its digest.")] = None,
    by: By = None,
    note: Note = None,
    if_revision: IfRevision = None,
) -> None:
    """Let an action that awaits approval go ahead."""
    decision = Decision("approve", action_id, by, note, digest, if_revision=if_revision)
    await _decide(invocation, decision)


async def deny(
    invocation: Invocation,
    action_id: ActionId,
    by: By = None,
    note: Note = None,
    if_revision: IfRevision = None,
) -> None:
    """Turn down an action that awaits approval."""
    await _decide(invocation, Decision("deny", action_id, by, note, if_revision=if_revision))


async def cancel(
    invocation: Invocation,
    action_id: ActionId,
    by: By = None,
    note: Note = None,
    if_revision: IfRevision = None,
) -> None:
    """Cancel an action that is still waiting."""
    await _decide(invocation, Decision("cancel", action_id, by, note, if_revision=if_revision))


async def retry(
    invocation: Invocation,
    action_id: ActionId,
    by: By = None,
    note: Note = None,
    if_revision: IfRevision = None,
    new_key: Annotated[
        bool,
        flag(
            "--new-key",
            "Send it under a new idempotency key, if the receiver replays its first error. "
            "The receiver can then no longer tell that it is a repeat.",
        ),
    ] = False,
) -> None:
    """Queue a failed action again."""
    decision = Decision("retry", action_id, by, note, if_revision=if_revision, new_key=new_key)
    await _decide(invocation, decision)


async def resolve(
    invocation: Invocation,
    action_id: ActionId,
    outcome: Annotated[Literal["succeeded", "failed"], typer.Argument()],
    note: Annotated[str, option("How the outcome is known.")],
    receipt: Annotated[str | None, option("The receiver's id for it.")] = None,
    by: By = None,
    if_revision: IfRevision = None,
) -> None:
    """Settle an action whose outcome is unknown or pending."""
    decision = Decision(
        "resolve", action_id, by, note, outcome=outcome, receipt=receipt, if_revision=if_revision
    )
    await _decide(invocation, decision)
