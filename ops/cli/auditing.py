"""Commands of the audit."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .command import command

if TYPE_CHECKING:
    from .invocation import Invocation

Keys = Annotated[
    list[str] | None,
    typer.Option("--key", help="The public key to expect, or a file with it. May be repeated."),
]
Since = Annotated[
    Path | None,
    typer.Option(metavar="CHECKPOINT", help="An earlier checkpoint or export that it must extend."),
]
AllTenants = Annotated[bool, typer.Option("--all-tenants", help="For every tenant.")]


@command("Audit")
async def verify(
    invocation: "Invocation",
    path: Annotated[
        Path | None, typer.Argument(help="An export's folder or a proof. Else the live store.")
    ] = None,
    key: Keys = None,
    since: Since = None,
) -> bool:
    """Check that no event or body was changed, removed, inserted or moved."""
    from .audit import verification

    return await verification.verify(invocation, path, verification.expectations(key, since))


@command("Audit")
async def seal(
    invocation: "Invocation",
    all_tenants: AllTenants = False,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Make a new key, and hand every tenant over to it.")
    ] = False,
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Go on with this key, the last one being lost.")
    ] = False,
) -> bool:
    """Seal the log now, and print its signed checkpoint."""
    from .audit.seals import seal_tenants

    return await seal_tenants(
        invocation, all_tenants=all_tenants, rotate=rotate, take_over=take_over
    )


@command("Audit")
async def export(
    invocation: "Invocation",
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
) -> bool:
    """Write the log, its bodies and its checkpoints as JSON Lines. Traffic can go on meanwhile."""
    from .audit.exports import export_log

    return await export_log(invocation, folder)


@command("Audit", "import")
async def import_(
    invocation: "Invocation",
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `export` wrote.")],
    resume: Annotated[
        bool, typer.Option("--resume", help="Nothing has run since the export: let work go on.")
    ] = False,
    key: Keys = None,
    since: Since = None,
) -> bool:
    """Restore an export into an empty store. Work that may have run since waits for a person."""
    from .audit.exports import import_log
    from .audit.verification import expectations

    return await import_log(invocation, folder, expectations(key, since), resume=resume)


@command("Audit")
async def prove(
    invocation: "Invocation",
    action_id: Annotated[str, typer.Argument(metavar="ID", help="The action's id.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file. Else standard output.")
    ] = None,
) -> bool:
    """Give one action's events with proofs, which `verify` checks with no store."""
    from .audit import seals

    return await seals.prove(invocation, action_id, output)


@command("Audit")
async def erase(
    invocation: "Invocation",
    scope: Annotated[
        Literal["action", "call", "person", "run"], typer.Argument(help="What ID names.")
    ],
    id_: Annotated[str, typer.Argument(metavar="ID", help="For a person: as given in `about`.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would go.")] = False,
    by: Annotated[str | None, typer.Option(help="Who erases. Else your login name.")] = None,
) -> bool:
    """Delete args, outputs, payloads and notes for good. The log still verifies."""
    from .audit.bodies import erase_bodies

    return await erase_bodies(invocation, scope, id_, by, dry_run=dry_run)


@command("Audit")
async def archive(
    invocation: "Invocation",
    before: Annotated[str, typer.Option(help="An age such as 30d, or a time.")] = "30d",
    all_tenants: AllTenants = False,
) -> bool:
    """Move the bodies of finished work out of the store, into compressed files."""
    from .audit.bodies import archive_bodies

    return await archive_bodies(invocation, before, all_tenants=all_tenants)
