"""The pages of actions: the list, one action, and a decision about it."""

from contextlib import suppress
from typing import cast, get_args

from starlette.responses import Response

from ...ledger.errors import Conflict, InputError, NotFound
from ...producers import decisions
from ...producers.api.problems import Problem, problem_for
from ...producers.decisions import Decision, Verb
from ...projections.action_indexes import Shelves
from ...projections.action_queries import get_action, list_actions, records
from ...projections.actions import STATUSES, ActionState
from ...projections.config_queries import config_of
from ...projections.ledger import TenantLedger
from ...projections.paging import Page, one_of
from ...projections.records import Action
from ..monitoring.logs import ACTIVITY
from .cases import cases_of
from .forms import read_form
from .listings import timeline
from .rendering import link, redirect
from .searching import search
from .visit import Visit


async def show_list(visit: Visit) -> Response:
    tenant = await visit.ledger()
    status, capability = visit.given("status"), visit.given("capability")
    disputed = status == "contradicted"
    statuses = one_of("status", None if disputed else status, STATUSES)
    run, exact = visit.query.get("run"), None
    if text := visit.given("q"):
        with suppress(NotFound):
            exact = await get_action(tenant, text)
        page = await _search(visit, tenant, text, statuses, disputed)
    else:
        page = await list_actions(
            tenant,
            visit.paging,
            status=statuses,
            capability=capability,
            run=run,
            contradicted=disputed,
        )
    declared = (await config_of(tenant)).by_id
    return visit.render(
        "actions",
        page=page,
        exact=None if exact in page.items else exact,
        statuses=[*STATUSES, "contradicted"],
        capabilities=list(declared),
    )


async def _search(
    visit: Visit, tenant: TenantLedger, text: str, statuses: list[str], disputed: bool
) -> Page[Action]:
    capability, run = visit.given("capability"), visit.query.get("run")
    shelves = [Shelves.status(status) for status in statuses]
    if disputed or run:
        shelves = [Shelves.run(run) if run else Shelves.CONTRADICTED]
    elif capability and len(statuses) > 1:
        shelves = [Shelves.capability(capability)]

    def matches(action: ActionState) -> bool:
        return (
            action.status in statuses
            and capability in (None, action.capability)
            and (bool(action.contradicted) or not disputed)
        )

    page = await search(tenant, text, shelves, matches, visit.paging)
    return Page(await records(tenant, page.items), page.next)


async def show(
    visit: Visit, refusal: Problem | None = None, typed: dict[str, str] | None = None
) -> Response:
    """After a decision that was refused, what was typed is kept."""
    tenant = await visit.ledger()
    (case,) = await cases_of(visit, tenant, [visit.id])
    events = await timeline(visit, tenant, action=visit.id)
    status = refusal.status if refusal else 200
    return visit.render(
        "action", status, case=case, events=events, refusal=refusal, typed=typed or {}
    )


async def decide(visit: Visit) -> Response:
    form = await read_form(visit.request, visit.token)
    visit.require("decide")
    await visit.confirm()  # A form can be held back for as long as its sender likes.
    try:
        decision = _decision(visit, form)
        action = await decisions.apply(visit.tenant, decision)
    except (Conflict, InputError) as error:
        return await show(visit, problem_for(error), form)
    fields = {
        "event": "decided",
        "tenant": action.tenant,
        "action_id": action.action_id,
        "decision": decision.verb,
        "actor": visit.actor,
    }
    ACTIVITY.info("Someone decided about an action.", extra={"fields": fields})
    if form.get("back") == "overview":
        return redirect(link("", decided=visit.id))
    return redirect(link("action", id=visit.id))


def _decision(visit: Visit, form: dict[str, str]) -> Decision:
    verb = cast(Verb, form.get("verb"))
    if verb not in get_args(Verb) or visit.given("at"):
        raise InputError("That is no decision that can be made here. Use the buttons.")
    if verb == "approve" and not form.get("digest"):
        raise InputError("An approval needs the digest that was shown. Read the action again.")
    return Decision(
        verb,
        visit.id,
        by=visit.actor,
        note=form.get("note", "").replace("\r\n", "\n").strip() or None,
        digest=form.get("digest"),
        outcome=form.get("outcome"),
        receipt=form.get("receipt", "").strip() or None,
    )
