"""Decides whether a tool's call repeats an earlier one. Only what its caller chose counts.

A derived id is a hash of the args, defaults included, so that every release derives the same one.
When a default changes or a parameter is added, the id therefore changes, and the earlier action
has to be looked for: under the ids that fewer parameters would give, and by the fingerprint of
what the caller chose.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, combinations, islice
from typing import Any, NamedTuple, TypeVar

from ...ledger.formats import values
from ...ledger.formats.paths import MISSING
from ...projections.actions.indexes import Indexes
from ...projections.actions.state import action_subject
from ...projections.commands import NotLoaded, View, Wants
from .fingerprints import fingerprint
from .origins import Origins, Place, differences, value_at, within, without

T = TypeVar("T")

_MAX_SUBSETS = 16
_MAX_ALIKE = 20


def derived_id(run: str, capability: str, args: dict[str, Any]) -> str:
    identity = values.canonical([run, capability, args])
    return f"{capability[:200]}-{hashlib.sha256(identity).hexdigest()[:32]}"


def call_fingerprint(run: str, capability: str, args: dict[str, Any]) -> str:
    return fingerprint(capability, args, run)[:16]


def sightings(fingerprint: str) -> str:
    """Names the counter of the actions that were admitted with this fingerprint."""
    return f"alike:{fingerprint}"


def changes(
    request: dict[str, Any], args: dict[str, Any], origins: Origins, *, doubt_excuses: bool = False
) -> list[Place]:
    """Lists the places where these args ask for something other than a stored request.

    A value that may have been chosen counts as a change. Otherwise its caller would be told that
    the action was done with that value.
    """
    before = request["args"]
    unchosen_before = frozenset(map(tuple, request.get("unchosen", ())))
    unchosen_now = origins.unchosen
    contextual = origins.contextual.union(map(tuple, request.get("contextual", ())))

    def is_excused(place: Place) -> bool:
        if within(place, contextual) and not doubt_excuses:
            # Only a whole parameter that has come or gone is known to be the code's doing.
            comes_or_goes = MISSING in (value_at(before, place), value_at(args, place))
            if len(place) > 1 or not comes_or_goes:
                return False
        if value_at(before, place) is MISSING:  # Its parameter has been added since.
            return within(place, unchosen_now)
        if not within(place, unchosen_before):
            # A request from before origins were recorded names nothing as unchosen.
            is_generated = within(place, origins.generated) and within(place, origins.filled)
            return is_generated and "unchosen" not in request
        if value_at(args, place) is MISSING:
            return True
        return within(place, unchosen_now if doubt_excuses else origins.filled)

    return [place for place in differences(before, args) if not is_excused(place)]


def is_known_by_its_id(origins: Origins, *, under_own_id: bool) -> bool:
    """Says whether a call is surely a repeat of an action whose args were erased.

    It is not if the id under which that action was found leaves out a value that may be chosen.
    """
    left_out = origins.doubtful & origins.generated
    return not left_out and (under_own_id or not (origins.contextual or origins.generable))


class Search(NamedTuple):
    """The ids and fingerprints that the same call would have had under other defaults."""

    capability: str
    args: dict[str, Any]
    origins: Origins
    action_ids: Sequence[str]
    fingerprints: Sequence[str]  # The first is the call's own.

    def wants(self, wants: Wants) -> None:
        wants.counter(sightings(self.fingerprints[0]))
        for action_id in self.action_ids:
            wants.state(action_subject(action_id))
        for alike in self.fingerprints:
            wants.latest(Indexes.alike(alike), _MAX_ALIKE)

    def earlier(self, view: View) -> str | None:
        """Finds an action that differs from this call only in what may not have been chosen."""
        # The commit does not check the read of an index, so it checks the index's counter.
        counter = sightings(self.fingerprints[0])
        view.fits(0, view.count(counter), counter)
        indexes = map(Indexes.alike, self.fingerprints)
        alike = [item.rest for index in indexes for item in view.latest(index, _MAX_ALIKE)]
        ids = list(dict.fromkeys(chain(self.action_ids, alike)))
        states = read_together(view.state, map(action_subject, ids))
        requests = {
            request: action_id
            for action_id, action in zip(ids, states, strict=True)
            if action and action.status != "refused" and action.capability == self.capability
            for request in (action.request, *action.earlier_requests)
        }
        bodies = read_together(view.body, requests)
        for action_id, body in zip(requests.values(), bodies, strict=True):
            if body is None:
                # Its args were erased. Only its id can tell, since a fingerprint skips some fields.
                if action_id in self.action_ids:
                    return action_id
            elif not changes(body.content(), self.args, self.origins, doubt_excuses=True):
                return action_id
        return None


def read_together(read: Callable[[str], T], keys: Iterable[str]) -> list[T]:
    """Reads several keys, and asks in one round trip for all those that were not loaded."""
    found, missed = [], []
    for key in keys:
        try:
            found.append(read(key))
        except NotLoaded as miss:
            missed.append(miss.want)
    if missed:
        raise NotLoaded.together(missed)
    return found


def search_for(
    run: str, capability: str, args: dict[str, Any], origins: Origins, *, derived: bool
) -> Search:
    ids = []
    if derived:
        steady = without(args, origins.generated)
        added = _by_field(args, origins.unchosen - origins.generated)
        earlier_args = [without(steady, chain(*fields)) for fields in _subsets(added)]
        earlier_args += [args] if origins.generated else []
        # A call that is resumed from a checkpoint passes the values that the first call generated.
        generable = _by_field(args, origins.generable)
        earlier_args += [without(steady, chain(*fields)) for fields in _subsets(generable)]
        ids = [derived_id(run, capability, one) for one in earlier_args]
    # A value that was passed is left out of a fingerprint if it equalled the default of its day.
    left_out = [origins.unchosen]
    for some in islice(_subsets(origins.optional), _MAX_SUBSETS):
        left_out.append(origins.unchosen ^ frozenset(some))
    prints = [call_fingerprint(run, capability, without(args, places)) for places in left_out]
    return Search(capability, args, origins, ids, prints)


def likely_subsets(args: dict[str, Any], places: Iterable[Place]) -> Iterator[list[Place]]:
    """Yields none of the places, and then some of the ways to choose among their fields."""
    yield []
    for fields in _subsets(_by_field(args, places)):
        yield list(chain(*fields))


def _by_field(args: dict[str, Any], places: Iterable[Place]) -> list[list[Place]]:
    """Groups places by field, in the parameters' order. A field in a list has many places."""
    fields = defaultdict(list)
    order = {name: number for number, name in enumerate(args)}
    for place in sorted(places, key=lambda place: (order.get(str(place[0]), 0), str(place))):
        fields[tuple(step for step in place if isinstance(step, str))].append(place)
    return list(fields.values())


def _subsets(items: Sequence[T]) -> Iterator[tuple[T, ...]]:
    """Yields each item alone, then each tail of the list, then other small subsets of it."""
    places = range(len(items))
    likely = [*combinations(places, 1), *(tuple(places[start:]) for start in places)]
    small = chain.from_iterable(combinations(places, size) for size in places[2:])
    for subset in dict.fromkeys([*likely, *islice(small, _MAX_SUBSETS)]):
        yield tuple(items[place] for place in subset)
