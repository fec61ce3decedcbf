"""Turns validated args into JSON, and checks that what is read back from it is the same."""

import dataclasses
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from pydantic import BaseModel

from ...ledger.formats import values
from ...producers.actions.origins import Place


def dump(model: BaseModel, mode: str, exclude_unset: bool = False) -> dict[str, Any]:
    return model.model_dump(
        mode=mode,
        include=model.model_fields_set,
        exclude_unset=exclude_unset,
        by_alias=True,
        round_trip=True,
        warnings=False,
    )


def as_json(model: BaseModel, exclude_unset: bool) -> tuple[dict[str, Any], dict[Place, str]]:
    """Returns the args, and the exact digits of each Decimal in them."""
    python, json = (dump(model, mode, exclude_unset) for mode in ("python", "json"))
    decimals: dict[Place, str] = {}
    return values.checked(_steady(python, json, (), decimals), "args"), decimals


def _steady(python: Any, json: Any, place: Place, decimals: dict[Place, str]) -> Any:
    """Sorts sets, since ids are made from args, and makes decimals numbers that costs can read."""
    if isinstance(python, Decimal) and python.is_finite():
        decimals[place] = str(python)
        return float(python) if Decimal(repr(float(python))) == python else json
    if isinstance(python, set | frozenset) and isinstance(json, list):
        return _in_order(python, json)
    if isinstance(python, dict) and isinstance(json, dict) and len(python) == len(json):
        pairs = zip(python.values(), json.items(), strict=True)
        return {key: _steady(one, other, (*place, key), decimals) for one, (key, other) in pairs}
    if isinstance(python, list | tuple) and isinstance(json, list) and len(python) == len(json):
        items = enumerate(zip(python, json, strict=True))
        return [_steady(*pair, (*place, index), decimals) for index, pair in items]
    return json


def _in_order(members: set[Any] | frozenset[Any], json: list[Any]) -> list[Any]:
    if all(isinstance(member, frozenset) for member in members):
        json = [_in_order(frozenset().union(*members), item) for item in json]
    return sorted(json, key=values.canonical)


def same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, datetime) and isinstance(other, datetime) and one.tzinfo and other.tzinfo:
        # In the hour that repeats when clocks go back, `==` is always false between two zones.
        return not one - other
    return bool(one == other)


def loses(passed: Any, got: Any) -> bool:
    """Finds losses that dumps hide: a union read as another class, or a field never written."""
    if isinstance(got, BaseModel) or dataclasses.is_dataclass(got):
        if not isinstance(passed, type(got)):
            return True
        if isinstance(passed, BaseModel):
            names = passed.model_fields_set & type(got).__pydantic_fields__.keys()  # type: ignore[union-attr]
        else:
            names = {field.name for field in dataclasses.fields(got)}
        return any(loses(getattr(passed, name, None), getattr(got, name, None)) for name in names)
    if isinstance(passed, dict) and isinstance(got, dict):
        return any(map(loses, passed.values(), got.values()))
    if isinstance(passed, list | tuple) and isinstance(got, list | tuple):
        return any(map(loses, passed, got))
    return isinstance(passed, str | bytes | int | float | Decimal | date) and not same(passed, got)
