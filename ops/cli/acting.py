"""Commands that ask for actions, or decide about them."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from .command import command

if TYPE_CHECKING:
    from .invocation import Invocation

File = Annotated[str, typer.Argument(help="JSON, JSON Lines or YAML; - for standard input.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="The action's id.")]
By = Annotated[str | None, typer.Option(help="Who decides. Else your login name.")]
Note = Annotated[str | None, typer.Option(help="Why, for the record.")]
IfRevision = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="Decide only if it was not dispatched or retried since this revision."
    ),
]


@command("Act")
async def execute(
    invocation: "Invocation",
    file: File,
    timeout: Annotated[
        str | None, typer.Option(help="Stop waiting after this, such as 2m.")
    ] = None,
) -> bool:
    """Submit a file of actions, work, and wait until each is final or needs a person."""
    from .actions import execute_file

    return await execute_file(invocation, file, timeout)


@command("Act")
async def submit(invocation: "Invocation", file: File) -> bool:
    """Submit a file of actions, for workers to perform."""
    from .actions import submit_file

    return await submit_file(invocation, file)


@command("Act")
async def ingest(
    invocation: "Invocation",
    source: Annotated[str, typer.Argument(help="The id of a source in the config.")],
    file: File,
    act: Annotated[
        bool, typer.Option("--act", help="Apply the source's triggers and settles too.")
    ] = False,
) -> bool:
    """Backfill a provider's payloads. They have no signatures, and are marked as such."""
    from .webhooks import ingest_file

    await ingest_file(invocation, source, file, act=act)
    return True


async def _decide(
    invocation: "Invocation",
    verb: Literal["approve", "deny", "cancel", "retry", "resolve"],
    action_id: str,
    **more: Any,
) -> bool:
    from ...producers.actions.decisions import Decision, apply

    async with invocation.tenant_ledger() as tenant:
        invocation.out.records([await apply(tenant, Decision(verb, action_id, **more))])
    return True


@command("Decide")
async def approve(
    invocation: "Invocation",
    action_id: Id,
    digest: Annotated[str | None, typer.Option(help="Approve only if this is its digest.")] = None,
    by: By = None,
    note: Note = None,
    if_revision: IfRevision = None,
) -> bool:
    """Let an action that awaits approval go ahead."""
    return await _decide(
        invocation, "approve", action_id, by=by, note=note, digest=digest, if_revision=if_revision
    )


@command("Decide")
async def deny(
    invocation: "Invocation",
    action_id: Id,
    by: By = None,
    note: Note = None,
    if_revision: IfRevision = None,
) -> bool:
    """Turn down an action that awaits approval."""
    return await _decide(invocation, "deny", action_id, by=by, note=note, if_revision=if_revision)


@command("Decide")
async def cancel(
    invocation: "Invocation",
    action_id: Id,
    by: By = None,
    note: Note = None,
    if_revision: IfRevision = None,
) -> bool:
    """Cancel an action that is still waiting."""
    return await _decide(invocation, "cancel", action_id, by=by, note=note, if_revision=if_revision)


@command("Decide")
async def retry(
    invocation: "Invocation",
    action_id: Id,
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
) -> bool:
    """Queue a failed action again."""
    return await _decide(
        invocation, "retry", action_id, by=by, note=note, if_revision=if_revision, new_key=new_key
    )


@command("Decide")
async def resolve(
    invocation: "Invocation",
    action_id: Id,
    outcome: Annotated[Literal["succeeded", "failed"], typer.Argument()],
    note: Annotated[str, typer.Option(help="How the outcome is known.")],
    receipt: Annotated[str | None, typer.Option(help="The receiver's id for it.")] = None,
    by: By = None,
    if_revision: IfRevision = None,
) -> bool:
    """Settle an action whose outcome is unknown or pending."""
    return await _decide(
        invocation,
        "resolve",
        action_id,
        by=by,
        note=note,
        outcome=outcome,
        receipt=receipt,
        if_revision=if_revision,
    )
