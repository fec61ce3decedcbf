"""Checks that a model labelled local really is, since Ollama can forward a call to the cloud."""

from typing import Any, NamedTuple

from ...ledger.config.models import Model, Pool, Privacy
from ...ledger.events.evidence import Evidence
from ...producers.models.privacy import NEVER_IN_THE_CLOUD, Work, privacy_refusal, why_cloud
from .client import Deadline, ModelClient
from .replies import Fault, failed, json_object

_NO_SUCH_ROUTE = (404, 405, 501)


class Place(NamedTuple):
    local: bool
    ollama: bool  # This is also true of an Ollama that is called by its OpenAI-compatible route.
    name: str  # What to call the model in a request.


def ollama_root(model: Model) -> str:
    return model.base_url.removesuffix("/v1")


async def listing(
    client: ModelClient, model: Model, route: str, deadline: Deadline
) -> tuple[int, list[dict[str, Any]] | None]:
    """Fetches one of Ollama's lists, and returns the HTTP status and the entries for this model.

    In place of the entries it returns None if the reply is not such a list.
    """
    url = f"{ollama_root(model)}/api/{route}"
    try:
        reply = await client.send(url, model.api_key, None, deadline, local=True)
    except Fault as fault:
        raise Fault(fault.evidence) from None  # No model was at work, so nothing is owed.
    body = json_object(reply.text) or {}
    # Some builds of llama.cpp answer here too, with OpenAI's `data` beside the list.
    if reply.status != 200 or not isinstance(listed := body.get("models"), list) or "data" in body:
        return reply.status, None
    wanted = _full_name(model.model_tag)
    return reply.status, [
        entry
        for entry in listed
        if isinstance(entry, dict)
        and wanted in (_full_name(entry.get("name")), _full_name(entry.get("model")))
    ]


def _full_name(name: object) -> str:
    text = str(name).lower().removesuffix(":local")
    text = text.removeprefix("registry.ollama.ai/").removeprefix("library/")
    return text if ":" in text.rpartition("/")[2] else f"{text}:latest"


def forwarding(entry: dict[str, Any]) -> str | None:
    """Says why a model counts as cloud, if its entry in a list or its reply shows that it does."""
    remote = entry.get("remote_host") or entry.get("remote_model")
    return f"is forwarded by its server to {str(remote)[:100]}" if remote else None


async def locate(
    client: ModelClient, model: Model, work: Work, pool: Pool, deadline: Deadline
) -> Place:
    """Finds where a call would go. Raises Fault, with nothing sent, if the work must not go."""
    place, found = Place(False, model.provider == "ollama", model.model_tag), None
    if not why_cloud(model, pool):
        status, entries = await listing(client, model, "tags", deadline)
        found = next(filter(None, map(forwarding, entries or ())), None)
        place = place._replace(local=not found, ollama=place.ollama or entries is not None)
        another_server = not place.ollama and status in (200, *_NO_SUCH_ROUTE)
        if not entries and not another_server:
            place = _unlisted(model, work.privacy, place, status, absent=entries is not None)
    if refusal := privacy_refusal(model, work, pool, found=found):
        raise failed(refusal.reason, f"{refusal.detail} Nothing was sent.")
    return place


def _unlisted(model: Model, privacy: Privacy, place: Place, status: int, *, absent: bool) -> Place:
    """Decides about a model that its server does not list. `absent` means that a list came."""
    if privacy not in NEVER_IN_THE_CLOUD and place.ollama:
        # Under this name Ollama answers 404 rather than forward.
        return place._replace(name=model.model_tag.removesuffix(":local") + ":local")
    if absent:
        detail = f"Its server does not list {model.model_tag!r}. Pull it, or correct model_tag."
        raise failed("model_not_found", detail)
    if privacy not in NEVER_IN_THE_CLOUD and status < 500:
        return place  # Ollama asks for no key, so this is another server.
    raise Fault(
        Evidence(
            "retry" if status >= 500 else "failed",
            "locality_unverified",
            f"Its server gave no list at /api/tags (HTTP {status}), so it cannot be shown to be "
            "local. Nothing was sent.",
        ),
        status=status,
    )
