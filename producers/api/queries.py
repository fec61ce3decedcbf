"""Routes that only read: a list and a look-up for each kind of record, and the check of claims."""

from functools import cache
from typing import Any, Final, get_type_hints

from fastapi import FastAPI, Response
from pydantic import ConfigDict, Field, create_model

from ...ledger.errors import InputError
from ...projections.claims.statements import Claim, check_claim
from ...projections.claims.verdicts import Verdict
from ...projections.queries import events
from ...projections.queries.actions import get_action
from ...projections.queries.calls import get_call
from ...projections.queries.filters import Filters
from ...projections.queries.limits import get_budget
from ...projections.queries.pages import MAX_PAGE, Paging
from ...projections.queries.pauses import as_seen, get_pause
from ...projections.queries.records import Record
from ...projections.queries.registry import KINDS
from ...projections.queries.webhooks import get_webhook
from . import event_stream
from .access import READ_BODIES, READ_NUMBERS, READ_PAYLOAD_ARGS, Caller, Reader
from .listings import listing_for
from .long_polls import WaitQuery, awaited
from .messages import Parameters, answer, read_query, takes
from .problems import documented

_PAST_IS_STILL: Final = "The past does not change. Leave `at` out to wait or to stream."


class Count(Record):
    """The fields that were counted by, and how many records have these values in them."""

    model_config = ConfigDict(extra="allow")
    count: int


class CountPage(Record):
    """The answer to `count_by`. It is never split, so `next` is null."""

    items: list[Count]
    next: None


class PageQuery(Parameters):
    limit: int = Field(100, ge=1, le=MAX_PAGE, description="The most records on a page.")
    cursor: str | None = Field(None, description="The `next` of the page before.")
    newest_first: bool = False
    count_by: list[str] | None = Field(
        None, description="Counts every match by these fields, or by year, month, day or hour."
    )


def _text(meaning: str) -> Any:
    return str | None, Field(None, min_length=1, description=meaning)


def _flag(meaning: str) -> Any:
    return bool, Field(False, description=meaning)


_ANY_OF: Final = list[str] | None, Field(None, description="One or more, repeated or with commas.")
# A filter that is not listed here is a text, which the record's field of that name must equal.
_FILTERS: Final = {
    **dict.fromkeys(("status", "reason", "held_by", "phase", "transfer"), _ANY_OF),
    "receipt": (list[str] | None, Field(None, description="A receipt's id. It may be repeated.")),
    "since": _text("A duration such as 24h, or a time."),
    "until": _text("Only what came before this time, or before so long ago."),
    "about": _text("Only what is about this person."),
    "key": _text("The budgets that have a `key`, as they stand for this value."),
    "search": _text("Only what holds this text, in any letter case."),
    "where": _text("Only records for which this condition is true."),
    "at": _text("As it stood at this seq or time, or so long ago."),
    "after": _text("Only events after this seq."),
    "contradicted": _flag("Only actions that later evidence disputes."),
    "stale": _flag("Only calls whose end never came."),
    "bodies": _flag("With their bodies. For auditor and admin keys."),
    "follow": _flag("Stream, as `Accept: text/event-stream` does."),
}


def install(app: FastAPI) -> None:
    for kind in KINDS:
        record = get_type_hints(KINDS[kind].one)["return"]
        _install_list(app, kind, record)
        _install_one(app, kind, record)
    app.post(
        "/v1/claims",
        name="check_claim",
        summary="Check a claim against the ledger",
        response_model=Verdict,
        response_description="The verdict, whichever it is.",
        responses=documented(400, 401, 413, 503),
        openapi_extra=takes(body=Claim),
    )(_check_claim)


async def _check_claim(caller: Reader) -> Response:
    claim, payloads = await caller.json(), caller.may(READ_PAYLOAD_ARGS)
    return answer(await check_claim(caller.tenant, claim, reads_payloads=payloads))


@cache
def _parameters(base: type[Parameters], *names: str) -> Any:
    fields = {name: _FILTERS.get(name) or _text(f"Only those of this {name}.") for name in names}
    return create_model(base.__name__, __base__=base, **fields)


@cache
def _page_of(record: Any) -> Any:
    name = f"{record.__name__}Page"
    return create_model(name, __base__=Record, items=list[record], next=str | None)


