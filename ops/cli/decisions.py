"""The commands with which a person decides about one action."""

from typing import Annotated, Any, Literal

import typer

from ...producers.actions.decisions import Decision, apply
from .invocation import Invocation
from .options import ActionId

By = Annotated[str | None, typer.Option(help="Who decides. Else your login name.")]
Note = Annotated[str | None, typer.Option(help="Why, for the record.")]
IfRevision = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="Decide only if it was not dispatched or retried since this revision."
    ),
]


async def _decide(
    invocation: Invocation,
    verb: Literal["approve", "deny", "cancel", "retry", "resolve"],
    action_id: str,
    **more: Any,
) -> None:
    async with invocation.tenant_ledger() as tenant:
        invocation.out.records([await apply(tenant, Decision(verb, action_id, **more))])


async def approve(
    invocation: Invocation,
    action_id: ActionId,
    digest: Annotated[str | None, typer.Option(help="Approve only if this is its digest.")] = None,
    by: By = None,
    note: Note = None,
    if_revision: IfRevision = None,
) -> None:
    """Let an action that awaits approval go ahead."""
    await _decide(
        invocation, "approve", action_id, by=by, note=note, if_revision=if_revision, digest=digest
    )


async def deny(
    invocation: Invocation,
    action_id: ActionId,
    by: By = None,
    note: Note = None,
    if_revision: IfRevision = None,
) -> None:
    """Turn down an action that awaits approval."""
    await _decide(invocation, "deny", action_id, by=by, note=note, if_revision=if_revision)


async def cancel(
    invocation: Invocation,
    action_id: ActionId,
    by: By = None,
    note: Note = None,
    if_revision: IfRevision = None,
) -> None:
    """Cancel an action that is still waiting."""
    await _decide(invocation, "cancel", action_id, by=by, note=note, if_revision=if_revision)


async def retry(
    invocation: Invocation,
    action_id: ActionId,
    by: By = None,
    note: Note = None,
    if_revision: IfRevision = None,
    new_key: Annotated[
        bool,
        typer.Option(
            "--new-key",
            help="Send it under a new idempotency key, if the receiver replays its first error. "
            "The receiver can then no longer tell that it is a repeat.",
        ),
    ] = False,
) -> None:
    """Queue a failed action again."""
    await _decide(
        invocation, "retry", action_id, by=by, note=note, if_revision=if_revision, new_key=new_key
    )


async def resolve(
    invocation: Invocation,
    action_id: ActionId,
    outcome: Annotated[Literal["succeeded", "failed"], typer.Argument()],
    note: Annotated[str, typer.Option(help="How the outcome is known.")],
    receipt: Annotated[str | None, typer.Option(help="The receiver's id for it.")] = None,
    by: By = None,
    if_revision: IfRevision = None,
) -> None:
    """Settle an action whose outcome is unknown or pending."""
    await _decide(
        invocation,
        "resolve",
        action_id,
        by=by,
        note=note,
        if_revision=if_revision,
        outcome=outcome,
        receipt=receipt,
    )
