"""Translates redis-py's errors into ours, whose messages name the store and the remedy."""

import os
from pathlib import Path
from urllib.parse import unquote

from redis import exceptions

from ..errors import StoreError, StoreUnavailable
from .embedded.supervisor import is_nearly_full

_TEMPORARY = ("MISCONF", "BUSY", "LOADING", "NOREPLICAS")
# redis-py has a class for some codes, and leaves the others at the start of the error's text.
_ELSEWHERE = (exceptions.ReadOnlyError, exceptions.TryAgainError, exceptions.ClusterDownError)
_ELSEWHERE_CODES = ("UNBLOCKED", "REDIRECT")


class CommandRefused(StoreError):
    """The server answered with an error that waiting will not cure."""


class ScriptNotCached(StoreError):
    """The server does not know a script by its hash, so the source has to be sent."""


def points_elsewhere(error: exceptions.RedisError) -> bool:
    """Whether the server is not, or not just now, the primary for the command's keys."""
    return isinstance(error, _ELSEWHERE) or str(error).startswith(_ELSEWHERE_CODES)


def unavailable(store: str, cause: str) -> StoreUnavailable:
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return StoreUnavailable(
            f"The store at {store} is not trusted ({cause}). Nothing was acknowledged. "
            "Name your authority's certificate: rediss://host?ssl_ca_certs=FILE."
        )
    remedy = "Check the server"
    # A full disk stops Redis without a word to its clients. The embedded one's socket is on it.
    folder = Path(unquote(store.removeprefix("unix://"))).parent
    if store.startswith("unix://") and os.path.isdir(folder) and is_nearly_full(folder):
        remedy = f"The disk that holds {folder} is full, or nearly so. Free some space"
    return StoreUnavailable(
        f"The store at {store} is unavailable ({cause}). Nothing was acknowledged. "
        f"{remedy}, then try again with the same action ids."
    )


def too_few_replicas(store: str, reached: int, wanted: int) -> StoreUnavailable:
    return StoreUnavailable(
        f"The store at {store} has too few replicas: {reached} confirmed in time, and "
        f"store.wait_replicas is {wanted}. Nothing was acknowledged. Bring a replica back or "
        "lower the setting, then try again with the same action ids."
    )


def queue_on_cluster(store: str) -> StoreError:
    return StoreError(
        f"The server at {store} is a Redis Cluster, on which the RQ queue cannot run. Name a "
        "server that is not in a cluster for it: `store: {queue_url: redis://host:6379}`."
    )


def cannot_evict(store: str, names: list[str]) -> StoreError:
    return StoreError(
        f"The store at {store} forbids this user {' and '.join(names)}, so nothing is evicted and "
        f"Redis keeps growing. Add `+{' +'.join(names).lower()}` to the user's ACL."
    )


def refusal(store: str, error: exceptions.RedisError) -> StoreError:
    if isinstance(error, exceptions.NoScriptError):
        return ScriptNotCached()
    if isinstance(error, exceptions.OutOfMemoryError) or "maxmemory" in str(error):
        return StoreUnavailable(
            f"The store at {store} is full (out of memory). Nothing was acknowledged. "
            "Raise its maxmemory, then try again with the same action ids."
        )
    if str(error).startswith("NOEVICT "):  # This is how `lua/evict.lua` names what it may not run.
        return cannot_evict(store, str(error).split()[1:])
    if str(error).startswith(_TEMPORARY):
        return unavailable(store, str(error).partition(". ")[0])
    if isinstance(error, exceptions.AuthenticationError):
        return StoreError(
            f"The store at {store} refused the credentials. Check the user and password."
        )
    if isinstance(error, exceptions.ClusterCrossSlotError):  # Only the queue's keys span slots.
        return queue_on_cluster(store)
    if isinstance(error, exceptions.NoPermissionError):
        return CommandRefused(
            f"The store at {store} refused a command: {error}. Allow it in this user's ACL."
        )
    return CommandRefused(f"The store at {store} refused a command: {error}")