def _read_query(caller: Caller, kind: str, model: Any) -> Any:
    query = read_query(caller.request, model)
    if kind == "config" or getattr(query, "bodies", False):
        caller.require(READ_BODIES)
    return query


def _install_list(app: FastAPI, kind: str, record: Any) -> None:
    readable, streams = KINDS[kind], kind == "events"
    model = _parameters(PageQuery, *readable.listing.takes, "at", *["follow"] * streams)
    page_of = _page_of(record)
    stream = {"content": {event_stream.MEDIA_TYPE: {"schema": {"type": "string"}}}}
    resume = ("Last-Event-ID", "Streams resume after this seq.")

    @app.get(
        f"/v1/{kind}",
        name=f"list_{kind}",
        response_model=page_of | CountPage,
        response_description="A page. It may be short, or empty, and still have a `next`.",
        responses=({200: stream} if streams else {}) | documented(400, 401, 403, 404, 503),
        openapi_extra=takes(query=model, header=resume if streams else None),
    )
    async def list_records(caller: Reader) -> Response:
        query = _read_query(caller, kind, model)
        accepted = caller.request.headers.get("accept", "")
        if streams and (query.follow or event_stream.MEDIA_TYPE in accepted):
            return await _stream(caller, query)
        listing = await _listing(caller, kind, query)
        if query.count_by is not None:
            if query.cursor:
                raise InputError("Counts come on one page. Leave `cursor` out.")
            counts = await listing.counts(query.count_by)
            return answer(CountPage.model_validate({"items": counts, "next": None}))
        page = await listing.page(Paging(query.limit, query.cursor, query.newest_first))
        return answer(page_of.model_validate(page._asdict()))


async def _listing(caller: Caller, kind: str, query: Any) -> Any:
    filters = Filters(**query.model_dump(include=set(KINDS[kind].listing.takes)))
    tenant = await caller.ledger_at(query.at, kind)
    return listing_for(caller, KINDS[kind].listing, tenant, filters, query.count_by)


async def _stream(caller: Caller, query: Any) -> Response:
    if query.at is not None:
        raise InputError(_PAST_IS_STILL)
    if query.count_by is not None:
        raise InputError("A count is made once. Leave `count_by` out to stream.")
    # A browser resumes with the same URL, so the header overrides the query.
    after = caller.request.headers.get("last-event-id") or query.cursor or query.after
    start = str(events.parse_seq(after or 0))
    listing = await _listing(caller, "events", query.model_copy(update={"after": start}))
    await listing.window()  # A time that cannot be read is refused before the stream opens.
    return event_stream.EventStream(caller, listing)


def _install_one(app: FastAPI, kind: str, record: Any) -> None:
    with_bodies = _parameters(Parameters, "bodies")
    models = {"actions": WaitQuery, "events": with_bodies, "webhooks": with_bodies}
    models["budgets"] = _parameters(Parameters, "key")
    model = _parameters(models.get(kind, Parameters), "at")
    singular = kind.removesuffix("s")

    @app.get(
        f"/v1/{kind}/{{id:any_id}}",
        name=f"get_{singular}",
        response_model=record,
        response_description="The record, whatever its status.",
        responses=documented(400, 401, 403, 404, 503),
        openapi_extra=takes(query=model),
    )
    async def get_record(id: str, caller: Reader) -> Response:
        query = _read_query(caller, kind, model)
        tenant = await caller.ledger_at(query.at, singular)
        if kind == "actions":
            if query.wait and query.at is not None:
                raise InputError(_PAST_IS_STILL)
            return answer(await awaited(caller, await get_action(tenant, id), query))
        if kind == "budgets":
            return answer(await get_budget(tenant, id, query.key))
        if kind == "events":
            return answer(await events.get_event(tenant, id, bodies=query.bodies))
        if kind == "calls":
            return answer(await get_call(tenant, id, numbers=caller.may(READ_NUMBERS)))
        if kind == "webhooks":
            return answer(await get_webhook(tenant, id, bodies=query.bodies))
        if kind == "pauses":
            return answer(as_seen(await get_pause(tenant, id), caller.sight))
        return answer(await KINDS[kind].one(tenant, id))
