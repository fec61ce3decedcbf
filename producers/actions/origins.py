"""Where each value in a tool call's args came from: its caller, a default, or a factory.

The JSON cannot say this, and admission needs it to tell a repeated call from a new one.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from ...ledger.formats import values
from ...ledger.formats.paths import MISSING

Place = tuple[str | int, ...]  # The keys and indexes that lead to a value inside the args.


class Origins(NamedTuple):
    # A default, a factory or a validator supplied these.
    filled: frozenset[Place] = frozenset()
    # These were passed but may not have been chosen, as when a framework passes a default on.
    doubtful: frozenset[Place] = frozenset()
    # These are the filled or doubtful ones that differ on every call, such as a uuid4.
    generated: frozenset[Place] = frozenset()
    # These were passed and have a default. An earlier default may have had the same value.
    optional: tuple[Place, ...] = ()
    # The digits of each Decimal that a JSON number does not hold, such as "10.50".
    decimals: Mapping[Place, str] = {}
    # The doubtful ones that the caller's context may have decided, such as the current user.
    # A call that differs in one is never told that it was done.
    contextual: frozenset[Place] = frozenset()
    # These were passed, and would have been generated otherwise. They may be an earlier call's.
    generable: frozenset[Place] = frozenset()

    @property
    def unchosen(self) -> frozenset[Place]:
        return self.filled | self.doubtful

    def notes(self) -> dict[str, Any]:
        """Returns what the request's body keeps beside the args."""
        decimals = {"decimals": list(self.decimals.items())} if self.decimals else {}
        contextual = {"contextual": sorted(self.contextual, key=str)} if self.contextual else {}
        return {"unchosen": sorted(self.unchosen, key=str), **decimals, **contextual}


class CallArgs(dict[str, Any]):
    """Args as they are stored, which also know their origins."""

    def __init__(self, args: Mapping[str, Any], origins: Origins) -> None:
        super().__init__(args)
        self.origins = origins


def stored_args(request: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the args in a request's body, with the exact digits of any Decimals."""
    args: dict[str, Any] = request["args"]
    if "decimals" not in request:
        return args
    return CallArgs(args, Origins(decimals={tuple(p): text for p, text in request["decimals"]}))


def origins_of(args: object) -> Origins:
    return args.origins if isinstance(args, CallArgs) else Origins()


def with_numbers(args: dict[str, Any], origins: Origins) -> dict[str, Any]:
    """A Decimal too long for a float is stored as text. Costs and conditions need a number."""
    long = {
        place: text for place, text in origins.decimals.items() if value_at(args, place) == text
    }
    numbers = {place: _nearest(Decimal(text)) for place, text in long.items()}
    return with_values(args, {p: n for p, n in numbers.items() if math.isfinite(n)})


def _nearest(exact: Decimal) -> int | float:
    """Rounds away from a round neighbour, since 100.00000000000000000001 must be more than 100."""
    near = float(exact)
    if not math.isfinite(near):
        return near
    if exact == exact.to_integral_value():
        return int(exact)
    return math.nextafter(near, math.inf if exact > Decimal(repr(near)) else -math.inf)


def value_at(value: Any, place: Place) -> Any:
    for step in place:
        if isinstance(value, Mapping):
            value = value.get(step, MISSING)
        elif isinstance(value, list | tuple) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return MISSING
    return value


def with_values(args: dict[str, Any], changes: Mapping[Place, Any]) -> dict[str, Any]:
    """Returns a copy with other values at some places. The value MISSING removes an entry."""
    leading_there = {place[:length] for place in changes for length in range(len(place))}

    def changed(value: Any, place: Place) -> Any:
        if place in changes:
            return changes[place]
        if place in leading_there and isinstance(value, dict):
            pairs = ((key, changed(item, (*place, key))) for key, item in value.items())
            return {key: item for key, item in pairs if item is not MISSING}
        if place in leading_there and isinstance(value, list):
            items = (changed(item, (*place, index)) for index, item in enumerate(value))
            return [item for item in items if item is not MISSING]
        return value

    copy: dict[str, Any] = changed(args, ())
    return copy


def without(args: dict[str, Any], places: Iterable[Place]) -> dict[str, Any]:
    return with_values(args, dict.fromkeys(places, MISSING))


def differences(one: Any, other: Any, place: Place = ()) -> Iterator[Place]:
    """Yields the innermost places at which two JSON values differ."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in {**one, **other}:
            yield from differences(one.get(key, MISSING), other.get(key, MISSING), (*place, key))
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, pair in enumerate(zip(one, other, strict=True)):
            yield from differences(*pair, (*place, index))
    elif MISSING in (one, other) or values.canonical(one) != values.canonical(other):
        yield place


def within(place: Place, places: frozenset[Place]) -> bool:
    return any(place[:length] in places for length in range(1, len(place) + 1))


def overlaps(path: str, places: Iterable[Place]) -> bool:
    """Says whether a path such as `args.to.city` reads any of these places, or a part of one."""
    steps = path.split(".")
    return any(
        all(step == str(own) for step, own in zip(steps, ("args", *place), strict=False))
        for place in places
    )


def generated_id(path: str) -> str:
    return (
        f"its action id is made from {path}, which gets a new value each time that it is left "
        "out, so a repeated call would have a second effect. Make that field required, or make "
        "the id from a value that the caller chooses."
    )
