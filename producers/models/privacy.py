"""Checks what a model may be sent. Admission, fallback, routing and advice all use this check."""

import re
from typing import Final, NamedTuple
from urllib.parse import urlsplit

from ...ledger.config.models import PRIVACY_CLASSES, Model, Pool, Privacy, is_loopback
from ..refusals import Refusal

NEVER_IN_THE_CLOUD: Final = ("confidential", "restricted")

_CLOUD_TAG = re.compile(r":(?:[^:]*-)?cloud(?::|$)", re.IGNORECASE)


class Work(NamedTuple):
    """The properties of a request that decide where it may be sent."""

    privacy: Privacy
    local_only: bool = False


def stricter(first: Privacy, second: Privacy | None) -> Privacy:
    return max(first, second or first, key=PRIVACY_CLASSES.index)


def why_cloud(model: Model, pool: Pool) -> str | None:
    """Returns the reason why a model counts as being in the cloud, whatever it is labelled."""
    host = urlsplit(model.base_url).hostname or ""
    if model.execution == "cloud":
        return "runs in the cloud"
    if _CLOUD_TAG.search(model.model_tag.strip()):
        return "has the tag of an Ollama cloud model"
    if not is_loopback(host) and host not in (name.lower() for name in pool.local_hosts):
        return f"is at {host}, which is neither loopback nor in pool.local_hosts"
    return None


def privacy_refusal(
    model: Model, work: Work, pool: Pool, *, found: str | None = None
) -> Refusal | None:
    """Returns the reason why this work must not go to this model, if there is one.

    `found` is a reason for counting the model as cloud that was learnt from its own server.
    """
    cloud, privacy = found or why_cloud(model, pool), work.privacy
    if cloud and privacy in NEVER_IN_THE_CLOUD:
        return Refusal(
            "privacy_blocked",
            f"Model {model.id!r} {cloud}, and {privacy} work never leaves for the cloud.",
        )
    if privacy not in model.privacy_classes:
        return Refusal(
            "privacy_blocked", f"Model {model.id!r} does not list {privacy} in its privacy_classes."
        )
    if cloud and not pool.cloud_calls:
        return Refusal(
            "cloud_disabled",
            f"Model {model.id!r} {cloud}, and cloud calls are off (pool.cloud_calls).",
        )
    if cloud and work.local_only:
        return Refusal("execution_mismatch", f"Model {model.id!r} {cloud}, and this call is local.")
    return None
